package redis

import "cmp"

const (
	// mostCounted is the most entries that one read counts, if they fit in pageBytes.
	mostCounted = 10_000
	pageEntries = 2000
	// checkedEntries is how many entries are fetched to check a plausible lag, if
	// they are small.
	checkedEntries = 10
)

// count fetches the entries after the last delivered one, as far as size and time allow.
// A plausible lag stands unless a short page shows it to be wrong: a drifting one is
// then found out as soon as the consumers have nearly caught up.
func (s *stream) count(r *reader, state *streamState, sure certainty) error {
	after, end := state.group.delivered, state.stream.last
	if state.stream.outline {
		end = endOfStream
	}
	if sure == unlessGrown {
		// The reply is empty, and so costs nothing, unless the stream has grown.
		if entries, err := s.entries(r, state.stream.newest, end, 1); err != nil || len(entries) == 0 {
			return err
		}
	}
	counted, bytes, entryBytes := 0, 0, state.pace.entryBytes
	for after.before(end) {
		// The first page is short, as two entries say little about the size of the others.
		size := max(1, min(checkedEntries, checkedEntries*smallEntry/cmp.Or(entryBytes, 1)))
		if counted > 0 {
			if sure == plausible {
				return nil
			}
			if size = pageSize(entryBytes, min(pageEntries, mostCounted-counted, (pageBytes-bytes)/entryBytes)); size <= 0 || r.hurried() {
				s.bound(r, state, int64(counted))
				return nil
			}
		}
		entries, err := s.entries(r, after, end, size)
		if sure == plausible && hasCode(err, "NOPERM") {
			return nil
		} else if err != nil {
			return err
		} else if len(entries) == 0 {
			break
		}
		var ok bool
		if after, ok = parseID(item[string](entries[len(entries)-1], 0)); !ok {
			return errShape
		}
		counted, bytes = counted+len(entries), bytes+weight(entries)
		if entryBytes = bytes / counted; len(entries) < size {
			break
		}
	}
	if state.counted(int64(counted)); state.stream.outline {
		state.stream.newest = after
	}
	return nil
}

// bound gives a state the most entries that can be waiting, given that atLeast were seen.
func (s *stream) bound(r *reader, state *streamState, atLeast int64) {
	most, added := state.stream.length-max(state.group.pending-state.lost, 0), state.stream.added
	if state.stream.outline && state.group.read.Known {
		// The summary costs less than the count did, and without it every finished entry would count.
		summary := xinfo("STREAM", s.name)
		r.ask(summary)
		info, _ := parseStream(summary) // a failure leaves the looser bound
		added = info.added
	}
	if state.group.read.Known && added.Known {
		most = min(most, int64(added.Value)-state.group.read.Value)
	}
	state.waiting, state.inexact = max(most, atLeast), true
}

func (s *stream) entries(r *reader, after, end entryID, most int) ([]any, error) {
	fetch := on("XRANGE", s.name, "("+after.String(), end.String(), "COUNT", most)
	r.ask(fetch)
	return replyAs[[]any](fetch)
}
