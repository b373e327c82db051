package policy

import "math"

// The estimate grows by these shares in a minute: slowly while the last measurement
// may still be right, and fast once the replicas have beaten it.
const slowProbe, fastProbe = 0.005, 0.04

// A learner estimates how many messages a second one replica can finish.
//
// Only replicas with a backlog show that. Others give a lower bound, so the
// estimate rises until a backlog corrects it.
type learner struct {
	// rate is the estimate, or 0.
	rate float64
	// measured says that a backlog has set the rate, and hinted that one has hinted at it.
	// Until then, whoever chose the replicas that run is taken to have been right.
	measured, hinted bool
	// anchor is the rate before it began to rise, and shown the best lower bound since.
	anchor, shown float64
	// raised says that the threshold rule chose the replicas, so they may be far too many.
	raised bool
}

// read takes a measurement. couldScaleIn says that a higher rate would save replicas.
func (l *learner) read(r measurement, utilization float64, couldScaleIn bool) {
	// This is the rate that would make the replicas which run just right.
	fitting := r.carried / utilization
	switch full := r.full.Value; {
	case r.full.Known && r.partial && l.measured:
		l.restore(full.each() - full.stdErr/float64(full.replicas))
	case r.full.Known:
		// The estimate moves at once to within 1.5 standard errors of the measurement, and follows it by a moving average.
		each, stdErr := full.each()*(1-r.commitBias), 1.5*full.stdErr/float64(full.replicas)
		if l.measured {
			l.rate += min(r.block.seconds/15, r.block.finished/60, 1) * (each - l.rate)
			l.rate = min(max(l.rate, each-stdErr), each+stdErr)
		} else {
			l.rate = each
		}
		l.measured, l.anchor, l.shown = true, l.rate, 0
		return
	case !r.enough:
	case l.rate == 0:
		// If they do not keep up, a measurement is about to say so.
		l.rate = max(r.offered/utilization, r.atLeast)
		if l.anchor = l.rate; l.raised {
			l.anchor /= 2
		}
	case r.lagging:
		// Replicas that fall behind disprove a probe, so it is undone at once. The measured
		// rate under it rests on more evidence, so it only decays towards what they finish.
		l.anchor = min(l.anchor, ease(l.anchor, r.carried, r.block.seconds, 300))
		l.rate = min(l.rate, max(l.anchor, r.carried))
	case l.measured || r.block.behind:
	case fitting > l.rate && !l.hinted:
		l.rate, l.anchor = fitting, l.anchor*fitting/l.rate
	case couldScaleIn && (!l.hinted || r.atLeast > l.anchor):
		// The replicas have beaten the first guess by a factor, so it was low. The next
		// guess goes beyond their load by that factor again, up to twice.
		l.rate = max(l.rate, fitting*min(fitting/l.anchor, 2))
	}
	if l.rate > 0 {
		l.rate, l.shown = max(l.rate, r.atLeast), max(l.shown, r.atLeast)
	}
}

// takeQuickRate takes a rate that busy replicas kept up for a moment, as the best guess
// until there is a measurement.
func (l *learner) takeQuickRate(rate float64) {
	if !l.measured {
		l.rate, l.anchor, l.hinted = max(l.rate, rate), max(l.anchor, rate), true
	}
}

// restore raises the estimate to a rate that the replicas are known to reach.
func (l *learner) restore(rate float64) {
	l.rate, l.anchor = max(l.rate, rate), max(l.anchor, rate)
}

// supported is the estimate without the part that is only being tried.
func (l *learner) supported(utilization float64) float64 {
	if !l.measured {
		return l.rate
	}
	if l.shown <= l.anchor {
		return min(l.rate, l.anchor)
	}
	return min(l.rate, l.shown/utilization)
}

// probeUp raises the estimate for seconds in which the replicas had time to spare.
func (l *learner) probeUp(seconds float64) {
	perMinute := slowProbe
	if l.measured && l.shown > 1.02*l.anchor {
		perMinute = fastProbe
	}
	l.rate *= math.Exp(perMinute * seconds / 60)
}
