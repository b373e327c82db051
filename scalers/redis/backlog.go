package redis

import (
	"fmt"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// streamState is what one read of a stream found.
type streamState struct {
	stream streamInfo
	group  groupInfo
	// waiting is the entries not yet delivered, or an upper bound if inexact.
	waiting int64
	inexact bool
	// driftingLag says that Redis gave more lag than there was. Its counter
	// drifts for good in some versions, once unread entries have been trimmed.
	driftingLag bool
	// lost is the pending entries that were found to be gone from the stream. lostIsFinal
	// says that another look would find no more, and denied why one was not allowed.
	lost        int64
	lostIsFinal bool
	denied      error

	pace summaryPace
}

// certainty says how far a state's waiting entries are known.
type certainty int

const (
	known certainty = iota
	// plausible is Redis's lag on a stream that has lost entries, so it may have drifted.
	plausible
	// unlessGrown is an earlier count, which holds unless an entry came as another was trimmed.
	unlessGrown
	unknown
)

// assess works out the waiting entries, as far as that needs no count.
func assess(before streamState, stream streamInfo, group groupInfo) (streamState, certainty) {
	state := streamState{stream: stream, group: group, driftingLag: before.driftingLag}
	unmoved := group.delivered == before.group.delivered && group.lag == before.group.lag && before.waiting > 0
	switch {
	case stream.length == 0 || !stream.outline && !group.delivered.before(stream.last):
		state.counted(0)
	case group.delivered.before(stream.first) || group.delivered == entryID{}:
		state.waiting = stream.length
	case unmoved && (stream == before.stream || stream.outline && stream.length == before.stream.length):
		state.waiting, state.inexact = before.waiting, before.inexact
		if stream.outline && !group.lag.Known && !state.inexact {
			return state, unlessGrown
		}
	case group.lag.Value <= 0 || group.lag.Value > stream.length || before.driftingLag:
		return state, unknown
	case stream.outline:
		state.waiting = group.lag.Value
	case group.lag.Value == stream.length: // though the first entry has been delivered
		return state, unknown
	default:
		if state.waiting = group.lag.Value; stream.added.Value > float64(stream.length) {
			return state, plausible
		}
	}
	return state, known
}

// counted records the exact number of waiting entries.
func (s *streamState) counted(waiting int64) {
	s.waiting, s.inexact, s.driftingLag = waiting, false, s.group.lag.Value > waiting
}

// outlineServes reports whether a read that follows s can do without the stream's summary.
func (s streamState) outlineServes(length int64, group groupInfo) bool {
	switch {
	case length <= 0: // the summary then costs nothing
		return false
	case group.delivered.before(s.group.delivered): // it may be a new stream of the same name
		return false
	case group.pending == 0 || group.read.Known && group.lag.Known && group.read.Value+group.lag.Value == length:
		return true
	}
	// Pending entries may have been trimmed, and only the summary says where the stream starts.
	standing := group.pending == s.group.pending && group.delivered == s.group.delivered
	return s.stream.first != entryID{} && (!standing || length >= s.stream.length)
}

// inFlight is the pending entries that the stream still holds. They cannot be more
// than its entries that are not waiting.
func (s streamState) inFlight() int64 {
	return max(0, min(s.group.pending-s.lost, s.stream.length-s.waiting))
}

// quiet reports whether the group's figures alone will show the next change.
// A lag that is wrong may not: an arrival can put it right, and leave it the same.
// Nor do they show that pending entries have been trimmed, unless all had been.
func (s streamState) quiet() bool {
	return s.waiting == 0 && s.inFlight() == 0 && s.group.lag == scalers.Known[int64](0)
}

// stillQuiet reports whether group shows that nothing has happened since s.
func (s streamState) stillQuiet(group groupInfo) bool {
	return s.quiet() && group.lag == s.group.lag && group.delivered == s.group.delivered && group.pending <= s.group.pending
}

func (s streamState) sample(group string) scalers.Sample {
	sample := scalers.Sample{Waiting: float64(s.waiting)}
	if s.stream.added.Known {
		sample.Arrived = s.stream.added
	} else {
		sample.ArrivalRate = s.pace.arrivalRate
	}
	if group != "" {
		// A consumer may still be at work on an entry that is gone, so it is not dropped.
		sample.InFlight, sample.Stuck = scalers.Known(float64(s.inFlight())), float64(s.group.pending-s.inFlight())
		if !s.group.exists {
			sample.KeepAwake = "the group does not exist yet, and one that a worker makes at $ would skip the entries that woke it"
		}
	}
	note := func(applies bool, text string) {
		if applies {
			sample.Notes = append(sample.Notes, text)
		}
	}
	note(!s.stream.exists, "The stream does not exist yet.")
	note(s.stream.exists && group != "" && !s.group.exists, "The group does not exist yet, so every entry counts.")
	note(group == "" && s.stream.groups > 0, "Entries that are finished count too. Set consumerGroup to leave them out.")
	note(!s.stream.added.Known && !s.stream.outline, "Rates need Redis 7 or later.")
	note(!s.stream.added.Known && s.stream.outline, "The entries are large, so the count of arrivals, which comes with two of them, is seldom read.")
	if sample.Stuck > 0 {
		note(true, fmt.Sprintf("%.0f pending entries have been trimmed or deleted. XACK clears them.", sample.Stuck))
	}
	if s.denied != nil {
		note(true, fmt.Sprintf("Pending entries may count though they have been trimmed: %v.", s.denied))
	}
	if s.inexact {
		note(true, fmt.Sprintf("Redis cannot tell the lag, and there are too many entries to count, so %d is an upper bound.", s.waiting))
	}
	return sample
}
