package estimate

import "math"

// An average is a rate in which older counts weigh less and less.
type average struct {
	count, seconds float64
}

// add takes a count that was spread over seconds. Its weight falls to about a third in memory seconds.
func (a *average) add(count, seconds, memory float64) {
	kept := math.Exp(-seconds / memory)
	a.count, a.seconds = a.count*kept+count, a.seconds*kept+seconds
}

// rate is 0 before the first count.
func (a average) rate() float64 {
	if a.seconds == 0 {
		return 0
	}
	return a.count / a.seconds
}

// A span is the messages of a stretch of time.
type span struct {
	count, seconds float64
}

func (s *span) add(count, seconds float64) { s.count, s.seconds = s.count+count, s.seconds+seconds }

func (s span) rate() float64 { return average(s).rate() }
