package estimate

import "math"

// A report is the work that some replicas finished, from one sign of progress to the next.
// Its seconds may be off by slack.
type report struct {
	span
	replicas, slack float64
	// busy says that they had messages waiting throughout.
	busy bool
}

// evidence gathers reports into what they show of one replica's rate.
type evidence struct {
	// atLeast is a rate that one has certainly reached in this slice.
	atLeast float64
	// busy is the work of busy replicas, over replica-seconds. Their reports cover so many seconds
	// of the clock, and the last was sinceReport ago.
	busy                        span
	seconds, sinceReport, slack float64
}

// begin starts a slice.
func (e *evidence) begin(seconds float64) { e.atLeast, e.sinceReport = 0, e.sinceReport+seconds }

func (e *evidence) add(r report) {
	e.atLeast = max(e.atLeast, (r.count-2*math.Sqrt(max(r.count, 0)))/(r.seconds+2*r.slack)/r.replicas)
	if r.busy {
		e.busy.add(r.count, r.seconds*r.replicas)
		e.seconds, e.sinceReport, e.slack = max(e.seconds+min(r.seconds, e.sinceReport), r.seconds), 0, r.slack
	}
}

func (e *evidence) drop() { e.busy, e.seconds = span{}, 0 }

// close returns a measurement once there is enough for one.
func (e *evidence) close() (measurement, bool) {
	if e.seconds < max(shortestRun, 2.5*e.slack) || e.busy.count < fewestFinished {
		return measurement{}, false
	}
	defer e.drop()
	return measurement{span{e.busy.rate() * e.seconds, e.seconds}, e.busy.count, e.slack}, true
}

// A measurement is one replica's work while messages waited for it. Replicas that start together
// commit together, so more of them make its ends no more exact: each may be off by slack.
type measurement struct {
	span
	// messages is the work of all that were measured.
	messages, slack float64
}

// measurementOf returns one with a given rate and relative error.
func measurementOf(rate, spread float64) measurement {
	seconds := min(usualGap/spread, measuredSeconds)
	return measurement{span: span{rate * seconds, seconds}, messages: 1 / (spread * spread)}
}

// spread is its relative error, from jobs that take random times and from its ends.
func (m measurement) spread() float64 {
	return math.Hypot(1/math.Sqrt(m.messages), m.slack/2/m.seconds)
}

// merge adds the next measurement to as much of this one as memory seconds. Work that
// one misses at its end is in the next, so the ends' errors do not add up.
func (m *measurement) merge(next measurement, memory float64) {
	kept := min(memory/m.seconds, 1)
	*m = measurement{span{m.count*kept + next.count, m.seconds*kept + next.seconds}, m.messages*kept + next.messages, next.slack}
}
