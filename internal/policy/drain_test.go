package policy_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestSteadyLoadHoldsASteadyCount(t *testing.T) {
	for name, settings := range map[string]policy.Settings{"learned": drainInAMinute, "given": {TargetDrainTime: time.Minute, ReplicaRate: 25}} {
		t.Run(name, func(t *testing.T) {
			h := world{settings: settings, seconds: 3 * hour, load: noisy(1, steady(100)), cluster: rateOf(25)}.run(t)
			h[:30*minute].within(t, "replicas", running, 5, 5)
			h.within(t, "replicas", running, 4, 6)
			h.within(t, "the backlog", backlog, 0, 500)
		})
	}
}

func TestSettlesAfterAStep(t *testing.T) {
	for _, c := range []struct{ before, after float64 }{{15, 50}, {5, 200}, {100, 130}, {300, 40}} {
		for name, w := range map[string]world{
			"exact":                {},
			"consumer count":       {distortions: []distortion{withoutKubernetes}},
			"random jobs":          {consumers: simulate.Consumers{RandomJobs: true}},
			"Kafka":                {consumers: kafka(240, 10)},
			"Kafka with no owners": {consumers: kafka(240, 10), distortions: []distortion{withoutOwners}},
		} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				w.seconds, w.load = 40*minute, noisy(2, stepAt(10*minute, c.before, c.after))
				h := w.run(t)
				need, surplus := c.after/9, 1.15
				if w.consumers.Partitions > 0 && w.distortions != nil {
					surplus = 1.35 // members that have caught up pass for slow ones
				}
				h[25*minute:].within(t, "replicas", running, 0.9*need-1, surplus*need+1)
				h[25*minute:].within(t, "the backlog", backlog, 0, 10*c.after)
				h.within(t, "the guard", guarded, 0, 0)
			})
		}
	}
}

func TestFollowsAChangeOfSpeed(t *testing.T) {
	const noon = hour
	for _, load := range []float64{25, 60, 100, 250} {
		for _, c := range []struct {
			rate   float64
			within int
		}{{5, 5 * minute}, {20, 2 * hour}} {
			t.Run(fmt.Sprint(load, c), func(t *testing.T) {
				speed := stepAt(noon, 10, c.rate)
				h := world{
					seconds: noon + c.within + 20*minute, load: taught(noisy(3, steady(load))),
					capacity: func(second, ready int) float64 { return speed(second) * float64(ready) },
				}.run(t)
				h[noon+c.within:][:1].within(t, "the rate", learned, 0.8*c.rate, 1.2*c.rate)
				h[len(h)-minute:].within(t, "the backlog", backlog, 0, 10*load)
			})
		}
	}
}

func TestLongJobs(t *testing.T) {
	const length = 4 * minute
	for name, given := range map[string]float64{"learned": 0, "given": 1.0 / length} {
		t.Run(name, func(t *testing.T) {
			h := world{
				settings: policy.Settings{TargetDrainTime: 10 * time.Minute, ReplicaRate: given},
				seconds:  6 * hour, load: stepAt(3*hour, 8.0/length, 24.0/length),
				cluster: rateOf(1.0 / length), distortions: []distortion{longJobs(length)},
			}.run(t)
			h[hour:3*hour].within(t, "replicas", running, 5, 17) // fewer are tried, and the queue made up
			h[hour:3*hour].within(t, "the backlog", backlog, 0, 20)
			h[4*hour:].within(t, "replicas", running, 22, 34)
			h[4*hour:].within(t, "the backlog", backlog, 0, 20)
			h.within(t, "the guard", guarded, 0, 0)
		})
	}
}

func TestSlowSamples(t *testing.T) {
	h := world{
		seconds: hour, load: noisy(4, stepAt(20*minute, 30, 120)),
		cluster: func(c *simulate.Cluster) { c.SampleInterval = time.Minute },
	}.run(t)
	h[45*minute:].within(t, "replicas", running, 12, 16)
	h[45*minute:].within(t, "the backlog", backlog, 0, 500)
}

