package redis

import "cmp"

// mostProbes is the most pending entries that one read looks up, if they are small.
const mostProbes = 1000

// countLost finds the pending entries that have been trimmed or deleted. Redis lists
// them until they are claimed or acknowledged, though nobody can be given them again.
func (s *stream) countLost(r *reader, state *streamState, before streamState) (err error) {
	info, group := state.stream, state.group
	switch {
	case group.pending == 0 || info.intact():
	case info.length == 0 || group.delivered.before(info.first):
		state.lost = group.pending
	case info.first == entryID{}:
		// The group's figures showed that nothing is gone, so no summary was read.
	case info.first == before.stream.first && info.deleted == before.stream.deleted && info.length >= before.stream.length &&
		group.pending == before.group.pending && group.delivered == before.group.delivered && before.lostIsFinal:
		state.lost, state.lostIsFinal, state.denied = before.lost, true, before.denied
	default:
		if state.lost, err = s.countTrimmed(r, *state, before.lost > before.group.pending/2); err == nil {
			err = s.countDeleted(r, state, before)
		}
		if hasCode(err, "NOPERM") {
			state.denied, state.lostIsFinal, err = err, true, nil
		}
	}
	return err
}

// countTrimmed counts the pending entries before the stream's first. It lists the IDs
// on the side that is likely to have fewer, and then if need be those on the other.
func (s *stream) countTrimmed(r *reader, state streamState, mostlyLost bool) (int64, error) {
	first := state.stream.first.String()
	for _, kept := range []bool{mostlyLost, !mostlyLost} {
		from, to := "-", "("+first
		if kept {
			from, to = first, state.group.delivered.String()
		}
		rows, err := s.pending(r, from, to, mostCounted)
		switch n := int64(len(rows)); {
		case err != nil:
			return 0, err
		case n < mostCounted && kept:
			return max(state.group.pending-n, 0), nil
		case n < mostCounted:
			return n, nil
		}
	}
	return mostCounted, nil
}

// countDeleted looks up the pending entries that XDEL may have taken from inside the
// stream. Each that remains comes whole, so it leaves out those that were delivered since
// the read before, which are mostly about to be finished.
func (s *stream) countDeleted(r *reader, state *streamState, before streamState) error {
	info := state.stream
	if info.outline || r.hurried() {
		return nil
	}
	last := cmp.Or(before.group.delivered, state.group.delivered)
	state.lostIsFinal = last == state.group.delivered
	if info.deleted.before(last) {
		last, state.lostIsFinal = info.deleted, true
	}
	if last.before(info.first) {
		return nil
	}
	rows, err := s.pending(r, info.first.String(), last.String(), max(1, min(mostProbes, 32*smallEntry/cmp.Or(info.entryBytes, 1))))
	if err != nil {
		return err
	}
	probes := make([]*command, len(rows))
	for i, row := range rows {
		id, ok := parseID(item[string](row, 0))
		if !ok || i >= mostProbes {
			return errShape
		}
		probes[i] = on("XRANGE", s.name, id.String(), id.String())
	}
	r.ask(probes...)
	for _, probe := range probes {
		entries, err := replyAs[[]any](probe)
		if err != nil {
			return err
		} else if len(entries) == 0 {
			state.lost++
		}
	}
	return nil
}

func (s *stream) pending(r *reader, from, to string, most int) ([]any, error) {
	listing := on("XPENDING", s.name, s.group, from, to, most)
	r.ask(listing)
	return replyAs[[]any](listing)
}
