package pagecache

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sys/unix"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

var horizon = flag.Duration("horizon", 3*time.Minute, "set the write rates so that the cache holds this much of them")

// leastFreeDisk is what a run leaves alone.
const leastFreeDisk = 16 * gib

// A stream is a topic with a steady producer.
type stream struct {
	*topic
	perSecond atomic.Int64
	rates
}

// rates are records a second: during the fill, beside the catch-up, and while groups fall behind.
type rates struct{ filling, catchingUp, withReaders int64 }

// A rig is one broker that the benchmark's rows share, and what has been done to it.
type rig struct {
	*harness.Kafka
	root      *testing.B
	server    *harness.Server
	agent     *harness.Process
	agentPort string

	// flooded is a topic written as fast as can be, until the streams replace it.
	flooded *topic
	// cacheBytes is how much of it the kernel kept, and later how much of the streams.
	cacheBytes int64

	streams []*stream
	replay  *stream
	behind  []*stream
	filled  bool

	ladder                 ladder
	agentGauge, queryGauge *gauge
	steady                 comparisons
	history                history
}

func newRig(b *testing.B) *rig {
	r := &rig{root: b}
	r.Kafka = harness.StartKafka(b, harness.KafkaOptions{
		Users: map[string]string{gaugeUser: gaugePassword}, ACLs: true,
		Properties: map[string]string{"log.segment.delete.delay.ms": "1000", "log.initial.task.delay.ms": "1000"},
	})
	_, err := r.Admin.CreateACLs(b.Context(), kadm.NewACLs().Allow("User:"+gaugeUser).AllowHosts().Topics("*").Groups("*").Clusters().
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	require.NoError(b, err)
	r.server = harness.Serve(b)
	r.agent, r.agentPort = startAgent(b, r.Nodes[0], harness.Command{})
	r.flooded = newTopic(b, r.Kafka, "flood", 8, 512*kib, 256*mib)
	return r
}

func (r *rig) ref(group string, t *topic, keys map[string]string) *externalscaler.ScaledObjectRef {
	metadata := map[string]string{"scalerType": "kafka", "bootstrapServers": r.Bootstrap(harness.Plaintext), "consumerGroup": group, "topic": t.name}
	maps.Copy(metadata, keys)
	return harness.Ref(group, metadata)
}

func (r *rig) checkDisk() error {
	var stat unix.Statfs_t
	if err := unix.Statfs(r.Nodes[0].LogDir, &stat); err != nil {
		return err
	} else if int64(stat.Bavail)*stat.Bsize < leastFreeDisk {
		return errors.New("the disk is nearly full; set TMPDIR to a larger one")
	}
	return nil
}

// flood writes until the logs have at least some bytes, and clearly overflow the
// cache. It measures the cache, which may be far smaller than the machine's memory.
func (r *rig) flood(b *testing.B, least int64) {
	for round := 0; ; round++ {
		all := r.flooded.residencyFrom(b, 0)
		if all.cached+all.cold >= least && all.cold > all.cached/4 {
			break
		} else if round%8 == 0 {
			progress("%.1f GiB written, %.1f GiB cached, load %s", float64(all.cached+all.cold)/gib, float64(all.cached)/gib, load(b))
		}
		require.NoError(b, r.checkDisk())
		for range 16 {
			require.NoError(b, r.flooded.write(b.Context(), 64))
		}
	}
	if r.cacheBytes == 0 {
		time.Sleep(35 * time.Second) // pages cannot be evicted until they are written out
		r.cacheBytes = r.flooded.residencyFrom(b, 0).cached
	}
}

// prepare makes the streams, with records of a size to suit the cache.
func (r *rig) prepare(b *testing.B) {
	if r.streams != nil {
		return
	}
	r.flood(b, 0)
	_, err := r.Admin.DeleteTopic(b.Context(), r.flooded.name)
	require.NoError(b, err)

	// The streams below write 384 units a second.
	unit := max(int(float64(r.cacheBytes)/horizon.Seconds()/384), 4*kib)
	progress("the cache kept %.2f GiB of logs; writing %.1f MiB a second", float64(r.cacheBytes)/gib, float64(384*unit)/mib)
	r.stream("large", 2, 8*unit, rates{20, 6, 20})
	r.stream("middle", 1, 4*unit, rates{16, 4, 16})
	r.stream("small", 6, unit, rates{96, 0, 0})
	r.replay = r.stream("replay", 10, 4*unit, rates{16, 2, 16})
	for i := range len(behindRuns) {
		r.behind = append(r.behind, r.stream(fmt.Sprint("behind-", i), 6, unit, rates{withReaders: 24}))
	}

	// A client that starts on full logs looks offsets up by time, which reads cold
	// pages and so disturbs a small cache. These start now, and have no need to.
	r.ladder = newLadder(r)
	r.agentGauge = newRunningGauge(r, "pageCacheAgent", r.agentPort)
	_, url := watchMemory(r.root)
	r.queryGauge = newRunningGauge(r, "pageCacheQuery", sizeQuery, "pageCachePrometheus", url)
	keda, idle := harness.Dial(r.root, r.server.Addr), r.ref("idle", r.replay.topic, map[string]string{"pageCacheAgent": r.agentPort})
	r.root.Cleanup(every(r.root, syncPeriod, func(ctx context.Context) error {
		_, _ = keda.Evaluate(ctx, idle) // only keeps the server's client alive
		return nil
	}))
}

func (r *rig) stream(name string, partitions, recordBytes int, perSecond rates) *stream {
	segmentBytes := int(min(max(r.cacheBytes/64, 16*mib), gib))
	s := &stream{topic: newTopic(r.root, r.Kafka, name, partitions, recordBytes, segmentBytes), rates: perSecond}
	r.streams = append(r.streams, s)
	owed, last := 0.0, time.Now()
	r.root.Cleanup(every(r.root, 200*time.Millisecond, func(ctx context.Context) error {
		if err := r.checkDisk(); err != nil {
			return err
		}
		// What a stall held back is made up for, but only two seconds of it.
		rate := float64(s.perSecond.Load())
		owed, last = min(owed+rate*time.Since(last).Seconds(), 2*rate), time.Now()
		count := int(owed)
		owed -= float64(count)
		return s.write(ctx, count)
	}))
	return s
}

// every calls f at intervals in the background, until it fails or stop is called.
func every(tb testing.TB, interval time.Duration, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticks := time.Tick(interval)
		for ctx.Err() == nil {
			if err := f(ctx); err != nil && ctx.Err() == nil {
				tb.Error(err)
				return
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

func (r *rig) setRates(rate func(*stream) int64) {
	for _, s := range r.streams {
		s.perSecond.Store(rate(s))
	}
}

func (r *rig) pause()  { r.setRates(func(*stream) int64 { return 0 }) }
func (r *rig) resume() { r.setRates(func(s *stream) int64 { return s.catchingUp }) }

func (r *rig) residency(tb testing.TB) (total residency) {
	for _, s := range r.streams {
		total.add(s.residencyFrom(tb, 0))
	}
	return total
}

// fill writes twice what the cache holds, once. With the cache in the state of a
// broker in service, it then compares the model with the kernel.
func (r *rig) fill(b *testing.B) {
	if r.filled {
		return
	}
	r.prepare(b)
	r.filled = true
	r.setRates(func(s *stream) int64 { return s.filling })
	r.watch(b, func(all residency, _ bool) bool {
		r.cacheBytes = all.cached
		return all.cold < all.cached
	})
	began := time.Now()
	r.watch(b, func(_ residency, compare bool) bool {
		if compare {
			r.steady.addRunning(b, r)
		}
		return time.Since(began) < *horizon*3/4
	})
	r.pause()
	r.steady.addFirst(b, r)
}

// watch calls look every 5 s until it returns false. Every fourth look may
// compare the model with the kernel.
func (r *rig) watch(b *testing.B, look func(all residency, compare bool) bool) {
	began := time.Now()
	for round, ticks := 1, time.Tick(5*time.Second); ; round++ {
		<-ticks
		all := r.residency(b)
		if round%4 == 0 {
			progress("%3.0f s: %.2f GiB written, %.2f GiB cached, %.2f GiB of that in unbroken tails, load %s",
				time.Since(began).Seconds(), float64(all.cached+all.cold)/gib, float64(all.cached)/gib, float64(all.tail)/gib, load(b))
		}
		if !look(all, round%4 == 0) {
			return
		}
	}
}

// diskReads returns the bytes that a process has caused to be read from disk.
func diskReads(tb testing.TB, p *harness.Process) int64 {
	proc, err := procfs.NewProc(p.PID())
	assert.NoError(tb, err)
	io, err := proc.IO()
	assert.NoError(tb, err)
	return int64(io.ReadBytes)
}

func load(tb testing.TB) string {
	text, err := os.ReadFile("/proc/loadavg")
	require.NoError(tb, err)
	return strings.Fields(string(text))[0]
}

func progress(format string, args ...any) { fmt.Printf("  ... "+format+"\n", args...) }

func show(format string, args ...any) { fmt.Printf("  "+format+"\n", args...) }

// atMost shows a percentage beside its target, and fails if it is missed.
func atMost(b *testing.B, what string, share, target float64) {
	show("%-72s %6.2f%%  (target: at most %v%%)", what, 100*share, 100*target)
	if !(share <= target) {
		b.Errorf("%s: missed the target", what)
	}
}
