package policy

import (
	"cmp"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// provenMemory is the seconds for which a throughput counts as one that the downstream can take.
const provenMemory = 6 * 3600

// A drain keeps the estimates behind targetDrainTime and maxDrainRate. Each sample
// goes to observe; demand and protect then decide.
type drain struct {
	settings *Settings
	flow     *flow

	shifts  shiftDetector
	quick   quickRate
	meter   throughputMeter
	learner learner
	backlog effectiveBacklog
	guard   guard

	// workload is the last that was known.
	workload scalers.Optional[Replicas]
	// watched is the seconds of counted steps, and idle those since there was any work.
	watched, idle float64
	// working says that the replicas have finished something since there were none,
	// and stalled that they have stopped.
	working, stalled bool
	// perReplica is the most work that a replica has had in hand.
	perReplica float64

	// latest is this backlog's last measurement, and metered says that the replicas which
	// now run have had one.
	latest  measurement
	metered bool
	// proven is the highest throughput of late.
	proven float64

	// asked is the last demand, and raisedTo the most that the threshold rule has asked for.
	asked, raisedTo int
	// couldScaleIn says that only the estimate of a replica's rate prevents a scale-in, and
	// probeFor is the seconds for which that estimate goes on rising.
	couldScaleIn bool
	probeFor     float64
}

func (r *drain) rate() float64 { return cmp.Or(r.settings.ReplicaRate, r.learner.rate) }

func (r *drain) replicaRate() scalers.Optional[float64] {
	rate := cmp.Or(r.settings.ReplicaRate, r.learner.supported(r.settings.TargetUtilization))
	return scalers.Optional[float64]{Value: rate, Known: rate > 0}
}

// sure reports whether a replica's rate was given or measured, not guessed.
func (r *drain) sure() bool { return r.settings.ReplicaRate > 0 || r.learner.measured }

// observe updates every estimate.
func (r *drain) observe(st step, s scalers.Sample, workload scalers.Optional[Replicas]) {
	r.follow(workload, s.Rebalancing)
	stallSeconds := r.stallSeconds(s)
	r.count(st, s)
	r.meter.listen(st, s, r.workload.Value.Ready > 0 || !r.workload.Known && r.working, stallSeconds)

	held := r.guard.holding()
	r.learn(st, s, workload.Value.Ready)
	r.watchDownstream(st, s, workload.Known, stallSeconds)
	if held && !r.guard.holding() {
		r.learner.restore(r.guard.healthy)
	}

	capacity := float64(r.workload.Value.Ready) * r.rate()
	if !r.workload.Known {
		capacity = r.flow.finishes.rate().Value
	}
	r.backlog.add(st, s, capacity, min(stallSeconds, max(longestBaselineLag, 2.5*r.meter.longestSilence))+usualGap)
}

// follow takes the latest count of replicas.
func (r *drain) follow(workload scalers.Optional[Replicas], rebalancing bool) {
	before, now := r.workload.Value.Desired, workload.Value.Desired
	// A group that is rebalancing may report none of its members.
	if !workload.Known || rebalancing && now < before {
		return
	}
	if r.workload.Known && r.rate() == 0 && now > max(before, 1) && now <= r.raisedTo {
		r.learner.raised = true
	}
	r.workload = workload
}

// count keeps the averages and tallies.
func (r *drain) count(st step, s scalers.Sample) {
	memory := float64(rateMemory)
	if r.sure() {
		memory = max(memory, 3/r.rate()) // long jobs arrive seldom
	}
	r.flow.add(st, memory)
	r.shifts.add(st, &r.flow.arrivals)
	if st.counted {
		r.watched += st.seconds
	}
	if st.arrived > 0 || s.Backlog() > 0 {
		r.idle = 0
	} else if st.counted && !st.late {
		r.idle += st.seconds
	}
	ready := r.workload.Value.Ready
	// With no count of replicas, they may have gone once there is no work.
	r.working = st.finished > 0 || r.working && (ready > 0 || !r.workload.Known && r.idle < activityWindow)
	if ready > 0 {
		r.perReplica = max(r.perReplica, s.InFlight.Value/float64(ready))
	}
}

// learn measures the replicas, of which ready is 0 if their number is unknown.
func (r *drain) learn(st step, s scalers.Sample, ready int) {
	// The HPA scales in only once every recommendation agrees, so noise must not stop the probe.
	if r.probeFor -= st.seconds; r.couldScaleIn {
		r.probeFor = rateMemory
	}
	if r.probeFor > 0 && !st.late && !r.latest.block.behind {
		r.learner.probeUp(st.seconds)
	}
	if r.quick.add(st, s, ready, r.meter.longestSilence) {
		r.learner.takeQuickRate(r.quick.rate)
	}

	r.metered = r.metered && r.meter.replicas == ready
	r.proven = ease(r.proven, 0, st.seconds, provenMemory)
	if m, ok := r.meter.add(st, s, ready); ok {
		r.latest, r.metered = m, r.metered || m.enough
		r.proven = max(r.proven, m.block.finished/m.block.seconds)
		r.learner.read(m, r.settings.TargetUtilization, r.couldScaleIn)
		r.guard.read(m, r.workload.Value)
	}
}

// watchDownstream tells the guard of stalls and of time. Unless the replicas are
// counted, it can know only of stalls.
func (r *drain) watchDownstream(st step, s scalers.Sample, counted bool, stallSeconds float64) {
	w := r.workload.Value
	if !counted {
		w = Replicas{Desired: r.asked, Ready: r.asked}
	}
	switch {
	case s.Backlog() == 0:
		r.stalled, r.latest = false, measurement{}
		r.guard.clear()
	case r.meter.silence >= stallSeconds:
		r.stalled = true
		r.meter.restart()
		r.guard.stall(w)
	case st.finished > 0 && (!counted || r.stalled && r.guard.healthy == 0):
		r.stalled = false
		r.guard.clear() // no measurement could say more than this
	case st.finished > 0:
		r.stalled = false
	}
	if !st.late {
		r.guard.tick(st.elapsed, 5*r.meter.longestSilence+r.meter.jobTime+s.Delay.Seconds(), w)
	}
}

// stallSeconds is how many seconds replicas with work may go without finishing any.
func (r *drain) stallSeconds(s scalers.Sample) float64 {
	seconds := max(20, 2.5*r.meter.longestSilence, 3*r.meter.baselineLagSeconds)
	if r.rate() > 0 {
		seconds = max(seconds, 3/r.rate())
	}
	switch {
	case r.working && r.learner.rate > 0:
		return seconds
	case s.InFlight.Value > 0 && r.rate() == 0:
		return max(seconds, 900) // no job has ended yet, so one may take minutes
	}
	return max(seconds, 90) // no work has been seen to finish, so allow for a pod's start and a first commit
}