func TestRepeatedFigures(t *testing.T) {
	var latest scalers.Sample
	var latestAt int
	h := world{seconds: hour, load: taught(steady(100)), distortions: []distortion{func(second int, o *estimate.Observation) bool {
		if second-latestAt >= minute || second == 0 {
			latest, latestAt = o.Sample, second
		}
		o.Sample = latest
		o.Sample.Delay = time.Duration(second-latestAt) * time.Second
		return true
	}}}.run(t)
	h[20*minute:].within(t, "arrivals", func(m moment) float64 { return m.ArrivalRate.Value }, 95, 105)
	h[20*minute:].within(t, "replicas", running, 9, 15)
	h[minute:].within(t, "the demand", asked, 1, 64)
}

func TestBatchesDoNotPassForARate(t *testing.T) {
	h := world{seconds: hour, load: func(second int) float64 {
		if second%minute == 30 {
			return 3000
		}
		return 0
	}}.run(t)
	h[15*minute:].within(t, "replicas", running, 5, 15)
	least, most := h[15*minute : 30*minute].span(running)
	assert.LessOrEqual(t, most-least, 2.0)
}

func TestComesToRest(t *testing.T) {
	h := world{seconds: 30 * minute, load: taught(stepAt(15*minute, 100, 0))}.run(t)
	last := h[len(h)-1]
	assert.False(t, last.Active)
	assert.Equal(t, []float64{0}, last.Values)
	assert.InDelta(t, 10, last.ReplicaRate.Value, 1)
}

// A threshold leaves replicas that just keep up with a level queue.
func TestDrainsALevelBacklog(t *testing.T) {
	for _, rate := range []float64{1, 10} {
		for name, distortions := range map[string][]distortion{"exact": nil, "RabbitMQ": {lateTotals()}} {
			t.Run(fmt.Sprint(name, rate), func(t *testing.T) {
				h := world{
					seconds: 15 * minute, distortions: distortions, threshold: 15 * rate,
					load:    func(second int) float64 { return rate * stepAt(1, 1, stepAt(2, 28, 2)(second))(second) },
					cluster: rateOf(rate),
				}.run(t)
				h[5:20].within(t, "the backlog", backlog, 26*rate, 26*rate)
				h[5*minute:].within(t, "the backlog", backlog, 0, 0)
				h[10*minute:].within(t, "replicas", running, 2, 3)
			})
		}
	}
}

func TestConsumersThatPoll(t *testing.T) {
	load := stepAt(30*minute, 100, 30)
	h := world{seconds: hour, threshold: 100, load: load, distortions: []distortion{func(second int, o *estimate.Observation) bool {
		o.Sample.Waiting += 4 * load(second) // however many there are, a message waits for the next poll
		return true
	}}}.run(t)
	h.within(t, "replicas", running, 3, 17)
	h[45*minute:].within(t, "replicas", running, 3, 8)
}

func TestFindsTheNeedFromTooManyReplicas(t *testing.T) {
	h := world{seconds: 2 * hour, load: stepAt(1, 400, 50), events: simulate.Events{Restarts: at(2)}}.run(t)
	h[:10*minute].within(t, "replicas", running, 45, 45)
	h[85*minute:].within(t, "replicas", running, 4, 8) // one too few shows the rate
}

func TestSlowCommitsDoNotRunAway(t *testing.T) {
	for _, interval := range at(5, 30, 60) {
		for name, distortions := range map[string][]distortion{"owners": nil, "no owners": {withoutOwners}} {
			t.Run(fmt.Sprint(interval, name), func(t *testing.T) {
				wave := func(second int) float64 { return 100 + 60*math.Sin(float64(second)*2*math.Pi/(2*hour)) }
				w := world{seconds: 2 * hour, load: wave, consumers: kafka(120, 10), distortions: distortions}
				w.consumers.CommitInterval = interval
				h := w.run(t)
				// The HPA is five minutes late in following a load down.
				h.within(t, "replicas over the load's", func(m moment) float64 { return 10 * running(m) / max(wave(m.Second), wave(m.Second-5*minute)) }, 0.7, 2)
				h.within(t, "seconds of backlog", func(m moment) float64 { return m.Backlog / wave(m.Second) }, 0, 60)
			})
		}
	}
}

func TestNoDrainTimeIsPromisedWhileTheBacklogGrows(t *testing.T) {
	for name, w := range map[string]world{
		"a wrong rate is given": {settings: policy.Settings{TargetDrainTime: time.Minute, ReplicaRate: 40}},
		"learned":               {},
		"no counters":           {consumers: simulate.Consumers{NoCounters: true}},
		"Kafka":                 {consumers: kafka(24, 50)},
	} {
		t.Run(name, func(t *testing.T) {
			w.seconds, w.load, w.cluster = 20*minute, stepAt(10*minute, 20, 70), func(c *simulate.Cluster) { c.MaxReplicas = 6 }
			for _, m := range w.run(t)[10*minute+20:] {
				require.False(t, m.DrainTime.Known, "at %d s, with a backlog of %.0f: %q", m.Second, m.Backlog, m.Reasons())
			}
		})
	}
}

