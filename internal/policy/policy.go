// Package policy turns samples and settings into the value and activity that KEDA is told,
// with the reasons. Its rules are pure functions of a sample and an [estimate.Estimate].
package policy

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Policy decides for one trigger. It is not safe for concurrent use.
type Policy struct {
	rules
	estimate.Estimator
	asked int
}

// rules is what a trigger's keys say.
type rules struct {
	Settings
	metrics []scalers.Metric
}

// New checks the settings against what the scaler can give.
func New(settings Settings, trigger scalers.Trigger) (*Policy, error) {
	if err := settings.check(trigger); err != nil {
		return nil, err
	}
	settings.TargetUtilization = cmp.Or(settings.TargetUtilization, DefaultUtilization)
	settings.ConsumersPerReplica = cmp.Or(settings.ConsumersPerReplica, 1)
	p := &Policy{rules: rules{settings, trigger.Metrics}}
	p.Prepare(scalers.Sample{})
	return p, nil
}

// Prepare starts to measure the replicas, if the keys or the next sample call for their rate.
func (p *Policy) Prepare(next scalers.Sample) {
	if p.TargetDrainTime > 0 || p.MaxDrainRate > 0 || len(next.Floors)+len(next.Caps) > 0 {
		p.Measure(estimate.Config{ReplicaRate: p.ReplicaRate, Utilization: p.TargetUtilization, ConsumersPerReplica: p.ConsumersPerReplica})
	}
}

// A Spec is a metric as KEDA is told of it.
type Spec struct {
	Name   string
	Target float64
}

// Specs lists the metrics. It never changes, and matches Decision.Values.
func (p *Policy) Specs() []Spec { return SpecsOf(p.metrics) }

// SpecsOf returns the metrics as KEDA is told of them.
func SpecsOf(metrics []scalers.Metric) []Spec {
	specs := make([]Spec, len(metrics))
	for i, m := range metrics {
		specs[i] = Spec{m.Name, newDemand(0, m.Target).target}
	}
	return specs
}

// Resume takes over all that an earlier policy for the same source has seen, if their settings are the same.
func (p *Policy) Resume(earlier *Policy) {
	if reflect.DeepEqual(p.Settings, earlier.Settings) {
		p.Estimator, p.asked = earlier.Estimator, earlier.asked
		p.Reconnected()
	}
}

// Observe takes the next sample and decides.
func (p *Policy) Observe(o estimate.Observation) Decision {
	p.Prepare(o.Sample)
	d := p.decide(o.Sample, p.Estimator.Observe(o, p.asked))
	p.asked = d.Replicas
	return d
}

// decide applies the rules in order: what the work asks for, the floors, and then the caps.
func (r rules) decide(whole scalers.Sample, e estimate.Estimate) Decision {
	s := whole
	if s.CountsReplicas {
		r.ConsumersPerReplica = 1
	}
	if !r.CountsInFlight() {
		s.InFlight.Value = 0
	}
	d := Decision{Values: make([]float64, len(r.metrics))}
	d.ArrivalRate = scalers.Optional[float64]{Value: e.Arrivals.Value.Value, Known: e.Arrivals.Known}
	d.ReplicaRate = scalers.Optional[float64]{Value: e.Rate.Value, Known: e.Rate.Basis != estimate.Unknown}
	d.RateMeasured = sureRate(e) > 0

	for i, m := range r.metrics {
		var want demand
		var caps []scalers.Cap
		drains := m.Measure == nil && r.TargetDrainTime > 0 && canDrain(&d, e)
		switch {
		case m.Measure != nil:
			want = d.measure(m, s)
		case drains:
			want = newDemand(0, m.Target)
			want.set(r.drain(&d, s, e))
		default:
			want = d.threshold(s.Backlog(), s.ExtraWork, m.Target)
		}
		if m.Measure == nil {
			d.activate(s, e.Recent, m.Activation)
			r.applyFloors(&d, &want, s.Floors, e)
			caps = s.Caps
		}
		if uncounted := whole.InFlight.Value - s.InFlight.Value; i == 0 && uncounted > 0 {
			d.say("Work in flight (%v) asks for no replicas, as countInFlight is false.", figure(uncounted))
			d.Active = d.Active || m.Measure == nil && whole.Backlog() > m.Activation
		}
		if i == 0 && s.KeepAwake != "" {
			// A ScaledJob that leaves out work in flight would start a job for this floor at every poll.
			if d.Active = true; r.CountsInFlight() {
				want.value = max(want.value, min(1, want.target))
			}
			d.say("One replica stays awake: %s.", strings.TrimSuffix(s.KeepAwake, "."))
		}
		r.fitConsumers(&d, &want, s)
		r.applyCaps(&d, &want, caps, e)
		r.protect(&d, &want, e)
		r.keepEven(&d, &want, s)
		if drains {
			r.passTolerance(&d, &want, s, e)
		}
		d.Values[i], d.Replicas = want.value, max(d.Replicas, want.replicas())
	}

	if d.Active {
		d.Replicas = max(d.Replicas, 1)
	} else {
		d.Replicas, d.Limit = 0, ""
	}
	r.checkVital(&d, s.Floors, e)
	r.forecast(&d, s, e)
	return d
}
