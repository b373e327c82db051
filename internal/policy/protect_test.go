package policy_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const troubleFrom, troubleTo = 20 * minute, 40 * minute

// troubled is replicas whose throughput is sick(ready) for twenty minutes.
func troubled(from int, sick func(second, ready int) float64) func(second, ready int) float64 {
	return func(second, ready int) float64 {
		if second >= from && second < troubleTo {
			return sick(second, ready)
		}
		return 10 * float64(ready)
	}
}

var sinks = map[string]func(second, ready int) float64{
	"full at 4":          func(_, ready int) float64 { return 10 * float64(min(ready, 4)) },
	"full at 4, noisily": func(second, ready int) float64 { return noisy(6, steady(10*float64(min(ready, 4))))(second) },
	"worse beyond 4":     func(_, ready int) float64 { return max(10*float64(min(ready, 4))-2*float64(max(ready-4, 0)), 5) },
	"down":               func(int, int) float64 { return 0 },
}

func TestStopsAddingReplicasThatDoNotHelp(t *testing.T) {
	for name, sink := range sinks {
		for how, w := range map[string]world{
			"learned":        {load: taught(steady(60))},
			"never measured": {load: steady(60)},
			"noisy":          {load: taught(noisy(7, steady(60)))},
			"Kafka":          {load: taught(steady(60)), consumers: kafka(240, 10), distortions: []distortion{withoutKubernetes}},
			"given":          {load: steady(60), settings: policy.Settings{TargetDrainTime: time.Minute, ReplicaRate: 10}},
		} {
			t.Run(name+", "+how, func(t *testing.T) {
				w.seconds, w.capacity = hour, troubled(troubleFrom, sink)
				h := w.run(t)
				limit, pause := 8.0, 0.0
				if w.consumers.Partitions > 0 {
					limit, pause = 10, 5*60 // commits can leave a trial too close to call, and a scale-in pauses the group
				}
				h[troubleFrom+4*minute:troubleTo].within(t, "replicas", running, 4, limit)
				h[troubleFrom+4*minute:troubleFrom+14*minute].within(t, "the guard", guarded, 1, 1)
				least, most := h[troubleFrom+5*minute : troubleTo].span(asked)
				assert.Greater(t, most, least, "more replicas are tried at intervals")
				h[troubleTo+10*minute:].within(t, "the backlog", backlog, 0, 100+pause)
				h[hour-minute:].within(t, "replicas", running, 6, 9)
			})
		}
	}
}

func TestALoadThatOutgrowsItsSink(t *testing.T) {
	for _, before := range []float64{0, 5, 20, 30} {
		t.Run(fmt.Sprint(before), func(t *testing.T) {
			h := world{seconds: hour, load: taught(stepAt(troubleFrom, before, 60)), capacity: troubled(0, sinks["full at 4"])}.run(t)
			h[troubleFrom:troubleTo].within(t, "replicas", running, 1, 20)
			h[troubleFrom+10*minute:troubleTo].within(t, "replicas", running, 4, 8)
			h[hour-minute:].within(t, "the backlog", backlog, 0, 100)
		})
	}
}

func TestUnguardedReplicasGoToTheMaximum(t *testing.T) {
	for _, settings := range []policy.Settings{{ConsumersPerReplica: 1}, {TargetDrainTime: time.Minute, DownstreamGuard: new(false)}} {
		h := world{settings: settings, seconds: troubleTo, load: steady(60), capacity: troubled(troubleFrom, sinks["full at 4"])}.run(t)
		h[troubleTo-10*minute:].within(t, "replicas", running, 64, 64)
	}
}

