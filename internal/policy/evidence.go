package policy

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// These bound what drain-time mode asks for by what has been seen.

// wakeBound returns the most replicas for a wake on a steady load. Its backlog comes only of the time that pods take to start.
func (r rules) wakeBound(l load, s scalers.Sample, e estimate.Estimate) (most int, why string) {
	wake, factor := e.Fleet.Wake, float64(wakeBlind)
	drainsSoon := func(replicas int) bool { return e.Backlog+e.Excused <= (float64(replicas)*l.rate-l.arrivals)*hpaWindow }
	surely := l.arrivals - e.Arrivals.Value.Error
	switch {
	case wake.Age == 0 || e.Backlog > 2*surely*wake.Age:
		return math.MaxInt, ""
	case wake.Age > wakeSeconds && drainsSoon(e.Fleet.Desired):
		factor = 1
	case wake.Informed:
		factor = wakeInformed
	}
	bound := func(need float64) int { return max(int(min(factor*need+1, mostReplicas)), 1) }
	most = bound(surely / (e.Rate.Value + e.Rate.Error))
	// With partitions, the last useful count within that may only just keep up. The need is then taken in full.
	if !drainsSoon(r.replicas(&Decision{}, l, s, e, most)) && len(e.Partitions) > 0 && e.Rate.Basis >= estimate.Measured {
		most = bound(math.Ceil(l.arrivals / r.TargetUtilization / l.rate))
	}
	return most, "the backlog dates only from the wake"
}

// step returns the most replicas to ask for at once.
func step(e estimate.Estimate) (most int, why string) {
	switch f := e.Fleet; {
	case e.Rate.Basis == estimate.Given:
		return math.MaxInt, ""
	case e.Rate.Basis == estimate.Measured:
		return oneStep(f.Desired), "the HPA adds no more in one step"
	case surged(e) && e.BehindFor > 0:
		return max(min(oneStep(f.Desired), 2*oneStep(f.Working)), f.Desired), "the rate is only a guess"
	case surged(e) || e.BehindFor > 0:
		return provenNeed(f), "the rate is only a guess"
	}
	return e.Fleet.Desired, "the replicas keep up and the rate is only a guess"
}

// surged reports whether arrivals have leapt since someone found that they needed more than one replica.
func surged(e estimate.Estimate) bool {
	arrivals := e.Arrivals.Value
	return e.Fleet.Working > 1 && e.Earlier.Known && e.Earlier.Value > 0 && arrivals.Value-2*arrivals.Error > suddenRise*e.Earlier.Value
}

// standing reports whether a backlog has lasted too long to be put down to chance.
func standing(e estimate.Estimate) bool {
	return e.BehindFor >= standingSeconds+standingJobs/e.Rate.Value
}

// provenNeed is the most that a guess may ask for. Replicas that are behind show only that more are needed.
func provenNeed(f estimate.Fleet) int { return max(2*f.Working+1, f.Desired) }
