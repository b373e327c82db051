package policy

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// warmUp is the seconds of arrivals that make a first rate worth scaling in on.
const warmUp = 12

// leeway is how far a need may pass the replicas that run before it adds one.
const leeway = 1.05

const uncounted = "a replica's rate cannot be learned without a count of replicas: set replicaRate, or run the server with --watch-replicas"

// demand applies the drain-time law, or what stands in for it while a rate is unknown.
// extra is added to the backlog, and target is the threshold.
func (r *drain) demand(d *Decision, s scalers.Sample, extra, target float64) demand {
	r.couldScaleIn = false
	if r.rate() == 0 {
		return r.unlearned(d, s, extra, target)
	}
	arrivals, backlog := d.ArrivalRate.Value, r.backlog.effective(s, r.working)+extra
	if r.idle > activityWindow && arrivals < 0.01*r.rate() {
		arrivals = 0 // an average never reaches it
	}
	forArrivals, forBacklog := r.law(arrivals, backlog, r.rate())
	d.say("One replica finishes %v messages a second (%s).", figure(d.ReplicaRate.Value), r.origin())
	if r.rate() > 1.005*d.ReplicaRate.Value {
		d.say("That is taken as %v, to find out whether replicas have become faster.", figure(r.rate()))
	}
	d.say("Arrivals of %v a second need %v replicas, and draining a backlog of %v in %v needs %v more.",
		figure(arrivals), figure(forArrivals), figure(backlog), r.settings.TargetDrainTime, figure(forBacklog))
	if r.backlog.rebalanceLag > r.usualLag(arrivals) {
		d.say("That leaves out %v that a rebalance held up.", figure(r.backlog.rebalanceLag))
	}

	need, current := forArrivals+forBacklog, float64(r.workload.Value.Desired)
	r.couldScaleIn = current > 1 && !scalesIn(need, current) && need <= leeway*current
	if need > current {
		need = r.limitScaleOut(d, need, arrivals, backlog)
	} else {
		need = r.limitScaleIn(d, s, need, arrivals)
	}
	if s.Backlog() > 0 {
		need = max(need, 1)
	}
	return newDemand(asShare(need, current)*newDemand(0, target).target, target)
}

// law returns the replicas that keep up with arrivals, and those that drain the backlog.
func (r *drain) law(arrivals, backlog, rate float64) (forArrivals, forBacklog float64) {
	forBacklog = backlog / r.settings.TargetDrainTime.Seconds() / rate
	return arrivals / r.settings.TargetUtilization / rate, min(forBacklog, backlog) // a message cannot use two replicas
}

// usualLag is the most backlog that says nothing of whether the replicas keep up.
func (r *drain) usualLag(arrivals float64) float64 {
	if r.meter.immovable {
		return arrivals * (2*r.meter.baselineLagSeconds + usualGap)
	}
	return arrivals * usualGap
}

func (r *drain) origin() string {
	switch {
	case r.settings.ReplicaRate > 0:
		return "given"
	case r.learner.measured:
		return "learned"
	}
	return "estimated, until a backlog shows more"
}

// limitScaleOut lowers a need for more replicas where the evidence for it is thin.
func (r *drain) limitScaleOut(d *Decision, need, arrivals, backlog float64) float64 {
	w := r.workload.Value
	if w.Ready == 0 || r.settings.ReplicaRate > 0 {
		return need
	}
	current, rate := float64(w.Desired), r.rate()
	if !r.learner.measured && !r.learner.hinted && backlog <= r.usualLag(arrivals) {
		d.say("The replicas keep up, so none is added on an estimate.")
		return current
	}
	if !r.learner.measured && r.quick.rate > rate {
		rate = r.quick.rate // a guess from a quiet time can be far too low
		d.say("Each replica has just finished %v a second, which needs fewer.", figure(rate))
	}
	forArrivals, forBacklog := r.law(arrivals, backlog, rate)
	need = max(current, forArrivals+forBacklog)

	// The HPA keeps a count for minutes, so untried throughput is approached in steps.
	most := max(current, math.Floor(1.2*forArrivals+0.05), math.Ceil(forArrivals), math.Round(2*r.proven/rate))
	if need > most && r.guarded() && (w.Ready < w.Desired || !r.metered) {
		d.say("No more than %v are asked for until the newest have shown that they help.", replicaCount(whole(most)))
		return most
	}
	return need
}