func TestStartingPodsAreNoStall(t *testing.T) {
	load := taught(stepAt(15*minute, 20, 200))
	t.Run("slow to be ready", func(t *testing.T) {
		h := world{seconds: 40 * minute, load: load, cluster: func(c *simulate.Cluster) { c.Startup = 4 * time.Minute }}.run(t)
		h.within(t, "the guard", guarded, 0, 0)
		h[30*minute:].within(t, "the backlog", backlog, 0, 0)
	})
	t.Run("ready a minute before they work", func(t *testing.T) {
		h := world{
			seconds: 40 * minute, load: load, cluster: func(c *simulate.Cluster) { c.Startup = time.Minute },
			distortions: []distortion{func(_ int, o *estimate.Observation) bool {
				o.Replicas.Value.Ready = o.Replicas.Value.Desired
				return true
			}},
		}.run(t)
		h[15*minute+20:].within(t, "the demand", asked, 8, 64)
		h[17*minute:].within(t, "replicas", running, 20, 64)
		h[22*minute:].within(t, "the backlog", backlog, 0, 500)
	})
}

func TestMaxDrainRateHoldsDuringABurst(t *testing.T) {
	burst := func(second int) float64 {
		if second == 10*minute {
			return 20_000
		}
		return 5
	}
	for name, settings := range map[string]policy.Settings{
		"learned":            {MaxDrainRate: 45, TargetDrainTime: time.Minute},
		"given":              {MaxDrainRate: 45, TargetDrainTime: time.Minute, ReplicaRate: 10},
		"threshold, learned": {MaxDrainRate: 45},
		"threshold, given":   {MaxDrainRate: 45, ReplicaRate: 10},
	} {
		t.Run(name, func(t *testing.T) {
			h := world{settings: settings, seconds: 30 * minute, load: burst}.run(t)
			h.within(t, "replicas", running, 1, 4)
			h[12*minute:18*minute].within(t, "replicas", running, 4, 4)
			assert.Equal(t, policy.LimitDrainRate, h[15*minute].Limit)
			assert.InDelta(t, h[15*minute].Backlog/35, h[15*minute].DrainTime.Value.Seconds(), 30)
			assert.Zero(t, h[len(h)-1].Backlog)
		})
	}
}

func TestMaxDrainRateOvercomesTheTolerance(t *testing.T) {
	h := world{settings: policy.Settings{MaxDrainRate: 100, ReplicaRate: 10}, seconds: 10 * minute, load: stepAt(1, 99, 150)}.run(t)
	assert.Equal(t, 11.0, running(h[0]))
	h[6*minute:].within(t, "replicas", running, 10, 10)
}

func TestASlowDownstreamDoesNotRaiseMaxDrainRatesCap(t *testing.T) {
	h := world{settings: policy.Settings{MaxDrainRate: 75}, seconds: troubleTo, load: taught(steady(60)), capacity: troubled(troubleFrom, sinks["full at 4"])}.run(t)
	h[troubleFrom:].within(t, "replicas", running, 4, 8)
}

func TestAStallIsSeenWithNoCountOfReplicas(t *testing.T) {
	h := world{
		settings: policy.Settings{TargetDrainTime: time.Minute, ReplicaRate: 10},
		seconds:  hour, load: steady(60), capacity: troubled(troubleFrom, sinks["down"]),
		distortions: []distortion{during(0, hour, func(o *estimate.Observation) { o.Replicas = scalers.Optional[estimate.Replicas]{} })},
	}.run(t)
	h[troubleFrom:troubleTo].within(t, "replicas", running, 7, 16)
	h[troubleTo+10*minute:].within(t, "the backlog", backlog, 0, 0)
}

// A jolt as the group starts gives a rough rate, which is too low a mark of health.
func TestARoughRateDoesNotBlindTheGuard(t *testing.T) {
	consumers := cooperative(kafka(48, 50))
	consumers.Seed = 3
	h := world{
		seconds: 18 * minute, consumers: consumers,
		load:   func(second int) float64 { return stepAt(2, 60, stepAt(6, 160, 60)(second))(second) },
		events: simulate.Events{SinkFrom: 8 * time.Minute, SinkUntil: 18 * time.Minute, SinkRate: 40},
	}.run(t)
	h.within(t, "replicas", running, 0, 16)
}
