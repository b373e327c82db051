package estimate

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A queue watches replicas that share one line of messages, and report each as they finish it.
type queue struct {
	// last is what waited at the end of the last slice.
	last float64
	// inHand is the usual work in flight, and mostInHand the most that one replica has had.
	inHand     average
	mostInHand float64
}

// waiting counts work in flight only where it is far above the usual, as under an unlimited prefetch.
func (q *queue) waiting(s scalers.Sample, ready int) float64 {
	usual := s.InFlight.Value
	if q.inHand.seconds > 0 {
		usual = q.inHand.rate()
	}
	return s.Waiting + max(s.InFlight.Value-2*usual-float64(ready), 0)
}

// holding returns the fewest replicas that could have the work in flight.
func (q *queue) holding(s scalers.Sample) int {
	return int(math.Ceil(min(s.InFlight.Value/max(q.mostInHand, 1), math.MaxInt32)))
}

// follow ends a slice, and returns the lesser of what waited at its two ends.
func (q *queue) follow(st step, s scalers.Sample, ready int) (throughout float64) {
	before := q.last
	q.last = q.waiting(s, ready)
	q.inHand.add(s.InFlight.Value*st.seconds, st.seconds, workMemory)
	q.mostInHand = max(q.mostInHand, s.InFlight.Value/float64(max(ready, 1)))
	return min(before, q.last)
}

// add takes a slice, and reports whether the replicas were behind. settled says that
// none of them is so new that its work may not show yet. A queue of one is left out of the
// measurement, since it lasts only while no job ends.
func (q *queue) add(e *evidence, st step, s scalers.Sample, ready int, settled bool) (behind bool) {
	waited := q.follow(st, s, ready)
	behind = neverEmpty(waited, span{st.finished, st.seconds})
	if !behind && e.seconds < shortestRun {
		e.drop() // so short a queue may be the gap between a consumer's polls
	}
	if ready > 0 && st.counted && !st.late {
		e.add(report{span{st.finished, st.seconds}, float64(ready), min(s.Delay.Seconds(), usualGap), behind && settled && waited > 1})
	}
	return behind
}

// neverEmpty reports whether a queue of at least this length, at both ends of some work, is unlikely to have emptied between.
func neverEmpty(length float64, work span) bool {
	return length > 0 && length >= busyWait*work.rate() && length*length >= 2*work.count
}
