package policy_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
)

// steps is a load that is a rate from each second on.
func steps(rates map[int]float64) func(int) float64 {
	from := slices.Sorted(maps.Keys(rates))
	return func(second int) float64 {
		next, _ := slices.BinarySearch(from, second+1)
		return rates[from[next-1]]
	}
}

func skewed(c simulate.Consumers, skew map[int]float64) simulate.Consumers {
	c.Skew = skew
	return c
}

var (
	rushHour  = steps(map[int]float64{0: 30, 480: 110, 1140: 50})
	oneHotKey = world{load: steps(map[int]float64{0: 15, 420: 35, 1200: 15}), consumers: skewed(cooperative(kafka(24, 50)), map[int]float64{5: 0.4})}
)

// TestArena plays half an hour of each kind of consumer group, and bounds the median of nine runs.
func TestArena(t *testing.T) {
	slowJobs := cooperative(kafka(32, 1))
	slowJobs.RandomJobs = true
	for name, c := range map[string]struct {
		world
		cost, meanWait, p99Wait float64
	}{
		"small-polls":       {world{load: rushHour, consumers: kafka(48, 10)}, 1.85, 3, 50},
		"java-defaults":     {world{load: rushHour, consumers: kafka(48, 500)}, 1.95, 5, 70},
		"restarts":          {world{load: rushHour, consumers: kafka(48, 10), events: simulate.Events{Restarts: at(470, 1150)}}, 1.85, 3.5, 50},
		"twelve-partitions": {world{load: stepAt(420, 30, 70), consumers: kafka(12, 50)}, 1.75, 2, 35},
		"hot-keys":          {world{load: stepAt(420, 20, 55), consumers: skewed(kafka(24, 50), map[int]float64{3: 0.13, 16: 0.11})}, 2.6, 4, 45},
		"one-key-too-hot":   {oneHotKey, 2.9, 120, 560},
		"batches-from-zero": {world{
			load: steps(map[int]float64{0: 0, 10: 5000, 11: 0, 700: 5000, 701: 0, 1390: 5000, 1391: 0}), consumers: cooperative(kafka(24, 50)),
			cluster: func(c *simulate.Cluster) { c.MinReplicas = 0 },
		}, 12, 85, 125},
		"slow-jobs": {world{load: steps(map[int]float64{0: 0.4, 480: 1.2, 1260: 0.5}), consumers: slowJobs, cluster: rateOf(0.125)}, 2.4, 15, 110},
		"full-database": {world{
			load: steady(60), consumers: cooperative(kafka(48, 50)),
			events: simulate.Events{SinkFrom: 8 * time.Minute, SinkUntil: 18 * time.Minute, SinkRate: 40},
		}, 2.9, 55, 320},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var costs, means, tails []float64
			for seed := range uint64(9) {
				c.seconds, c.consumers.Seed, c.events.WarmUp = 30*minute, seed, 4*time.Minute
				result, err := c.scenario().Run(t.Context())
				require.NoError(t, err)
				costs, means, tails = append(costs, result.Cost), append(means, result.MeanWaitSeconds), append(tails, result.P99WaitSeconds)
			}
			median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
			assert.LessOrEqual(t, median(costs), c.cost, "cost")
			assert.LessOrEqual(t, median(means), c.meanWait, "mean wait")
			assert.LessOrEqual(t, median(tails), c.p99Wait, "p99 wait")
		})
	}
}

func TestAHotPartitionIsNamedAndGetsNoReplicas(t *testing.T) {
	w := oneHotKey
	w.seconds = 30 * minute
	h := w.run(t)
	assert.Empty(t, h[400].HotPartitions)
	for _, m := range h[600:1200] {
		require.Len(t, m.HotPartitions, 1, m.Second)
		require.Equal(t, "5", m.HotPartitions[0].Name)
		require.InDelta(t, 1.4, m.HotPartitions[0].Load, 0.2)
		require.False(t, m.DrainTime.Known)
	}
	assert.Contains(t, strings.Join(h[900].Reasons(), " "), "Partition 5 gets")
	h.within(t, "replicas", running, 2, 8)
	assert.Empty(t, h[1400].HotPartitions)
}

// From 6 to 11 replicas some member has two of 12 partitions, and from 11 the HPA ignores a request for 12.
func TestTheLastReplicaPassesTheTolerance(t *testing.T) {
	h := world{seconds: 20 * minute, load: stepAt(1, 99, 70), consumers: kafka(12, 50)}.run(t)
	require.Equal(t, 11.0, running(h[0]))
	h[3*minute:].within(t, "replicas", running, 12, 13)
	h[10*minute:].within(t, "replicas", running, 12, 12)
	h[10*minute:].within(t, "the backlog", backlog, 0, 70)
}
