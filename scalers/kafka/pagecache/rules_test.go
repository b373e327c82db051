package pagecache

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// cacheScene is a minute of a backlog of 1,000 that arrives at 20 a second, and of
// consumers that each finish 10.
type cacheScene struct {
	cache              Split
	target, activation float64
	budget             float64
	consumers          int
	// change, if set, alters each sample.
	change func(*scalers.Sample)
	// seconds is how long it is watched after the first sample.
	seconds int
}

// A decision comes with its sample's notes, as it does in explain.
type decision struct {
	policy.Decision
	notes []string
}

func (c cacheScene) decide(t *testing.T, settings policy.Settings) (d decision) {
	p, err := policy.New(settings, scalers.Trigger{
		Metrics: []scalers.Metric{{Name: "lag", Target: c.target, Activation: c.activation}}, Rates: true,
	})
	require.NoError(t, err)
	for second := 0; second <= c.seconds; second += 5 {
		sample := scalers.Sample{
			Waiting: 1000, Consumers: scalers.Known(c.consumers),
			Arrived: scalers.Known(float64(20 * second)), Finished: scalers.Known(float64(10 * c.consumers * second)),
		}
		if c.change != nil {
			c.change(&sample)
		}
		Rules{EvictionMargin: 2 * time.Minute, DiskLagWeight: 2, MaxCatchUpBytesPerSecond: c.budget}.Apply(Assessment{Split: c.cache}, &sample)
		d = decision{p.Observe(estimate.Observation{At: time.Unix(1e9+int64(second), 0), Sample: sample}), sample.Notes}
	}
	return d
}

func TestCacheRules(t *testing.T) {
	evictedIn := func(d time.Duration, keepUp float64) Split {
		return Split{Origin: FromModel, TailLag: 1000, TimeToEviction: scalers.Known(d), KeepUpRate: keepUp}
	}
	onDisk := func(catchUps ...tiers.CatchUp) Split {
		return Split{Origin: FromAgent, TailLag: 400, DiskLag: 600, TimeToEviction: scalers.Known(time.Duration(0)), KeepUpRate: 40, CatchUps: catchUps}
	}
	alone := tiers.CatchUp{Broker: 1, BytesPerRecord: 1000}
	for name, c := range map[string]struct {
		scene         cacheScene
		replicas      int
		limit, reason string
	}{
		"unknown is plain lag": {cacheScene{cache: Split{Origin: Unknown}, target: 100, budget: 1}, 10, "", "plain lag counts"},
		"cached is plain lag":  {cacheScene{cache: evictedIn(time.Hour, 0), target: 100, budget: 1}, 10, "", ""},
		"disk weighs double":   {cacheScene{cache: onDisk(alone), target: 100}, 16, "", "each of those counts 2 times"},
		"strays do not":        {cacheScene{cache: Split{Origin: FromAgent, TailLag: 999, DiskLag: 1, StrayLag: 1}, target: 100}, 10, "", "out of order"},
		"sleeps while far off": {cacheScene{cache: evictedIn(3*time.Minute, 5), target: 1e6, activation: 1e6}, 0, "", ""},
		"wakes when near":      {cacheScene{cache: evictedIn(time.Minute, 30), target: 1e6, activation: 1e6}, 1, "", "cache in 1m0s"},
		"holds after a restart": {
			cacheScene{cache: evictedIn(time.Minute, 75), target: 1e6, consumers: 5}, 5, "", "Until one replica's rate is known"},
		"scales to stay cached": {
			cacheScene{cache: evictedIn(time.Minute, 75), target: 1e6, consumers: 2, seconds: 60}, 8, "", "at 10 for each replica asks for at least 8"},
		"keeps what holds its place": {
			cacheScene{cache: Split{Origin: FromModel, KeepUpRate: 20}, target: 1e6, activation: 1e6, consumers: 2, seconds: 60}, 2, "", "Staying in the cache"},
		"partitions cap the floor": {
			cacheScene{cache: evictedIn(time.Minute, 75), target: 1e6, consumers: 2, seconds: 60, change: func(s *scalers.Sample) { s.MaxConsumers = scalers.Known(3) }},
			3, policy.LimitConsumers, ""},
		"a rebalance teaches nothing": {
			cacheScene{cache: evictedIn(time.Minute, 75), target: 1e6, consumers: 2, seconds: 60, change: func(s *scalers.Sample) { s.Rebalancing = true }},
			2, "", "Until one replica's rate"},
		"budget starts with one": {cacheScene{cache: onDisk(alone), target: 10, budget: 50_000}, 1, "maxCatchUpBytesPerSecond", "until one replica's rate is known"},
		"budget":                 {cacheScene{cache: onDisk(alone), target: 10, budget: 50_000, consumers: 1, seconds: 60}, 5, "maxCatchUpBytesPerSecond", "broker 1's disk"},
		"the busiest broker decides": {
			cacheScene{cache: onDisk(alone, tiers.CatchUp{Broker: 2, Own: 10_000, Others: 30_000, OtherGroups: 1, BytesPerRecord: 1000}), target: 10, budget: 100_000, consumers: 1, seconds: 60},
			4, "maxCatchUpBytesPerSecond", "broker 2's disk"},
		"outruns arrivals whatever the budget": {
			cacheScene{cache: onDisk(alone), target: 10, budget: 1000, consumers: 1, seconds: 60}, 3, "maxCatchUpBytesPerSecond", "outrun arrivals"},
		"consumers outside the group are not starved": {
			cacheScene{cache: onDisk(alone), target: 100, budget: 1000, consumers: 1, seconds: 90, change: func(s *scalers.Sample) { s.Consumers = scalers.Known(0) }},
			16, "", "is not applied"},
	} {
		d := c.scene.decide(t, policy.Settings{})
		assert.Equal(t, c.replicas, d.Replicas, name)
		assert.Equal(t, c.replicas > 0, d.Active, name)
		assert.Equal(t, c.limit, d.Limit, name)
		assert.Contains(t, strings.Join(append(d.Reasons(), d.notes...), " "), c.reason, name)
	}
}

func TestCacheRulesInDrainTimeMode(t *testing.T) {
	settings := policy.Settings{TargetDrainTime: 10 * time.Second, ReplicaRate: 10, TargetUtilization: 1}
	scene := cacheScene{cache: Split{Origin: FromModel, TailLag: 1000}, target: 1e6, consumers: 2, seconds: 20}
	plain := scene.decide(t, settings).Replicas

	scene.cache.DiskLag, scene.cache.CatchUps = 600, []tiers.CatchUp{{BytesPerRecord: 1000}}
	assert.Equal(t, plain+6, scene.decide(t, settings).Replicas, "600 more records in 10 s")
	scene.cache.KeepUpRate = 300
	assert.Equal(t, 30, scene.decide(t, settings).Replicas)
	scene.budget = 50_000
	assert.Equal(t, 5, scene.decide(t, settings).Replicas)
}
