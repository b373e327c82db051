package estimate

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A step is what happened between two samples.
type step struct {
	// elapsed is the seconds between the samples, and seconds those between the
	// broker's figures. Both are 0 for a first sample, and after the clock went back.
	elapsed, seconds float64
	// late says that samples went missing, or that the clock leapt ahead.
	late bool
	// counted says that arrived and finished are known. One that was worked out
	// from the other can be a little below 0, which the next step makes good.
	counted           bool
	arrived, finished float64
	// growth is the change in the backlog.
	growth float64
}

// join extends a step by the next.
func (st *step) join(next step) {
	*st = step{
		elapsed: st.elapsed + next.elapsed, seconds: st.seconds + next.seconds,
		late: st.late || next.late, counted: next.counted && (st.counted || st.elapsed == 0),
		arrived: st.arrived + next.arrived, finished: st.finished + next.finished, growth: st.growth + next.growth,
	}
}

// A meter turns samples into steps.
type meter struct {
	at                time.Time
	delay             time.Duration
	gap, held         float64
	arrived, finished counter
}

func (m *meter) step(at time.Time, s scalers.Sample) step {
	var st step
	first, back := m.at.IsZero(), at.Before(m.at)
	if !first && !back {
		st.elapsed = at.Sub(m.at).Seconds()
		st.seconds = max(st.elapsed-(s.Delay-m.delay).Seconds(), 0)
	}
	m.gap = max(m.gap, usualGap)
	st.late = st.elapsed > 1.9*m.gap
	m.gap = max(min(st.elapsed, 2*m.gap), 0.9*m.gap)

	held := s.Backlog() + s.Stuck
	st.growth = held - m.held
	m.at, m.delay, m.held = at, s.Delay, held

	arrived, finished := m.arrived.rise(s.Arrived), m.finished.rise(s.Finished)
	if !s.Arrived.Known && !s.Finished.Known {
		arrived = scalers.Optional[float64]{Value: s.ArrivalRate.Value * st.seconds, Known: s.ArrivalRate.Known}
		finished = scalers.Optional[float64]{Value: s.FinishRate.Value * st.seconds, Known: s.FinishRate.Known}
	}
	switch {
	case first, back:
	case arrived.Known && finished.Known:
		st.counted, st.arrived, st.finished = true, arrived.Value, finished.Value
	case arrived.Known:
		st.counted, st.arrived, st.finished = true, arrived.Value, arrived.Value-st.growth
	case finished.Known:
		st.counted, st.arrived, st.finished = true, finished.Value+st.growth, finished.Value
	}
	return st
}

// A counter follows a running total that may reset or go missing.
type counter struct {
	last scalers.Optional[float64]
	// fellFrom is the total before a fall, until it rises again.
	fellFrom float64
}

// rise returns how much the total grew, if that can be told.
func (c *counter) rise(total scalers.Optional[float64]) (grown scalers.Optional[float64]) {
	last := c.last
	c.last = total
	switch {
	case !last.Known || !total.Known:
		return grown
	case total.Value < last.Value:
		c.fellFrom = max(c.fellFrom, last.Value)
		return grown
	case total.Value == last.Value:
		return scalers.Known(0.0)
	}
	// A total that leaps straight back was misread, not reset.
	misread := c.fellFrom > 0 && total.Value >= c.fellFrom
	c.fellFrom = 0
	return scalers.Optional[float64]{Value: total.Value - last.Value, Known: !misread}
}
