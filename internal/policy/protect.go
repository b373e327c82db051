package policy

import "math"

// guarded reports whether replicas that do not help are held back.
func (r *drain) guarded() bool {
	on := r.settings.DownstreamGuard
	return r.settings.guardable() && (on == nil || *on)
}

// protect applies the caps that shield what is downstream.
func (r *drain) protect(d *Decision, want *demand) {
	if r.guarded() && r.guard.holding() && d.limit(want, r.guard.most(), LimitNoGain) {
		switch count := replicaCount(want.replicas()); {
		case r.stalled:
			d.say("The consumers finish nothing, so the count is held at %v, with a few more tried at intervals.", count)
		case r.guard.trial > 0:
			d.say("Each replica finishes less than it did, so %v are being tried, to see whether more help.", count)
		default:
			d.say("More replicas did not raise throughput above %v a second, so the count is held at %v until the next try.", figure(r.guard.base.rate), count)
		}
	}
	if r.settings.MaxDrainRate > 0 {
		r.limitRate(d, want)
	}
}

// limitRate applies maxDrainRate.
func (r *drain) limitRate(d *Decision, want *demand) {
	limit, current := r.settings.MaxDrainRate, float64(r.workload.Value.Desired)
	most := current
	switch {
	case r.settings.ReplicaRate > 0:
		most = limit / r.rate()
	case r.learner.measured:
		most = limit / r.rate() * 1.02 // a measurement's own error must not cost a replica
	case r.learner.shown > 0:
		most = min(most, limit/r.learner.shown)
	}
	if d.limit(want, int(min(math.Floor(most+1e-9), mostReplicas)), LimitDrainRate) {
		switch count := replicaCount(want.replicas()); {
		case r.sure():
			d.say("maxDrainRate of %v a second allows %v, at %v each.", figure(limit), count, figure(r.rate()))
		case r.workload.Known:
			d.say("maxDrainRate allows %v until a replica's rate has been measured.", count)
		default:
			d.say("maxDrainRate allows only %v, as %s.", count, uncounted)
		}
	}
	// The HPA's tolerance would leave up to a tenth too many running.
	if current > max(most+1e-9, 1) {
		want.value = min(want.value, moveDown*current*want.target)
	}
}
