package policy_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
)

// useful is the fewest replicas from need on that keep up with evenly loaded partitions.
func useful(c simulate.Consumers, need int, busy float64) int {
	for c.Partitions > need && math.Ceil(float64(c.Partitions)/float64(need))*busy/float64(c.Partitions) > 0.9 {
		need++
	}
	return need
}

func TestAFirstWake(t *testing.T) {
	for name, consumers := range map[string]simulate.Consumers{
		"fluid": {}, "random jobs": {RandomJobs: true}, "small polls": kafka(24, 10), "Java's defaults": kafka(24, 500), "cooperative": cooperative(kafka(24, 500)),
	} {
		for _, rate := range []float64{5, 20} {
			for _, need := range []int{1, 2, 4, 9} {
				t.Run(fmt.Sprint(name, " ", need, " at ", rate), func(t *testing.T) {
					busy := 0.9 * (float64(need) - 0.3)
					h := world{
						seconds: hour, consumers: consumers, cluster: func(c *simulate.Cluster) { c.ReplicaRate, c.MinReplicas = rate, 0 },
						load: func(second int) float64 {
							return stepAt(10, 0, stepAt(20*minute, busy*rate, stepAt(40*minute, 0, busy*rate)(second))(second))(second)
						},
						events: simulate.Events{Restarts: at(35 * minute)},
					}.run(t)
					n, enough := float64(need), float64(useful(consumers, need, busy))
					h[:20*minute].within(t, "the first wake's replicas", running, 0, 2*n+1)
					h[10*minute+10:20*minute].within(t, "replicas", running, busy, max(n+1, enough))
					h[39*minute:40*minute].within(t, "replicas at rest", running, 0, 0)
					h[40*minute:].within(t, "the second wake's replicas", running, 0, max(1.5*n+1, enough))
				})
			}
		}
	}
}

// Half as many replicas as partitions only just keep up, and no count between would be any faster.
func TestAWakeDoesNotLeaveItsBacklogStanding(t *testing.T) {
	h := world{
		seconds: 20 * minute, load: stepAt(10, 0, 141), consumers: kafka(30, 50),
		cluster: func(c *simulate.Cluster) { c.MinReplicas = 0 },
	}.run(t)
	h.within(t, "replicas", running, 0, 2*15+1)
	h[6*minute:].within(t, "the backlog", backlog, 0, 141*15)
}

func TestAllowsForWhatArrivesWhilePodsStart(t *testing.T) {
	ask := func(startup time.Duration) moment {
		return world{
			settings: policy.Settings{TargetDrainTime: 10 * time.Minute, ReplicaRate: 10}, seconds: 40 * minute,
			load:    func(second int) float64 { return stepAt(minute, 9, stepAt(30*minute, 18, 180)(second))(second) },
			cluster: func(c *simulate.Cluster) { c.Startup, c.Stabilization = startup, 0 },
		}.run(t)[30*minute+14]
	}
	quick, slow := ask(5*time.Second), ask(4*time.Minute)
	assert.InDelta(t, 21, asked(quick), 1)
	assert.InDelta(t, 28, asked(slow), 2, "160 a second for 4 minutes, to drain in 8")
	assert.Contains(t, strings.Join(slow.Reasons(), " "), "s that a pod takes to start")
}

// steadyWorlds need 4, 9, 12 and 16 replicas.
func steadyWorlds() map[string]world {
	return map[string]world{
		"a shared queue":  {load: taught(steady(104))},
		"never measured":  {load: steady(140)},
		"small polls":     {load: taught(steady(76)), consumers: kafka(36, 10)},
		"Java's defaults": {load: taught(steady(76)), consumers: kafka(36, 500)},
		"a slow handler":  {load: taught(steady(16)), consumers: kafka(24, 500), cluster: rateOf(5)},
	}
}

// disturb runs each steady world with and without an event after 12 minutes, and checks what follows it.
func disturb(t *testing.T, event func([]time.Duration) simulate.Events, check func(t *testing.T, h history, least, most float64)) {
	const when = 12 * minute
	for name, w := range steadyWorlds() {
		t.Run(name, func(t *testing.T) {
			w.seconds = when + 14*minute
			least, most := w.run(t)[when-1:].span(running)
			w.events = event(at(when))
			check(t, w.run(t)[when:], least, most)
		})
	}
}

func TestARestartChangesNothing(t *testing.T) {
	disturb(t, func(at []time.Duration) simulate.Events { return simulate.Events{Restarts: at} }, func(t *testing.T, h history, least, most float64) {
		h[:6*minute].within(t, "replicas", running, least, most)
		assert.True(t, h[0].Active)
	})
}

// Each pod of a rollout rebalances the group twice, and its surge is within the HPA's tolerance.
func TestARebalanceAddsNoReplicas(t *testing.T) {
	disturb(t, func(at []time.Duration) simulate.Events { return simulate.Events{Rollouts: at} }, func(t *testing.T, h history, least, most float64) {
		h.within(t, "replicas", running, least, most)
		assert.Contains(t, strings.Join(h[10].Reasons(), " "), "(estimated", "a new pod template makes the rate a guess")
	})
}

// Pods that start in seconds drain a wake's backlog in a few batches, which give a rough rate or none.
func TestAShortWakeKeepsNoSurplus(t *testing.T) {
	const seeds = 30
	var surplus int
	for seed := range seeds {
		consumers := kafka(18, 500)
		consumers.Seed = uint64(seed + 1)
		h := world{seconds: 10 * minute, consumers: consumers, load: stepAt(10+seed%5, 0, 280), cluster: func(c *simulate.Cluster) {
			c.ReplicaRate, c.MinReplicas = 40, 0
			c.Sync, c.Stabilization, c.Startup = 2*time.Second, 5*time.Second, time.Duration(6+seed%9)*time.Second
		}}.run(t)
		if running(h[len(h)-1]) > 9 {
			surplus++
		}
	}
	assert.LessOrEqual(t, surplus, seeds/10)
}