// limitScaleIn raises a need for fewer replicas where removing them would be hasty.
func (r *drain) limitScaleIn(d *Decision, s scalers.Sample, need, arrivals float64) float64 {
	current := float64(r.workload.Value.Desired)
	inHand := s.InFlight.Value / max(r.perReplica, r.rate()*r.settings.TargetDrainTime.Seconds(), 1)
	switch {
	case r.watched < warmUp, !r.backlog.known, !r.sure() && !r.metered && s.Waiting > 0:
		return r.holdAtStart(d)
	case !scalesIn(need, current):
	case s.Rebalancing, r.backlog.rebalanceLag > r.usualLag(arrivals):
		d.say("No replica is removed during a rebalance, or until its lag is gone.")
		return current
	case r.latest.draining:
		d.say("No replica is removed while the backlog drains.")
		return current
	case math.Ceil(need) < inHand:
		d.say("Replicas that have work in hand are kept.")
		return min(current, inHand)
	}
	return need
}

// scalesIn reports whether a need is low enough for the HPA to remove a replica.
func scalesIn(need, current float64) bool {
	return need < moveDown*current && float64(whole(need)) < current
}

// asShare returns what to tell the HPA for a need, in replicas: the need rounded up,
// unless the HPA's tolerance would then ignore it, or it only just passes what runs.
func asShare(need, current float64) float64 {
	rounded := float64(whole(need))
	switch {
	case scalesIn(need, current):
		return min(rounded, moveDown*current)
	case need <= leeway*current:
		return min(rounded, current)
	}
	return rounded
}

// holdAtStart keeps what runs until the rates are known.
func (r *drain) holdAtStart(d *Decision) float64 {
	w := r.workload.Value
	if w.Desired > 0 {
		// An empty queue may be a busy one, until a second sample tells.
		d.Active = d.Active || r.watched < shortestBlock && r.idle < activityWindow
		d.say("The rates are not known yet, so the workload keeps its %v.", replicaCount(w.Desired))
	}
	return float64(w.Desired)
}

// unlearned holds what runs, and lets the threshold rule raise it.
func (r *drain) unlearned(d *Decision, s scalers.Sample, extra, target float64) demand {
	w, backlog := r.workload.Value, s.Backlog()
	// Work in hand, and lag that only awaits a commit, would add replicas at every restart.
	switch explained := min(backlog, float64(w.Desired)*target); {
	case !r.workload.Known:
		d.say("The threshold applies, as %s.", uncounted)
	case w.Ready == 0:
	case s.InFlight.Known && r.quick.promising():
		// A sample or two more will give the rate, and the HPA keeps a wrong count for minutes.
		backlog = explained
	case s.InFlight.Known:
		backlog = max(s.Waiting, min(backlog, s.Waiting+float64(w.Ready)), explained)
	case r.watched < longestBaselineLag+warmUp || r.working && r.watched < 5*longestBaselineLag:
		backlog = explained
	}
	if backlog < s.Backlog() {
		d.say("Until a replica's rate is known, %v of the backlog of %v counts.", figure(backlog), figure(s.Backlog()))
	}
	want := d.threshold(backlog, extra, target)
	if want.replicas() > w.Desired {
		r.raisedTo = max(r.raisedTo, want.replicas())
	}
	if want.replicas() <= w.Desired && r.idle < rateMemory {
		want.set(int(r.holdAtStart(d)))
	}
	return want
}
