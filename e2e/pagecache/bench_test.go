package pagecache

import (
	"context"
	"math"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// BenchmarkPageCache floods a broker for its first two rows, and then fills the
// real page cache at a steady rate, once, for the others.
func BenchmarkPageCache(b *testing.B) {
	r := newRig(b)
	for _, row := range []struct {
		name string
		run  func(*testing.B, *rig)
	}{
		{"scan", measureScan},
		{"latency", measureLatency},
		{"model", compareModel},
		{"agent", compareAgent},
		{"budget", catchUp},
		{"behind", fallBehind},
	} {
		b.Run(row.name, func(b *testing.B) {
			row.run(b, r)
			show("(%d cores, load %s)", runtime.NumCPU(), load(b))
			b.ReportMetric(0, "ns/op") // the time of a whole row means nothing
		})
	}
	r.history.plot(b)
}

// neverReached is a lagThreshold too high to notice anything.
const neverReached = "1000000"

// behindRuns are equal groups on equal topics, which run side by side. One replica
// finishes 10 of the 24 records that arrive each second.
var behindRuns = [...]string{"plain lag", "model", "agent", "low threshold"}

func fallBehind(b *testing.B, r *rig) {
	r.fill(b)
	configured := r.cacheBytes * 9 / 10 // on the low side, as the manual advises
	keys := [len(behindRuns)]map[string]string{
		{"lagThreshold": neverReached},
		{"lagThreshold": neverReached, "pageCacheBytes": strconv.FormatInt(configured, 10)},
		{"lagThreshold": neverReached, "pageCacheAgent": r.agentPort},
		{"lagThreshold": "250"},
	}
	began := time.Now()
	var runs []*workload
	for i, name := range behindRuns {
		runs = append(runs, startWorkload(b, r, r.behind[i].topic, name, keys[i]))
	}
	before := diskReads(b, r.Nodes[0].Process)
	r.setRates(func(s *stream) int64 { return s.withReaders })
	var withReaders comparisons
	r.watch(b, func(_ residency, compare bool) bool {
		if plain := r.behind[0].residencyFrom(b, 0); plain.cold > 0 {
			r.history.add("cached", began, float64(plain.tail/r.behind[0].batchBytes))
		}
		if compare && time.Since(began) > *horizon*5/4 {
			withReaders.addRunning(b, r)
		}
		return time.Since(began) < *horizon*7/3
	})
	r.pause()
	for _, w := range runs {
		w.stop()
	}
	withReaders.summarise(b)
	atMost(b, "model with its size from Prometheus, worst topic, as a share of lag", summarise(b, "running model, asking Prometheus", withReaders.queried), 0.1)

	show("%-16s %16s %16s %16s", "", "read from disk", "replica-seconds", "lag at the end")
	for _, w := range runs {
		show("%-16s %12.1f MiB %16.0f %16d", w.group, float64(w.fromDisk.Load())/mib, w.replicaSeconds, w.lag())
	}
	show("The broker read %.1f MiB from disk in all, with its own program files and the first sample's lookups. pageCacheBytes was %.2f GiB.",
		float64(diskReads(b, r.Nodes[0].Process)-before)/mib, float64(configured)/gib)
	for _, w := range runs[1:3] {
		atMost(b, "disk reads with the "+w.group+", of those on plain lag", float64(w.fromDisk.Load())/float64(runs[0].fromDisk.Load()), 0.05)
		atMost(b, "replica-seconds with the "+w.group+", of the low threshold's", w.replicaSeconds/runs[3].replicaSeconds, 0.9)
	}
}

func compareModel(b *testing.B, r *rig) {
	r.fill(b)
	r.steady.report(b, 0.05)
}

func compareAgent(b *testing.B, r *rig) {
	r.fill(b)
	var m miss
	r.atRest(b, 0.001, func(probes []probe, _ int64) {
		time.Sleep(9 * time.Second) // outlasts the agent's last scan, and the client's last survey
		m = compare(b, probes, r.agentGauge.split)
	})
	atMost(b, "agent against the kernel, worst topic, as a share of lag", m.worst, 0.01)
}

func measureScan(b *testing.B, r *rig) {
	r.flood(b, 40*gib)
	conn, err := grpc.NewClient("127.0.0.1:"+r.agentPort, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(b, err)
	defer conn.Close()

	const period = 20 * time.Second
	logs, usage, reads := r.flooded.residencyFrom(b, 0), r.agent.Usage(b), diskReads(b, r.agent)
	stop := every(b, 250*time.Millisecond, func(ctx context.Context) error {
		_, err := agentv1.NewAgentServiceClient(conn).GetResidency(ctx, &agentv1.GetResidencyRequest{})
		return err
	})
	time.Sleep(period)
	stop()
	now := r.agent.Usage(b)
	pulledIn := max(r.flooded.residencyFrom(b, 0).cached-logs.cached, 0)
	show("%.1f GiB of logs, %.1f GiB of them cold; the agent holds %.0f MiB, read %d KiB from disk, and the cached segments grew by %d KiB",
		float64(logs.cached+logs.cold)/gib, float64(logs.cold)/gib, float64(now.RSS)/mib, (diskReads(b, r.agent)-reads)/kib, pulledIn/kib)
	atMost(b, "agent's share of one core, asked four times a second", float64(now.Since(usage).CPU)/float64(period), 0.1)
	require.Zero(b, pulledIn, "bytes of segments that the scans brought into the cache")
}

// catchUp has a budget of 4.8 replicas' reads, where its lag asks for all 10.
func catchUp(b *testing.B, r *rig) {
	r.fill(b)
	r.resume()
	defer r.pause()
	budget := 4.8 * replicaRate * float64(r.replay.batchBytes) / mib
	start := r.replay.residencyFrom(b, 0)
	progress("catching up on %.2f GiB, %.2f GiB of it cold", float64(start.cached+start.cold)/gib, float64(start.cold)/gib)
	w := startWorkload(b, r, r.replay.topic, "catch-up", map[string]string{
		"lagThreshold": "25", "maxCatchUpBytesPerSecond": strconv.Itoa(int(budget * mib)), "pageCacheAgent": r.agentPort,
	})

	// rates has the broker's disk reads in each step, and held those of the steps
	// from the first scale-out for as long as every partition was still cold.
	const step = 10 * time.Second
	var rates, held []float64
	var during comparisons
	began, last, reads, scaled := time.Now(), time.Now(), diskReads(b, r.Nodes[0].Process), 0
	for ticks := time.Tick(step); w.lag() > 100; {
		<-ticks
		require.Less(b, time.Since(began), 8*time.Minute, "the group did not catch up")
		now := diskReads(b, r.Nodes[0].Process)
		rate := float64(now-reads) / mib / time.Since(last).Seconds()
		rates, reads, last = append(rates, rate), now, time.Now()
		r.history.add("disk reads", began, rate)
		r.history.add("budget", began, budget)
		r.history.add("catch-up size", began, float64(w.count.Load()))
		progress("%3.0f s: %2d replicas, %5.1f MiB/s from disk, lag %d", time.Since(began).Seconds(), w.count.Load(), rate, w.lag())
		if !w.allCold(b) {
			continue
		}
		if scaled >= 2 {
			held = append(held, rate)
		}
		if w.count.Load() > 1 {
			scaled++
		}
		if scaled > 0 {
			during.addRunning(b, r)
		}
	}
	w.stop()

	require.NotEmpty(b, held, "the catch-up was over too soon to measure")
	mean := 0.0
	for _, rate := range held {
		mean += rate / float64(len(held))
	}
	show("caught up in %.0f s; %.1f MiB/s from disk over %v at full pace, and %.1f in the busiest %v, under a budget of %.1f",
		time.Since(began).Seconds(), mean, time.Duration(len(held))*step, slices.Max(rates), step, budget)
	atMost(b, "disk reads at full pace, away from the budget by", math.Abs(mean/budget-1), 0.2)
	during.report(b, 0.1)
}

// allCold reports whether every partition still has unread records on disk.
func (w *workload) allCold(b *testing.B) bool {
	for p := range w.next {
		r, err := w.residency(p, w.next[p].Load(), endless)
		require.NoError(b, err)
		if r.cold < recordsPerFetch*w.batchBytes {
			return false
		}
	}
	return true
}
