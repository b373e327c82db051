// Package policy turns samples and settings into the value and activity that
// KEDA is told, with the reasons. It does no I/O and reads no clock.
package policy

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Policy decides for one trigger. It is not safe for concurrent use.
type Policy struct {
	settings   Settings
	metrics    []scalers.Metric
	rateLimits bool

	meter  meter
	recent recentArrivals
	flow   flow
	busy   busyRate
	// drain is nil unless targetDrainTime or maxDrainRate is set.
	drain *drain
}

// New checks the settings against what the scaler can give.
func New(settings Settings, trigger scalers.Trigger) (*Policy, error) {
	if err := settings.check(trigger); err != nil {
		return nil, err
	}
	settings.TargetUtilization = cmp.Or(settings.TargetUtilization, DefaultUtilization)
	settings.ConsumersPerReplica = cmp.Or(settings.ConsumersPerReplica, 1)
	p := &Policy{settings: settings, metrics: trigger.Metrics, rateLimits: trigger.RateLimits}
	if settings.TargetDrainTime > 0 || settings.MaxDrainRate > 0 {
		p.drain = &drain{settings: &p.settings, flow: &p.flow}
	}
	return p, nil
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

// Resume takes over what an earlier policy for the same source has learned, if their
// settings are the same. It returns the one to go on with.
func (p *Policy) Resume(earlier *Policy) *Policy {
	sameMetric := func(a, b scalers.Metric) bool {
		return a.Name == b.Name && a.Target == b.Target && a.Activation == b.Activation
	}
	if !reflect.DeepEqual(p.settings, earlier.settings) || p.rateLimits != earlier.rateLimits || !slices.EqualFunc(p.metrics, earlier.metrics, sameMetric) {
		return p
	}
	// A new Source counts its totals from a new origin.
	earlier.metrics, earlier.meter.arrived, earlier.meter.finished = p.metrics, counter{}, counter{}
	return earlier
}

// NeedsReplicas reports whether Observation.Replicas would be used.
func (p *Policy) NeedsReplicas() bool { return p.drain != nil || p.rateLimits }

// Replicas is the state of the scaled workload.
type Replicas struct {
	Desired, Ready int
}

// An Observation is one good sample and its circumstances.
type Observation struct {
	// At is when the read began. Gaps are irregular: milliseconds to minutes.
	At       time.Time
	Sample   scalers.Sample
	Replicas scalers.Optional[Replicas]
}

// Observe takes the next sample and decides.
func (p *Policy) Observe(o Observation) Decision {
	s := o.Sample
	var uncounted float64
	if !p.settings.CountsInFlight() {
		uncounted, s.InFlight.Value = s.InFlight.Value, 0
	}
	st := p.meter.step(o.At, o.Sample)
	workload := p.workload(o)
	recent := p.recent.add(st)
	d := Decision{Values: make([]float64, len(p.metrics))}
	if p.drain == nil {
		p.flow.add(st, rateMemory)
	} else {
		p.drain.observe(st, o.Sample, workload)
		d.ReplicaRate = p.drain.replicaRate()
	}
	d.ArrivalRate = p.flow.arrivals.rate()
	if s.ArrivalRate.Known && !s.Arrived.Known {
		recent = s.ArrivalRate.Value * activityWindow
		d.ArrivalRate = cmp.Or(d.ArrivalRate, s.ArrivalRate)
	}
	running, rate := workload.Value.Ready, cmp.Or(p.busy.observe(o.At, s, workload), d.ReplicaRate.Value)

	for i, m := range p.metrics {
		var want demand
		var caps []scalers.Cap
		if m.Measure != nil {
			want = d.measure(m, s)
		} else {
			if p.settings.TargetDrainTime > 0 {
				want = p.drain.demand(&d, s, s.ExtraWork, m.Target)
			} else {
				want = d.threshold(s.Backlog(), s.ExtraWork, m.Target)
			}
			d.activate(s, recent, m.Activation)
			p.applyFloors(&d, &want, s.Floors, running, rate)
			caps = s.Caps
		}
		if i == 0 && uncounted > 0 {
			d.say("Work in flight (%v) asks for no replicas, as countInFlight is false.", figure(uncounted))
			d.Active = d.Active || m.Measure == nil && o.Sample.Backlog() > m.Activation
		}
		if i == 0 && s.KeepAwake != "" {
			// A ScaledJob that leaves out work in flight would start a job for this floor at every poll.
			if d.Active = true; p.settings.CountsInFlight() {
				want.value = max(want.value, min(1, want.target))
			}
			d.say("One replica stays awake: %s.", strings.TrimSuffix(s.KeepAwake, "."))
		}
		p.fitConsumers(&d, &want, s)
		p.applyCaps(&d, &want, caps, running, rate)
		p.protect(&d, &want, s)
		d.Values[i], d.Replicas = want.value, max(d.Replicas, want.replicas())
	}

	if d.Active {
		d.Replicas = max(d.Replicas, 1)
	} else {
		d.Replicas, d.Limit = 0, ""
	}
	d.forecast(s.Backlog())
	return d
}

// workload returns the replicas that are asked for and those that are at work,
// from Kubernetes or else from the broker.
func (p *Policy) workload(o Observation) scalers.Optional[Replicas] {
	consumers := o.Sample.Consumers
	attached := p.replicasFor(consumers.Value)
	if !o.Replicas.Known {
		return scalers.Optional[Replicas]{Value: Replicas{Desired: attached, Ready: attached}, Known: consumers.Known}
	}
	// A pod can be ready well before its consumer has attached.
	if attached > 0 {
		o.Replicas.Value.Ready = min(o.Replicas.Value.Ready, attached)
	}
	return o.Replicas
}

func (p *Policy) replicasFor(consumers int) int {
	return whole(float64(consumers) / float64(p.settings.ConsumersPerReplica))
}

// fitConsumers asks only for replicas that would get a share of the work.
func (p *Policy) fitConsumers(d *Decision, want *demand, s scalers.Sample) {
	if n := want.replicas(); n > 0 && s.EvenOver > 0 {
		even := p.shares(s).atLeast(n)
		want.set(even)
		if even > n {
			d.say("That is rounded up to %v, to share %d partitions evenly.", replicaCount(even), s.EvenOver)
		} else if even < n {
			d.Limit = LimitConsumers
			d.say("No more than %v can share %d partitions evenly.", replicaCount(even), s.EvenOver)
		}
	}
	if most := s.MaxConsumers; most.Known && d.limit(want, p.replicasFor(most.Value), LimitConsumers) {
		d.say("No more than %v can take work from this source.", replicaCount(want.replicas()))
	}
}

// protect applies the caps that shield what is downstream, and keeps the shares even under every cap.
func (p *Policy) protect(d *Decision, want *demand, s scalers.Sample) {
	if p.drain != nil {
		p.drain.protect(d, want)
	}
	// The guard's trials add a few replicas at a time, which rounding down would undo.
	if n := want.replicas(); n > 0 && s.EvenOver > 0 && d.Limit != LimitNoGain {
		if even := p.shares(s).atMost(n); even < n {
			want.set(even)
			d.say("That is rounded down to %v, to share %d partitions evenly.", replicaCount(even), s.EvenOver)
		}
	}
	if p.drain != nil {
		p.drain.asked = want.replicas()
	}
}

func (p *Policy) shares(s scalers.Sample) evenShares {
	return evenShares{partitions: s.EvenOver, perReplica: p.settings.ConsumersPerReplica}
}
