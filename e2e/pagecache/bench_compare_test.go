package pagecache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
)

// Gauges may describe everything and read nothing. Otherwise the scaler would fetch
// at each new probe to look for transaction markers, and so cache what was cold.
const gaugeUser, gaugePassword = "gauge", "s3cret"

// A gauge is one client of the Kafka scaler, with some page-cache keys.
type gauge struct {
	scalers.Client
	rig  *rig
	keys []string
}

func newGauge(tb testing.TB, r *rig, keys ...string) *gauge {
	g := &gauge{rig: r, keys: keys}
	parsed, err := g.parse("idle", r.replay.name)
	require.NoError(tb, err)
	g.Client, err = parsed.Connection.Connect(tb.Context(), slog.New(slog.DiscardHandler))
	require.NoError(tb, err)
	return g
}

// newRunningGauge returns a gauge that is read as often as the server would read it.
func newRunningGauge(r *rig, keys ...string) *gauge {
	g := newGauge(r.root, r, keys...)
	stop := every(r.root, 4500*time.Millisecond, func(ctx context.Context) error {
		_, err := g.sample(ctx, "idle", r.replay.name)
		return err
	})
	r.root.Cleanup(func() { stop(); require.NoError(r.root, g.Close()) })
	return g
}

func (g *gauge) parse(group, topic string) (scalers.Parsed, error) {
	metadata := map[string]string{
		"bootstrapServers": g.rig.Bootstrap(harness.SASLPlaintext), "sasl": "plaintext", "username": gaugeUser, "password": gaugePassword,
		"consumerGroup": group, "topic": topic,
	}
	for pair := range slices.Chunk(g.keys, 2) {
		metadata[pair[0]] = pair[1]
	}
	return kafka.Scalers()[0].Parse(scalers.Input{Metadata: metadata})
}