func TestWithoutCounters(t *testing.T) {
	for _, rate := range []float64{1, 10, 200} {
		for name, interval := range map[string]time.Duration{"polled": 5 * time.Second, "read when KEDA asks": 17 * time.Second} {
			t.Run(fmt.Sprint(name, rate), func(t *testing.T) {
				h := world{
					seconds: 2 * hour, consumers: simulate.Consumers{NoCounters: true, RandomJobs: rate < 100},
					load:    func(second int) float64 { return rate * stepAt(10*minute, 2, stepAt(hour, 9, 0)(second))(second) },
					cluster: func(c *simulate.Cluster) { c.ReplicaRate, c.SampleInterval, c.MinReplicas = rate, interval, 0 },
				}.run(t)
				h[20*minute:hour].within(t, "replicas", running, 7, 15)
				h[20*minute:hour].within(t, "seconds of backlog", func(m moment) float64 { return m.Backlog / 9 / rate }, 0, 20)
				if interval < 10*time.Second { // a backlog that is gone within two samples shows no slope
					h[30*minute:hour].within(t, "the rate", learned, 0.6*rate, 1.5*rate)
				}
				h[hour+40*minute:].within(t, "replicas", running, 0, 0)
			})
		}
	}
}

// Short queues come and go by chance, and outlast a commit only when the jobs were slow.
func TestRandomJobsAreMeasuredFairly(t *testing.T) {
	for seed := range uint64(4) {
		consumers := kafka(20, 10)
		consumers.RandomJobs, consumers.Seed = true, seed
		h := world{seconds: 30 * minute, load: stepAt(8*minute, 4, 12), consumers: consumers, cluster: rateOf(2)}.run(t)
		h[12*minute:].within(t, "the rate", learned, 1.5, 2.5)
	}
}

// Twelve members are each 92% busy, and the next useful count is 16.
func TestAChanceQueueAddsNoReplicas(t *testing.T) {
	for _, seed := range []uint64{22, 23} {
		consumers := kafka(48, 10)
		consumers.Seed = seed
		h := world{seconds: 20 * minute, load: stepAt(8*minute, 30, 110), consumers: consumers, events: simulate.Events{Restarts: at(470)}}.run(t)
		h[16*minute:].within(t, "replicas", running, 12, 12)
	}
}

// Replicas finish 4 a second, and a few dozen jobs that happened to be slow have left a rate of 3.
func TestARoughRateKeepsNoSurplus(t *testing.T) {
	p := world{}.newPolicy(t)
	p.Restore(estimate.State{Rate: 3, Spread: 0.15, Measured: true})
	ready := 8
	for second := 0; second <= 4*minute; second += 5 {
		ready = p.Observe(estimate.Observation{
			At:       time.Unix(int64(second), 0),
			Sample:   scalers.Sample{Arrived: scalers.Known(21 * float64(second))},
			Replicas: scalers.Known(estimate.Replicas{Desired: ready, Ready: ready}),
		}).Replicas
	}
	assert.Equal(t, 6, ready)
}

// An HPA with short timings clears a try's backlog before that can give a measurement.
func TestAFailedTryEnds(t *testing.T) {
	for _, utilization := range []float64{0.9, 1} {
		w := world{
			settings: policy.Settings{TargetDrainTime: 15 * time.Second, TargetUtilization: utilization},
			seconds:  hour, distortions: []distortion{lateTotals()}, events: simulate.Events{WarmUp: 10 * time.Minute},
			load: func(second int) float64 { return 4 * float64(min(1+second/minute, 3)) },
			cluster: func(c *simulate.Cluster) {
				c.ReplicaRate, c.Sync, c.Stabilization, c.Startup = 2, 2*time.Second, 5*time.Second, time.Second
			},
		}
		result, err := w.scenario().Run(t.Context())
		require.NoError(t, err)
		assert.LessOrEqual(t, result.ReplicaChanges, 15, "at a utilization of %v", utilization)
	}
}
