package simulate

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// burst is a load of count messages in its second second, and no others.
type burst struct {
	count   float64
	seconds int
}

func (b burst) Seconds() int { return b.seconds }

func (b burst) Arrivals() func() float64 {
	second := 0
	return func() float64 {
		if second++; second == 2 {
			return b.count
		}
		return 0
	}
}

func oneReplica(load Load) Scenario {
	cluster := Reference()
	cluster.MaxReplicas = 1
	return Scenario{Load: load, Cluster: cluster, Threshold: 10}
}

func TestWaitsAreFirstInFirstOut(t *testing.T) {
	// Ten messages wait for each of 0 to 249 seconds.
	got, err := oneReplica(burst{2500, 1000}).Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Result{Cost: 4, MeanWaitSeconds: 124.5, P99WaitSeconds: 247}, got)

	got, err = oneReplica(burst{100_000, 11_000}).Run(t.Context())
	require.NoError(t, err)
	assert.InEpsilon(t, 9900, got.P99WaitSeconds, 0.002)
}

func TestWhatIsLeftHasWaitedToTheEnd(t *testing.T) {
	got, err := oneReplica(burst{1e6, 102}).Run(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 100, got.MeanWaitSeconds, 0.1)
}

func TestRunFails(t *testing.T) {
	_, err := oneReplica(burst{0, 10}).Run(t.Context())
	require.ErrorContains(t, err, "no message arrives")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = oneReplica(burst{5, 10}).Run(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestDrainTimeBeatsThresholdsOnTheExample(t *testing.T) {
	load := referenceLoad(t, "../../examples/made-up-day.csv")
	c := compare(t, load)
	meetsTargetsWithoutCounters(t, load, c)
	assert.Less(t, meetsTargets(t, c), 0.25)
	assert.Equal(t, 30.0, c.Rival().ThresholdSeconds)

	require.Len(t, c.Drain.History, historyPoints)
	var mean float64
	for _, p := range c.Drain.History {
		mean += p.Arrivals / historyPoints
	}
	assert.InDelta(t, 100, mean, 0.01)
}

func TestHPA(t *testing.T) {
	h := hpa{Cluster: Reference()}
	assert.Equal(t, 4, h.sync(0, 1, 1, 100), "four")
	assert.Equal(t, 8, h.sync(15, 4, 4, 1), "or double, towards the window's highest")
	assert.Equal(t, 64, h.sync(30, 40, 40, 100), "up to the maximum")
	assert.Equal(t, 64, h.sync(330, 64, 64, 0), "and not down for five minutes")
	assert.Equal(t, 1, h.sync(345, 64, 64, 0))

	h = hpa{Cluster: Reference()}
	assert.Equal(t, 63, h.sync(0, 63, 63, 64), "the tolerance holds 63 of a possible 64")
	assert.Equal(t, 12, h.sync(1000, 10, 10, 11.01))
	assert.Equal(t, 11, h.sync(2000, 10, 11, 10), "and keeps a surge")

	h = hpa{Cluster: Reference()}
	h.Behavior = &Behavior{StepFactor: 2, StepPods: 4}
	assert.Equal(t, 5, h.sync(0, 1, 1, 100), "a behavior adds four")
	assert.Equal(t, 5, h.sync(15, 5, 5, 1), "and only for the latest recommendation")
}

func TestPodsStartLateAndTheNewestGoFirst(t *testing.T) {
	f := fleet{startup: 30, desired: 2, ready: 2}
	f.scale(0, 5)
	f.scale(15, 9)
	f.scale(20, 4)
	f.advance(29)
	assert.Equal(t, 2, f.ready)
	f.advance(45)
	assert.Equal(t, 4, f.ready)
	f.scale(50, 1)
	assert.Equal(t, 1, f.ready)
}

type steady struct {
	rate    float64
	seconds int
}

func (s steady) Seconds() int { return s.seconds }

func (s steady) Arrivals() func() float64 { return func() float64 { return s.rate } }

func TestSingleMessagesWaitAsQueueingTheorySays(t *testing.T) {
	member := Consumers{Partitions: 1, PollRecords: 1, CommitInterval: time.Second}
	random := member
	random.RandomJobs = true
	// At a utilization of ρ, the wait is ρ/(1−ρ) jobs' time for random jobs, and half of that for fixed ones.
	for wait, consumers := range map[float64][]Consumers{0.15: {{RandomJobs: true}, random}, 0.075: {member}} {
		for _, c := range consumers {
			s := oneReplica(steady{6, 30_000})
			s.Consumers = c
			got, err := s.Run(t.Context())
			require.NoError(t, err)
			assert.InEpsilon(t, wait, got.MeanWaitSeconds, 0.1, "%+v", c)
		}
	}
}

func TestARebalanceWaitsForTheBatchInHand(t *testing.T) {
	for cooperative, rounds := range map[bool]int{false: 1, true: 2} {
		consumers := Consumers{Partitions: 4, PollRecords: 500, CommitInterval: 5 * time.Second, Cooperative: cooperative}
		g := consumers.broker(nil, func(_, busy int) float64 { return 10 * float64(busy) }, &waits{})
		g.tick(0, 5000, 0)
		second := 1
		for ; second < 10 || g.sample().Rebalancing; second++ {
			g.tick(second, 0, min(1+second/9, 2))
		}
		assert.InDelta(t, 50*rounds, second, 4)
		owned := map[string]int{}
		for _, p := range g.sample().Partitions {
			owned[p.Owner]++
		}
		assert.Equal(t, map[string]int{"1": 2, "2": 2}, owned)
	}
}
