package pagecache

import (
	"runtime"
	"strconv"
	"testing"
	"time"
)

// BenchmarkSurvey is the model's worst case at 10,000 triggers: 60,000 partitions
// with a replica on each of three brokers, all written between any two surveys.
func BenchmarkSurvey(b *testing.B) {
	partitions := make([]Partition, 60_000)
	for i := range partitions {
		partitions[i] = Partition{Topic: strconv.Itoa(i / 6), ID: int32(i % 6)}
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / mib
	}
	before, m, round := heap(), New(began, 24<<30), int64(0)
	survey := func() {
		report := Report{At: began.Add(time.Duration(round) * 30 * time.Second), Sizes: make(map[Partition]int64, len(partitions))}
		bounds := make(map[Partition]Bounds, len(partitions))
		for _, p := range partitions {
			report.Sizes[p], bounds[p] = round*10_000, Bounds{End: round * 10}
		}
		for report.Broker = range 3 {
			if m.Follows(report) {
				m.Observe(report, bounds)
			} else {
				m.Adopt(m.Seed([]Report{report}, bounds, nil))
			}
		}
		round++
	}
	for range 50 {
		survey()
	}
	for b.Loop() {
		survey()
	}
	b.ReportMetric(heap()-before, "MiB")
	runtime.KeepAlive(m)
}