func (g *gauge) sample(ctx context.Context, group, topic string) (scalers.Sample, error) {
	parsed, err := g.parse(group, topic)
	if err != nil {
		return scalers.Sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return g.Read(ctx, parsed.Source)
}

// A probe is a group whose lag is a quarter more than its topic has in the cache.
// That lag is near the least that has a disk part, so errors weigh heavily in it.
type probe struct {
	*topic
	group  string
	offset int64
	// onDisk is the kernel's count when the probe was placed.
	onDisk float64
}

func (r *rig) probes(b *testing.B) []probe {
	var probes []probe
	group := fmt.Sprint("probe-", time.Now().UnixMilli())
	for _, s := range r.streams {
		all := s.residencyFrom(b, 0)
		if all.cached > r.cacheBytes/100 {
			offset := max(all.cold-all.cached/4, 0) / s.batchBytes / int64(s.partitions)
			s.commit(b, r.Kafka, group, offset)
			probes = append(probes, probe{topic: s.topic, group: group, offset: offset})
		}
	}
	require.NotEmpty(b, probes)
	for i, p := range probes {
		probes[i].onDisk = p.coldRecords(b, p.offset)
	}
	return probes
}

// split returns a probe's lag and disk lag, once the gauge has its first survey.
func (g *gauge) split(b *testing.B, p probe) (lag, onDisk float64) {
	harness.Eventually(b, "the split of "+p.name, func() error {
		sample, err := g.sample(b.Context(), p.group, p.name)
		if err != nil {
			return err
		} else if kafkatest.Split(sample).Degraded != "" {
			return errors.New(kafkatest.Split(sample).Degraded)
		}
		lag, onDisk = sample.Waiting, kafkatest.Split(sample).DiskLag
		return nil
	})
	return lag, onDisk
}

type splitter func(*testing.B, probe) (lag, onDisk float64)

// A miss is how far disk lag is from the kernel's, as a share of lag: in the worst
// topic, and over all of them with no error cancelling another.
type miss struct {
	worst, overall float64
}

func compare(b *testing.B, probes []probe, split splitter) (m miss) {
	var wrong, all float64
	for _, p := range probes {
		lag, onDisk := split(b, p)
		off := math.Abs(onDisk - p.onDisk)
		m.worst, wrong, all = max(m.worst, off/lag), wrong+off, all+lag
	}
	m.overall = wrong / all
	return m
}

// atRest runs f with the size of the cache, and again if that changed under it.
func (r *rig) atRest(b *testing.B, within float64, f func(probes []probe, cached int64)) {
	for range 12 {
		cached := r.residency(b).cached
		probes := r.probes(b)
		f(probes, cached)
		if math.Abs(float64(r.residency(b).cached-cached)) <= within*float64(cached) {
			return
		}
	}
	b.Error("the cache's size would not hold still for a comparison")
}

// A ladder is running models with a range of pageCacheBytes. Other programs take
// and free memory during a run, so the right value is known only afterwards.
type ladder []rung

type rung struct {
	*gauge
	size float64
}

func newLadder(r *rig) (l ladder) {
	for size := float64(r.cacheBytes) / 8; size < 5*float64(r.cacheBytes); size *= 1.25 {
		l = append(l, rung{newRunningGauge(r, "pageCacheBytes", strconv.Itoa(int(size))), size})
	}
	return l
}

// at interpolates between the two models nearest to a size.
func (l ladder) at(size int64) splitter {
	above := 1
	for above < len(l)-1 && l[above].size < float64(size) {
		above++
	}
	low, high := l[above-1], l[above]
	share := (float64(size) - low.size) / (high.size - low.size)
	return func(b *testing.B, p probe) (float64, float64) {
		_, onLow := low.split(b, p)
		lag, onHigh := high.split(b, p)
		return lag, onLow + share*(onHigh-onLow)
	}
}

// comparisons are the model's errors at several moments.
type comparisons struct {
	// first is a new client's, and running a long-running one's, both given the
	// cache's size at that moment. fixed is given its size when it first turned over, and queried asks Prometheus.
	first, running, fixed, queried []miss
	cached                         []int64
}

func (c *comparisons) addRunning(b *testing.B, r *rig) {
	var running, fixed, queried miss
	var size int64
	r.atRest(b, 0.02, func(probes []probe, cached int64) {
		size, running, fixed = cached, compare(b, probes, r.ladder.at(cached)), compare(b, probes, r.ladder.at(r.cacheBytes))
		queried = compare(b, probes, r.queryGauge.split)
	})
	c.cached, c.running, c.fixed = append(c.cached, size), append(c.running, running), append(c.fixed, fixed)
	c.queried = append(c.queried, queried)
	progress("a running model is off by %.1f%%, and %.1f%% in the worst topic; with its size from Prometheus, %.1f%% (%.2f GiB cached)",
		100*running.overall, 100*running.worst, 100*queried.worst, float64(size)/gib)
}

func (c *comparisons) addFirst(b *testing.B, r *rig) {
	var probes []probe
	var size int64
	r.atRest(b, 0.02, func(placed []probe, cached int64) { probes, size = placed, cached })
	fresh := newGauge(b, r, "pageCacheBytes", strconv.FormatInt(size, 10))
	first := compare(b, probes, fresh.split)
	require.NoError(b, fresh.Close())
	c.first = append(c.first, first)
	progress("a new model is off by %.1f%%, and %.1f%% in the worst topic", 100*first.overall, 100*first.worst)
}

// summarise shows the median and the largest of some errors, and returns the largest.
func summarise(b *testing.B, what string, misses []miss) float64 {
	require.NotEmpty(b, misses, "the cache never filled")
	var worst, overall []float64
	for _, m := range misses {
		worst, overall = append(worst, m.worst), append(overall, m.overall)
	}
	slices.Sort(worst)
	slices.Sort(overall)
	n := len(misses)
	show("%-44s all topics: median %4.1f%%, most %4.1f%%; worst topic: median %4.1f%%, most %4.1f%% (%d moments)",
		what, 100*overall[n/2], 100*overall[n-1], 100*worst[n/2], 100*worst[n-1], n)
	return worst[n-1]
}

// summarise shows the errors, and returns the largest with the right size given.
func (c *comparisons) summarise(b *testing.B) float64 {
	worst := summarise(b, "running model, given the cache's size then", c.running)
	summarise(b, "running model, given its size measured once", c.fixed)
	if c.first != nil {
		worst = max(worst, summarise(b, "first sample, given the cache's size then", c.first))
	}
	show("%.2f to %.2f GiB of logs were cached", float64(slices.Min(c.cached))/gib, float64(slices.Max(c.cached))/gib)
	return worst
}

func (c *comparisons) report(b *testing.B, target float64) {
	atMost(b, "model against the kernel, worst topic and moment, as a share of lag", c.summarise(b), target)
}
