package policy

import "github.com/backlog-scaler/backlog-scaler/scalers"

// threshold is KEDA's rule: one replica for each target of backlog.
func (d *Decision) threshold(backlog, extra, target float64) demand {
	want := newDemand(backlog+extra, target)
	switch {
	case want.value == 0:
		d.say("There is no backlog.")
	case extra > 0:
		d.say("A backlog of %v, weighed as %v, at %v for each replica asks for %v.",
			figure(backlog), figure(want.value), figure(want.target), replicaCount(want.replicas()))
	default:
		d.say("A backlog of %v at %v for each replica asks for %v.", figure(backlog), figure(want.target), replicaCount(want.replicas()))
	}
	return want
}

// measure applies the threshold rule to a figure of the scaler's own.
func (d *Decision) measure(m scalers.Metric, s scalers.Sample) demand {
	got := m.Measure(s)
	want := newDemand(got.Value, m.Target)
	d.Active = d.Active || got.Active
	if got.Why != "" {
		d.say("%s", got.Why)
	}
	if want.value > 0 {
		d.say("%v at %v for each replica asks for %v.", figure(want.value), figure(want.target), replicaCount(want.replicas()))
	}
	return want
}
