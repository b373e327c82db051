package estimate

import "math"

// A member is one consumer of a group.
type member struct {
	// silence is the seconds since its last commit was seen, or since it last had nothing to commit.
	// Unless timed, that is a guess. Unless committed, it lacks a commit's delay at its start.
	silence          float64
	timed, committed bool
	// backlog is its lag at that time. queued is the part from before that slice, and behind says that it had waited.
	backlog, queued float64
	// last is the records of that commit.
	last   float64
	behind bool
	// singly says that it commits message by message, as with long jobs.
	singly bool
}

// A tally is one member's share of a slice.
type tally struct {
	finished, backlog float64
	// leftOver is the part of backlog that was already there when the slice began.
	leftOver float64
}

// add takes a slice, and reports the member's work if that is timed. usual is what it is
// thought to finish in a slice, or 0, and moved says that the slice had a rebalance.
//
// A commit covers all that an idle member has been sent. So one that leaves older records
// over shows a member with a queue, and the time since its last commit was all work.
func (m *member) add(t tally, seconds, usual float64, moved, rebalancing bool) (r report, ok bool) {
	m.silence += seconds
	silent := t.finished == 0 && m.backlog > 0 && t.backlog > 0
	busy := m.backlog > chanceBacklog && t.finished <= m.backlog && t.leftOver > 0
	if m.singly { // waiting for the commit would count the short jobs first
		r, ok = report{span: span{t.finished, seconds}, busy: busy && !moved}, m.timed
	} else {
		// A queue of one commit's worth shows only when the sample comes late, which would make the time too short,
		// unless it was there before that slice began and lasts for several.
		worth := m.backlog >= 2*t.finished || m.queued >= m.last && m.silence > 1.5*seconds
		// One that a usual slice could empty would pick out the jobs that chanced to be slow.
		deep := m.committed && !moved && worth && m.backlog >= usual+shiftErrors*math.Sqrt(usual)
		long := m.silence >= longBatch && t.finished > chanceBacklog
		r, ok = report{span: span{t.finished, m.silence}, busy: busy && (deep || long)}, m.timed && !silent
	}
	if !silent {
		*m = member{
			timed:     !rebalancing, // or it may now stand idle
			committed: t.finished > 0,
			backlog:   t.backlog,
			queued:    t.leftOver,
			last:      t.finished,
			behind:    t.finished > 0 && t.leftOver > max(chanceBacklog, busyWait*t.finished/m.silence),
			singly:    t.finished > 0 && t.finished <= chanceBacklog && usual <= chanceBacklog && t.leftOver >= chanceBacklog,
		}
	}
	return r, ok
}
