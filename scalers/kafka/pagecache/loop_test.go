package pagecache

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var defaults = Rules{EvictionMargin: margin, DiskLagWeight: 2}

// A simGroup is a workload that the real policy scales, in steps of 5 s. Its pods
// take 30 s to start, and its HPA waits 5 minutes before it scales in.
type simGroup struct {
	name   string
	log    *simLog
	rate   int64
	policy *policy.Policy
	rules  Rules
	// wishes and sizes have the replicas asked for and granted at each step.
	wishes, sizes []int
	// fromDisk has the bytes of each step.
	fromDisk []int64
}

func newGroup(t *testing.T, name string, log *simLog, rate int64, settings policy.Settings, metric scalers.Metric, cache Rules) *simGroup {
	p, err := policy.New(settings, scalers.Trigger{Metrics: []scalers.Metric{metric}, Rates: true})
	require.NoError(t, err)
	return &simGroup{name: name, log: log, rate: rate, policy: p, rules: cache, sizes: make([]int, 6)}
}

func (g *simGroup) lag(s *simulation) int64 {
	return g.log.End - s.commits[cursorKey{g.name, g.log.Partition}]
}

func (g *simGroup) step(s *simulation) {
	ready := slices.Min(g.sizes[len(g.sizes)-6:])
	g.fromDisk = append(g.fromDisk, s.read(g.name, g.log, 5*g.rate*int64(ready)))
	sample := scalers.Sample{
		Waiting: float64(g.lag(s)), Arrived: scalers.Known(float64(g.log.End)), Finished: scalers.Known(float64(g.log.End - g.lag(s))),
		Consumers: scalers.Known(ready), MaxConsumers: scalers.Known(64),
	}
	g.rules.Apply(s.assess(g.name, g.log), &sample)
	decision := g.policy.Observe(estimate.Observation{At: s.now, Sample: sample})
	g.wishes = append(g.wishes, decision.Replicas)
	g.sizes = append(g.sizes, min(slices.Max(g.wishes[max(len(g.wishes)-60, 0):]), max(decision.Replicas, g.sizes[len(g.sizes)-1])))
}

func sum[T int | int64](values []T) (total float64) {
	for _, v := range values {
		total += float64(v)
	}
	return total
}

func TestAGroupThatFallsBehindStaysCached(t *testing.T) {
	for name, settings := range map[string]policy.Settings{"threshold": {}, "drain time": {TargetDrainTime: 24 * time.Hour}} {
		run := func(cache Rules) *simGroup {
			s, large, middle, _ := threeTopics()
			s.write(700)
			s.commits[cursorKey{"g", middle.Partition}] = middle.End
			s.survey()
			g := newGroup(t, "g", middle, 500, settings, scalers.Metric{Name: "lag", Target: 1e9}, cache)
			s.watch(2000, func() { g.step(s) })
			large.records *= 2 // the horizon shrinks from 600 s to 375
			s.watch(1000, func() { g.step(s) })
			return g
		}
		g := run(defaults)
		assert.Zero(t, sum(g.fromDisk), name)
		assert.Less(t, sum(g.sizes)/600, 1.25*3072/500, "%s: mean replicas", name)
		if name == "threshold" {
			assert.Greater(t, sum(run(Rules{DiskLagWeight: 1}).fromDisk), 1000.0*mib, "on plain lag")
		}
	}
}

func TestASleepingGroupWakesBeforeEviction(t *testing.T) {
	s, _, _, small := threeTopics()
	s.write(20)
	small.records = 0
	s.write(100)
	s.survey()
	g := newGroup(t, "g", small, 5, policy.Settings{}, scalers.Metric{Name: "lag", Target: 1000, Activation: 1000}, defaults)
	s.watch(400, func() { g.step(s) })
	assert.Zero(t, sum(g.sizes), "replicas while eviction is far off")
	s.watch(300, func() { g.step(s) })
	assert.Zero(t, g.lag(s))
	assert.Zero(t, sum(g.fromDisk))
}

func TestCatchUpsShareABudget(t *testing.T) {
	for name, settings := range map[string]policy.Settings{"threshold": {}, "drain time": {TargetDrainTime: time.Minute}} {
		s, large, middle, _ := threeTopics()
		s.write(4000)
		s.survey()
		budgeted, metric := defaults, scalers.Metric{Name: "lag", Target: 1000}
		budgeted.MaxCatchUpBytesPerSecond = 30 * mib
		first, second := newGroup(t, "first", large, 32, settings, metric, budgeted), newGroup(t, "second", middle, 2048, settings, metric, budgeted)
		s.watch(2000, func() { first.step(s); second.step(s) })

		for minute := 0; minute < 33; minute++ {
			rate := (sum(first.fromDisk[12*minute:][:12]) + sum(second.fromDisk[12*minute:][:12])) / 60 / mib
			assert.Less(t, rate, 36.0, "%s: MiB/s in minute %d", name, minute)
			if minute >= 3 && minute < 15 {
				assert.Greater(t, rate, 24.0, "%s: MiB/s in minute %d", name, minute)
			}
		}
		assert.Zero(t, s.assess("first", large).DiskLag+s.assess("second", middle).DiskLag, name)
	}
}
