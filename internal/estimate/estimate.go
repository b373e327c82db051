// Package estimate turns a trigger's samples into one plain value: how fast work arrives, how
// fast a replica finishes it, and how much of it waits. It does no I/O and reads no clock.
package estimate

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// An Estimate is all that the policy's rules know of the past. Rates are messages a second.
type Estimate struct {
	// Recent is the messages that arrived within ActivityWindow.
	Recent float64
	// Arrivals is unknown until a few samples have come. Its Value is then the best guess so far.
	Arrivals scalers.Optional[Figure]
	// Earlier is what it was before, if it has shifted in the last few minutes.
	Earlier scalers.Optional[float64]
	Rate    Rate
	// Inferred says that the broker gives no totals, so both come from the backlog's slope.
	Inferred bool
	// Keep is the replicas to hold while Rate is Unknown.
	Keep int

	// Backlog is the work that calls for more replicas. Excused is what a rebalance held up, and is left out of it.
	Backlog, Excused float64
	// BehindFor is the seconds for which some consumer has had a queue. Growing says that it gets longer.
	BehindFor float64
	Growing   bool
	// Partitions is set where each has one consumer.
	Partitions []Partition
	// Holding is the replicas that have work in hand.
	Holding int

	// Uncounted is the observation's.
	Uncounted  string
	Fleet      Fleet
	Saturation Saturation
}

// A Figure is a value and its standard error.
type Figure struct{ Value, Error float64 }

// A Partition has its Share of an Estimate's Arrivals, and its part of the Backlog.
type Partition struct {
	Share, Backlog float64
	// Owner numbers its consumer from 0, and is -1 if that is not known.
	Owner int
}

// An Observation is one good sample and its circumstances.
type Observation struct {
	// At is when the read began. Gaps are irregular: milliseconds to minutes.
	At       time.Time
	Sample   scalers.Sample
	Replicas scalers.Optional[Replicas]
	// Uncounted says, for the reasons, why Replicas may be unknown.
	Uncounted string
}

// Config is what an Estimator is told by the trigger's keys.
type Config struct {
	// ReplicaRate, above 0, is used in place of the learned rate.
	ReplicaRate         float64
	Utilization         float64
	ConsumersPerReplica int
}

// An Estimator follows one trigger. It is not safe for concurrent use.
type Estimator struct {
	meter meter
	// slice joins the steps since the last that was learned from.
	slice    step
	recent   recentArrivals
	arrivals series
	level    Figure
	earlier  scalers.Optional[float64]
	// learner is nil where only arrivals are wanted.
	learner *learner
}

// Measure has the replicas measured from now on. Until then an Estimator gives only Recent and Arrivals.
func (e *Estimator) Measure(config Config) {
	if e.learner == nil {
		e.learner = &learner{config: config, uncounted: countersKept}
	}
}

// Measures reports whether the replicas are measured, which takes their count.
func (e *Estimator) Measures() bool { return e.learner != nil }

// Observe takes the next sample. asked is the last decision's replicas, which
// stands in for a count that neither Kubernetes nor the broker gives.
func (e *Estimator) Observe(o Observation, asked int) Estimate {
	s := o.Sample
	st := e.meter.step(o.At, s)
	estimate := Estimate{Recent: e.recent.add(st), Uncounted: o.Uncounted}
	if e.learner != nil {
		e.learner.follow(o, st, asked)
	}
	if e.slice.join(st); e.slice.seconds >= shortestSlice {
		// A long gap with few arrivals may be a leap of the clock.
		if st := e.slice; st.counted && (!st.late || st.arrived >= e.level.Value*st.seconds) {
			e.arrivals.add(st.arrived, st.seconds)
			e.level, e.earlier = e.arrivals.level()
		}
		if e.learner != nil {
			e.learner.learn(e.slice, o, e.level)
		}
		e.slice = step{}
	}

	estimate.Arrivals, estimate.Earlier = scalers.Optional[Figure]{Value: e.level, Known: len(e.arrivals) >= warmUpSlices}, e.earlier
	if s.ArrivalRate.Known && !s.Arrived.Known {
		estimate.Recent = s.ArrivalRate.Value * ActivityWindow
		if !estimate.Arrivals.Known {
			estimate.Arrivals = scalers.Known(Figure{Value: s.ArrivalRate.Value})
		}
	}
	if e.learner != nil {
		e.learner.complete(&estimate, s)
	}
	return estimate
}

// Reconnected says that the next sample counts its totals from a new origin.
func (e *Estimator) Reconnected() { e.meter.arrived, e.meter.finished = counter{}, counter{} }
