package simulate

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/trace"
)

// BenchmarkTraces holds drain-time mode to its targets on each CSV file in the folder
// that $TRACES names.
func BenchmarkTraces(b *testing.B) {
	folder := os.Getenv("TRACES")
	if folder == "" {
		b.Skip("set TRACES to the absolute path of a folder of CSV files")
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.csv"))
	require.NoError(b, err)
	require.NotEmpty(b, paths, "no CSV file in the folder")
	for b.Loop() {
		withinAQuarter := 0
		for _, path := range paths {
			load := referenceLoad(b, path)
			c := compare(b, load)
			share := meetsTargets(b, c)
			if share <= 0.25 {
				withinAQuarter++
			}
			slower, unseen := learnedAfterNoon(b, load, 5, 5*time.Minute)
			faster, _ := learnedAfterNoon(b, load, 20, 2*time.Hour)
			fmt.Printf("\n%s\n", filepath.Base(path))
			require.NoError(b, c.WriteTable(os.Stdout))
			fmt.Printf("Mean wait over the best threshold's: %.2f. From 10 at noon, a rate of 5 is learned as %.1f in 5 minutes, and 20 as %.1f in 2 hours.\n", share, slower, faster)
			bare := meetsTargetsWithoutCounters(b, load, c)
			fmt.Printf("Without counters: a cost of %.2f, a p99 wait of %.0f s and a mean wait of %.1f s.\n", bare.Cost, bare.P99WaitSeconds, bare.MeanWaitSeconds)
			if unseen > 0 {
				fmt.Printf("The 5 minutes begin %v after noon: until then no message waits, so the slower replicas cannot be told from the others.\n", unseen)
			}
			assert.InEpsilon(b, 5, slower, 0.2, path)
			assert.InEpsilon(b, 20, faster, 0.2, path)
		}
		assert.GreaterOrEqual(b, 5*withinAQuarter, 4*len(paths), "traces whose mean wait is within a quarter of the best threshold's")
	}
}

// referenceLoad reads a trace, and rescales it to keep ten replicas busy.
func referenceLoad(t testing.TB, path string) Load {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	arrivals, err := trace.Read(t.Context(), file, trace.Options{})
	require.NoError(t, err)
	return Scaled(arrivals, 10*Reference().ReplicaRate/arrivals.Mean())
}

func reference(load Load) Scenario {
	return Scenario{Load: load, Cluster: Reference(), Settings: policy.Settings{TargetDrainTime: time.Minute}, Threshold: untunedThreshold}
}

// meetsTargetsWithoutCounters plays the load of a comparison on a broker that shows only a backlog.
func meetsTargetsWithoutCounters(t testing.TB, load Load, c Comparison) Result {
	s := reference(load)
	s.Consumers.NoCounters = true
	result, err := s.Run(t.Context())
	require.NoError(t, err)
	for _, run := range c.Thresholds {
		assert.LessOrEqual(t, result.MeanWaitSeconds, run.MeanWaitSeconds/3, "mean wait without counters, against %s", run.Name)
		if run.ThresholdSeconds == 20 {
			assert.LessOrEqual(t, result.Cost, 1.1*run.Cost, "cost without counters")
		}
	}
	return result
}

func compare(t testing.TB, load Load) Comparison {
	const s = time.Second
	c, err := Sweep{Scenario: reference(load), Thresholds: []time.Duration{s, 5 * s, 10 * s, 20 * s, 30 * s, 60 * s}}.Run(t.Context())
	require.NoError(t, err)
	return c
}

// meetsTargets checks a comparison, and returns the mean wait over the best threshold's.
func meetsTargets(t testing.TB, c Comparison) float64 {
	best := slices.MinFunc(c.Thresholds, func(a, b Run) int { return cmp.Compare(a.MeanWaitSeconds, b.MeanWaitSeconds) })
	assert.LessOrEqual(t, c.Drain.MeanWaitSeconds, best.MeanWaitSeconds/2, "mean wait")
	for _, run := range c.Thresholds {
		assert.Less(t, c.Drain.P99WaitSeconds, run.P99WaitSeconds, "p99 wait against %s", run.Name)
		if run.ThresholdSeconds == 20 {
			assert.LessOrEqual(t, c.Drain.Cost, run.Cost, "cost")
			assert.LessOrEqual(t, 2*c.Drain.ReplicaChanges, run.ReplicaChanges, "replica changes")
		}
	}
	return c.Drain.MeanWaitSeconds / best.MeanWaitSeconds
}

// learnedAfterNoon changes the replicas' rate halfway, and returns the estimate a while later.
// If slower replicas leave the queue empty for all of that while, it begins again when
// a message first waits, and unseen says how long that took.
func learnedAfterNoon(t testing.TB, load Load, rate float64, while time.Duration) (learned float64, unseen time.Duration) {
	noon, queued := load.Seconds()/2, false
	_, err := Scenario{
		Load: load, Cluster: Reference(), Settings: reference(load).Settings, Threshold: untunedThreshold,
		Capacity: func(second, ready int) float64 {
			if second < noon {
				return Reference().ReplicaRate * float64(ready)
			}
			return rate * float64(ready)
		},
		Watch: func(m Moment) {
			if since := time.Duration(m.Second-noon) * time.Second; since >= 0 && !queued && m.Backlog > 0 {
				if queued = true; since >= while && rate < Reference().ReplicaRate {
					unseen = since
				}
			}
			if m.Second <= noon+seconds(unseen+while) {
				learned = m.Decision.ReplicaRate.Value
			}
		},
	}.Run(t.Context())
	require.NoError(t, err)
	return learned, unseen
}
