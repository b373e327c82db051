package policy

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var lag = scalers.Metric{Name: "lag", Target: 10}

func TestKeysThatCannotWorkAreRefused(t *testing.T) {
	withRates := scalers.Trigger{Metrics: []scalers.Metric{lag}, Rates: true}
	noRates := scalers.Trigger{Metrics: withRates.Metrics, NoRatesReason: "a list keeps no totals"}
	byRate := scalers.Trigger{Rates: true, Metrics: []scalers.Metric{{Name: "rate", Target: 1, Measure: func(scalers.Sample) (m scalers.Measurement) { return m }}}}
	for _, c := range []struct {
		settings Settings
		trigger  scalers.Trigger
		want     string
	}{
		{Settings{TargetDrainTime: time.Minute}, scalers.Trigger{Metrics: withRates.Metrics, NoDrainTime: "its figures are old"}, "targetDrainTime: cannot be used, as its figures are old"},
		{Settings{TargetDrainTime: time.Minute}, byRate, "scales on another figure"},
		{Settings{MaxDrainRate: 100}, noRates, "maxDrainRate: needs replicaRate, as this scaler cannot tell how fast messages arrive and finish: a list keeps no totals"},
		{Settings{MaxDrainRate: 5, ReplicaRate: 10}, withRates, "less than one replica's"},
		{Settings{ReplicaRate: 10}, withRates, "replicaRate: needs targetDrainTime or maxDrainRate"},
		{Settings{TargetUtilization: 0.5, DownstreamGuard: new(true)}, withRates, "targetUtilization: needs targetDrainTime\ndownstreamGuard: needs targetDrainTime"},
	} {
		_, err := New(c.settings, c.trigger)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestMaxDrainRateCapsAScalerWithoutRates(t *testing.T) {
	p, err := New(Settings{MaxDrainRate: 100, ReplicaRate: 30}, scalers.Trigger{Metrics: []scalers.Metric{lag}})
	require.NoError(t, err)
	d := p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{Waiting: 500}})
	assert.Equal(t, []float64{30}, d.Values)
	assert.Equal(t, LimitDrainRate, d.Limit)
	assert.Contains(t, d.Reasons(), "maxDrainRate of 100 a second allows 3 replicas, at 30 each.")
}

// feed shows a policy a minute of a steady backlog and a steady flow through it.
func feed(p *Policy, rate float64, s scalers.Sample) (d Decision) {
	for second := 0.0; second <= 60; second += 5 {
		s.Arrived = scalers.Known(rate * second)
		d = p.Observe(estimate.Observation{At: after(second), Sample: s})
	}
	return d
}

func TestTheLaw(t *testing.T) {
	given := Settings{TargetDrainTime: time.Minute, ReplicaRate: 10}
	queue := scalers.Sample{Waiting: 3000, InFlight: scalers.Known(0.0)}

	d := feed(policyFor(t, given, lag), 90, queue)
	assert.Equal(t, []float64{150}, d.Values, "(90/0.9 + 3000/60) / 10 replicas")
	assert.InDelta(t, 90, d.ArrivalRate.Value, 1e-6)
	assert.Equal(t, scalers.Known(10.0), d.ReplicaRate)
	assert.InDelta(t, 50, d.DrainTime.Value.Seconds(), 1e-6)
	assert.Equal(t, []string{
		"One replica finishes 10 messages a second (given).",
		"Arrivals of 90 a second need 10 replicas, and draining a backlog of 3000 in 1m0s needs 5 more.",
	}, d.Reasons())

	halfBusy := given
	halfBusy.TargetUtilization = 0.5
	assert.Equal(t, 23, feed(policyFor(t, halfBusy, lag), 90, queue).Replicas)

	t.Run("from the first sample", func(t *testing.T) {
		d := policyFor(t, given, lag).Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{Waiting: 6000}})
		assert.Equal(t, 10, d.Replicas)
	})
	t.Run("no more replicas than messages", func(t *testing.T) {
		d := feed(policyFor(t, Settings{TargetDrainTime: time.Minute, ReplicaRate: 0.001}, lag), 0, scalers.Sample{Waiting: 4})
		assert.Equal(t, 4, d.Replicas)
	})
	t.Run("partitions cap it, shared among a replica's consumers", func(t *testing.T) {
		settings, capped := given, queue
		settings.ConsumersPerReplica, capped.MaxConsumers = 4, scalers.Known(18)
		d := feed(policyFor(t, settings, lag), 90, capped)
		assert.Equal(t, 5, d.Replicas)
		assert.Equal(t, LimitConsumers, d.Limit)
		assert.False(t, d.DrainTime.Known, "5 replicas never catch up")
	})
	t.Run("records on disk weigh more", func(t *testing.T) {
		p, err := New(given, scalers.Trigger{Metrics: []scalers.Metric{lag}, Rates: true})
		require.NoError(t, err)
		cold := queue
		cold.ExtraWork = 1800
		assert.Equal(t, 18, feed(p, 90, cold).Replicas)
	})
}

func TestWhileTheRateIsUnknown(t *testing.T) {
	first := func(settings Settings, s scalers.Sample) Decision {
		return policyFor(t, settings, lag).Observe(estimate.Observation{At: epoch, Sample: s})
	}
	drain, none := Settings{TargetDrainTime: time.Minute, ConsumersPerReplica: 2}, scalers.Known(0.0)

	d := first(drain, scalers.Sample{Consumers: scalers.Known(12), InFlight: none})
	assert.Equal(t, 6, d.Replicas, "what runs is held")
	assert.Equal(t, 6, first(drain, scalers.Sample{Waiting: 200, Consumers: scalers.Known(12)}).Replicas, "one sample is no evidence")
	assert.Equal(t, 1, first(drain, scalers.Sample{Waiting: 200, Consumers: scalers.Known(0)}).Replicas, "a wake starts with one")
	assert.False(t, first(drain, scalers.Sample{Consumers: scalers.Known(0)}).Active)

	d = feed(policyFor(t, drain, lag), 50, scalers.Sample{Waiting: 200})
	assert.Equal(t, []float64{200}, d.Values)
	assert.Contains(t, strings.Join(d.Reasons(), " "), "no replicaRate and nothing counts the replicas (run the server with --watch-replicas)")

	d = feed(policyFor(t, Settings{MaxDrainRate: 1000}, lag), 50, scalers.Sample{Waiting: 200})
	assert.Equal(t, 1, d.Replicas, "a limit that cannot be worked out is not passed")
	assert.Contains(t, strings.Join(d.Reasons(), " "), "no replicaRate")
}

func TestABadMeasurementIsNotTurnedIntoZero(t *testing.T) {
	for _, bad := range []float64{-1, math.NaN()} {
		p := policyFor(t, Settings{}, scalers.Metric{Name: "x", Target: 1, Measure: func(scalers.Sample) scalers.Measurement { return scalers.Measurement{Value: bad} }})
		assert.False(t, p.Observe(estimate.Observation{At: epoch}).Values[0] >= 0)
	}
}

func BenchmarkObserve(b *testing.B) {
	for name, settings := range map[string]Settings{"threshold": {}, "drain time": {TargetDrainTime: time.Minute}} {
		b.Run(name, func(b *testing.B) {
			p, second := policyFor(b, settings, lag), 0.0
			b.ReportAllocs()
			for b.Loop() {
				second += 5
				p.Observe(estimate.Observation{At: after(second), Sample: scalers.Sample{Waiting: 25, Arrived: scalers.Known(second * 50), Consumers: scalers.Known(6)}})
			}
		})
	}
}
