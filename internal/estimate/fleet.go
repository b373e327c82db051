package estimate

// Replicas is the state of the scaled workload.
type Replicas struct {
	Desired, Ready int
	// Total counts a rollout's surge too, as the HPA does. It may be 0 where that is not known.
	Total int
	// Most is the object's maxReplicaCount, or 0 where that is not known.
	Most int
	// Template is a hash of the pod template.
	Template string
}

// A Fleet is the replicas, and how they come to work. Times are seconds.
type Fleet struct {
	Replicas
	// Known is false if nothing counts the replicas.
	Known bool
	// Working is how many were ready when they last made progress.
	Working int
	// Startup is how long a new pod takes to begin work, or 0. The newest have had Waited of it.
	Startup, Waited float64
	// Wake is set from a start with no replicas until they have caught up.
	Wake Wake
}

// A Wake is a start from zero replicas.
type Wake struct {
	// Age is the seconds since its first message was seen, or 0 for no wake.
	Age float64
	// Informed says that a replica's rate had been measured before it.
	Informed bool
}

type fleet struct {
	Fleet
	// awaited, above 0, is the count whose start has been timed for so many seconds. first says that none has been before.
	awaited int
	timed   float64
	first   bool
	// most is the most that were ready in this slice. steadyFor is the seconds since that number changed.
	most      int
	steadyFor float64
	changed   bool
	// unseen is the seconds in which work has been finished since the broker last counted a consumer.
	unseen float64
}

// follow takes the count of replicas from Kubernetes, or else from the broker.
func (f *fleet) follow(o Observation, st step, perReplica, asked int, informed bool) {
	s, now := o.Sample, o.Replicas.Value
	if s.Consumers.Value > 0 {
		f.unseen = 0
	} else if st.finished > 0 && s.Consumers.Known && !o.Replicas.Known {
		f.unseen += st.elapsed
	}
	if f.unseen >= longestCommit && !o.Replicas.Known {
		s.Consumers.Known, f.Known = false, false // the work is done by consumers that the broker does not count
	}
	attached := (s.Consumers.Value + perReplica - 1) / perReplica
	switch {
	case o.Replicas.Known && attached > 0:
		now.Ready = min(now.Ready, attached) // a pod can be ready well before its consumer has attached
	case o.Replicas.Known:
	case s.Consumers.Known && (!s.Rebalancing || attached >= f.Desired): // a rebalancing group may list no members
		now = Replicas{Desired: attached, Ready: attached, Template: f.Template}
	case f.Known:
		now = f.Replicas
	default:
		f.Replicas = Replicas{Desired: asked, Ready: asked}
		return
	}

	if f.Waited += st.elapsed; now.Desired > f.Desired {
		f.Waited = 0
	}
	switch f.timed += st.elapsed; {
	case f.awaited > 0 && now.Ready >= f.awaited:
		if took := min(f.timed, longestStart); f.first {
			f.Startup = took
		} else {
			f.Startup = (f.Startup + took) / 2
		}
		f.awaited = 0
	case now.Desired < f.awaited:
		f.awaited = 0
	case f.awaited > 0 && f.first:
		f.Startup = min(f.timed, longestStart) // at least
	case f.awaited == 0 && f.Known && now.Desired > max(f.Desired, now.Ready):
		f.awaited, f.timed, f.first = now.Desired, 0, f.Startup == 0
	}

	switch {
	case f.Wake.Age > 0:
		f.Wake.Age += st.elapsed
	case now.Ready == 0 && now.Desired <= 1 && s.Backlog() > 0:
		f.Wake = Wake{Age: usualGap, Informed: informed}
	}
	f.changed = f.changed || f.Known && now.Ready != f.Ready
	f.Replicas, f.Known, f.most, f.Working = now, true, max(f.most, now.Ready), min(f.Working, now.Ready)
}

// endSlice returns the most replicas that were ready in a slice, and for how many seconds their number has stood.
func (f *fleet) endSlice(seconds float64) (ready int, steadyFor float64) {
	if f.steadyFor += seconds; f.changed {
		f.steadyFor = 0
	}
	ready, f.most, f.changed = max(f.most, f.Ready), f.Ready, false
	return ready, f.steadyFor
}

// note records whether the replicas are behind, and whether they are at work.
func (f *fleet) note(behind, progress bool) {
	if progress {
		f.Working = f.Ready
	}
	if !behind && f.Working > 0 || f.Wake.Age > longestWake {
		f.Wake = Wake{}
	}
}
