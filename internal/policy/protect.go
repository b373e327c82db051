package policy

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

// protect applies the caps that shield what is downstream.
func (r rules) protect(d *Decision, want *demand, e estimate.Estimate) {
	sat := e.Saturation
	if sat.Phase == estimate.Trying { // the doubt must not keep back what a healthy downstream would need
		sat.Most = max(sat.Most, int(min(e.Arrivals.Value.Value/r.TargetUtilization/sat.Healthy, mostReplicas)))
	}
	if r.guarded() && sat.Phase != estimate.Free && d.limit(want, sat.Most, LimitNoGain) {
		switch count := replicaCount(want.replicas()); sat.Phase {
		case estimate.Stalled:
			d.say("The consumers finish nothing, so the count is held at %v, with a few more tried at intervals.", count)
		case estimate.Trying:
			d.say("Each replica finishes less than it did, so %v are being tried, to see whether more help.", count)
		default:
			d.say("More replicas did not raise throughput above %v a second, so the count is held at %v until the next try.", figure(sat.Throughput), count)
		}
	}
	if r.MaxDrainRate > 0 {
		r.limitRate(d, want, e)
	}
}

// limitRate applies maxDrainRate.
func (r rules) limitRate(d *Decision, want *demand, e estimate.Estimate) {
	rate, current := e.Rate.Value, float64(e.Fleet.Desired)
	var most float64
	switch {
	case e.Rate.Basis == estimate.Given:
		most = r.MaxDrainRate / rate
	case e.Rate.Basis == estimate.Measured:
		// A slow downstream lowers the rate, and must not raise the cap.
		rate = max(rate, e.Saturation.Healthy)
		most = r.MaxDrainRate / rate * rateSlack
	case e.Fleet.Known:
		most = min(current, r.MaxDrainRate/(rate*r.TargetUtilization))
	}
	if d.limit(want, int(min(math.Floor(most+1e-9), mostReplicas)), LimitDrainRate) {
		switch count := replicaCount(want.replicas()); {
		case e.Rate.Basis >= estimate.Measured:
			d.say("maxDrainRate of %v a second allows %v, at %v each.", figure(r.MaxDrainRate), count, figure(rate))
		case e.Fleet.Known:
			d.say("maxDrainRate allows %v until a replica's rate has been measured.", count)
		default:
			d.say("maxDrainRate allows only %v, as there is no replicaRate and %s.", count, uncounted(e))
		}
	}
	// The HPA's tolerance would leave up to a tenth too many running.
	if e.Fleet.Known && current > max(most+1e-9, 1) {
		want.value = min(want.value, moveDown*current*want.target)
	}
}
