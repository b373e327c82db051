package tiers

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const sampleGap = 4.5

// A topic is a group's logs, with every record's timestamp.
type topic struct {
	stamps  [][]float64
	next    []int
	ends    []int64
	kept    Limits
	now     float64
	history History
	lookups int
}

func newTopic(partitions int, kept Limits) *topic {
	return &topic{stamps: make([][]float64, partitions), next: make([]int, partitions), ends: slices.Repeat([]int64{-1}, partitions), kept: kept, now: 2e9}
}

func timeOf(seconds float64) time.Time { return time.UnixMilli(int64(seconds * 1000)) }

// sample is a read, with all the lookups that it asks for. Each record takes 100 bytes.
func (p *topic) sample(t *testing.T) Standing {
	logs := make([]Log, len(p.stamps))
	for i, stamps := range p.stamps {
		logs[i] = Log{
			Partition: Partition{Partition: int32(i)}, Next: int64(p.next[i]), End: int64(len(stamps)),
			Lag: float64(len(stamps) - p.next[i]), LastEnd: p.ends[i], Kept: p.kept,
		}
		p.ends[i] = logs[i].End
	}
	now := timeOf(p.now)
	p.history.Observe(logs, timeOf(p.now-sampleGap), now)
	for pass := 0; ; pass++ {
		lookups := p.history.Lookups(logs, now)
		if lookups == nil {
			break
		}
		require.Less(t, pass, 24)
		for _, l := range lookups {
			stamps, stamp := p.stamps[l.Index], 0.0
			offset, _ := slices.BinarySearch(stamps, unix(l.At))
			if p.lookups++; offset == len(stamps) {
				offset = -1
			} else {
				stamp = stamps[offset]
			}
			require.True(t, p.history.Learn(l.Log, l.At, int64(offset), timeOf(stamp), now))
		}
	}
	for i := range logs {
		p.history.Weigh(&logs[i], 100*logs[i].End, 0)
	}
	return p.history.Assess(logs, now)
}

// pass lets some seconds go by, in which records arrive that were stamped so much earlier.
func (p *topic) pass(seconds, backdated float64, count func() int) {
	for i := range p.stamps {
		for n, k := count(), 1; k <= n; k++ {
			p.stamps[i] = append(p.stamps[i], math.Floor(1000*(p.now+seconds*float64(k)/float64(n+1)-backdated))/1000)
		}
	}
	p.now += seconds
}

func (p *topic) age() (age float64) {
	for i, next := range p.next {
		if next < len(p.stamps[i]) {
			age = max(age, p.now-p.stamps[i][next])
		}
	}
	return age
}

func (p *topic) read(each int) {
	for i := range p.next {
		p.next[i] = min(p.next[i]+each, len(p.stamps[i]))
	}
}

func TestLagInSeconds(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		chance, size := []float64{1, 0.05, 0.02}[seed%3], []int{20, 400, 1}[seed%3] // steady, bursty, sparse
		arrivals := func() int {
			if random.Float64() < chance {
				return 1 + random.IntN(size)
			}
			return 0
		}
		p, backdated := newTopic(3, Limits{}), []float64{0, 0, 40, 1e6}[seed%4]
		for range random.IntN(3000) { // before the first sample
			p.pass(sampleGap, backdated, arrivals)
		}
		for step := range 600 {
			if got, want := p.sample(t).Age, p.age(); backdated == 0 || p.history.backdated {
				require.True(t, got.Known, "seed %d, step %d", seed, step)
				require.InDelta(t, want, got.Value.Seconds(), max(0.051*want, 2.6), "seed %d, step %d", seed, step)
			}
			p.pass(sampleGap, backdated, arrivals)
			p.read(random.IntN(1 + step/100%3*size*2))
		}
		assert.True(t, backdated > 0 || !p.history.backdated, "seed %d", seed)
	}
}

func TestLagThatWasSeenToArriveCostsALookupAMinute(t *testing.T) {
	for _, each := range []int{0, 5, 10} {
		p := newTopic(6, Limits{Seconds: 7 * 24 * 3600})
		const samples = 2000
		for range samples {
			p.sample(t)
			p.read(each)
			p.pass(sampleGap, 0, func() int { return 10 })
		}
		assert.LessOrEqual(t, float64(p.lookups), 1+samples*sampleGap/60)
		assert.Less(t, len(p.history.tracks[Partition{}].timeline), 150)
	}
}

func TestAGapBeforeTheFirstRecordEndsTheSearch(t *testing.T) {
	var h History
	logs, now := []Log{{Next: 0, End: 10, Lag: 10, LastEnd: -1}}, timeOf(2e9)
	h.Observe(logs, now, now)
	for pass := 0; h.Lookups(logs, now) != nil; pass++ {
		require.Less(t, pass, 24)
		l, offset := h.Lookups(logs, now)[0], int64(-1)
		if l.At.Before(now.Add(-time.Hour)) {
			offset = 7
		}
		h.Learn(l.Log, l.At, offset, now.Add(-time.Hour), now)
	}
	assert.Equal(t, scalers.Known(time.Hour), h.Assess(logs, now).Age)
}

// scale runs a group under a threshold too high to notice. Each replica finishes 10 records a second, and starts in
// 15 s. It returns the least seconds that were left, the mean replicas, and the first decision that was too slow.
func (p *topic) scale(t *testing.T, samples, most int, arrivals func(step int) int) (left, mean float64, tooSlow string) {
	decider, err := policy.New(policy.Settings{}, scalers.Trigger{Metrics: []scalers.Metric{{Name: "lag", Target: 1e9, Activation: 1e9}}})
	require.NoError(t, err)
	left, wishes := math.Inf(1), make([]int, 20)
	for step := range samples {
		desired, ready := min(slices.Max(wishes[len(wishes)-16:]), most), min(slices.Max(wishes[len(wishes)-20:len(wishes)-3]), most)
		ready = min(ready, desired)
		p.pass(sampleGap, 0, func() int { return arrivals(step) })
		s := scalers.Sample{Assignor: scalers.Balanced, Consumers: scalers.Known(ready), MaxConsumers: scalers.Known(len(p.next))}
		for i, stamps := range p.stamps {
			part := scalers.Partition{Name: string(rune('a' + i)), Arrived: float64(len(stamps))}
			if ready > 0 {
				owned := (len(p.next) + ready - 1 - i%ready) / ready
				p.next[i], part.Owner = min(p.next[i]+45/owned, len(stamps)), string(rune('a'+i%ready))
			}
			part.Finished, part.Backlog = float64(p.next[i]), float64(len(stamps)-p.next[i])
			s.Partitions, s.Waiting = append(s.Partitions, part), s.Waiting+part.Backlog
			s.Arrived, s.Finished = scalers.Known(s.Arrived.Value+part.Arrived), scalers.Known(s.Finished.Value+part.Finished)
		}
		standing := p.sample(t)
		if standing.Remote.Apply(&s); standing.Remote.Left.Known {
			left = min(left, standing.Remote.Left.Value.Seconds())
		}
		d := decider.Observe(estimate.Observation{
			At: timeOf(p.now), Sample: s, Replicas: scalers.Known(estimate.Replicas{Desired: desired, Ready: ready, Most: most}),
		})
		if wishes, mean = append(wishes, d.Replicas), mean+float64(desired)/float64(samples); d.TooSlow && tooSlow == "" {
			tooSlow = strings.Join(d.Reasons(), " ")
		}
	}
	return left, mean, tooSlow
}

func TestAGroupStaysAheadOfDeletion(t *testing.T) {
	steady := func(each int) func(int) int { return func(int) int { return each } }
	for name, c := range map[string]struct {
		partitions int
		kept       Limits
		arrivals   func(int) int
		// need is the replicas that keep up.
		need float64
	}{
		"by time":                    {12, Limits{Seconds: 600}, steady(10), 3},
		"by size":                    {12, Limits{Bytes: 100 * 1500}, steady(10), 3},
		"one replica for each":       {12, Limits{Seconds: 600}, steady(27), 12},
		"a burst, and then no more":  {6, Limits{Seconds: 1200}, func(step int) int { return 3000 * max(1-step, 0) }, 1},
		"a step in load, under both": {12, Limits{Seconds: 900, Bytes: 100 * 3000}, func(step int) int { return 5 + step/400%2*15 }, 5},
	} {
		left, mean, tooSlow := newTopic(c.partitions, c.kept).scale(t, 1200, 100, c.arrivals)
		assert.Greater(t, left, 60.0, name)
		assert.LessOrEqual(t, mean, 1.4*c.need, name)
		assert.Empty(t, tooSlow, name)
	}
}

func TestAGroupThatKeepsUpIsLeftAlone(t *testing.T) {
	p := newTopic(3, Limits{Seconds: 120, Bytes: 100 * 300})
	for range 100 {
		p.read(10)
		p.pass(sampleGap, 0, func() int { return 10 })
		var s scalers.Sample
		p.sample(t).Remote.Apply(&s)
		require.Empty(t, s.Floors)
	}
}

func TestSaysWhenNoCountCanFinishInTime(t *testing.T) {
	calls := 0
	_, _, tooSlow := newTopic(4, Limits{Seconds: 600}).scale(t, 500, 100, func(int) int { calls++; return 1 + calls%4/3*90 })
	assert.Contains(t, tooSlow, "one consumer would have to finish", "one partition gets twice what a consumer can do")
	_, _, tooSlow = newTopic(12, Limits{Seconds: 600}).scale(t, 200, 2, func(int) int { return 15 })
	assert.Contains(t, tooSlow, "the 2 replicas allowed can do")
}

func TestRemoteReadsWeighMoreAndShareABudget(t *testing.T) {
	var h History
	logs, now := []Log{{Next: 100, LocalStart: 400, End: 1000, Lag: 900, LastEnd: -1}, {Partition: Partition{Partition: 1}, Next: 5, End: 9, Lag: 4, LastEnd: -1}}, timeOf(2e9)
	h.Observe(logs, now, now)
	h.Weigh(&logs[0], 600<<10, 400)
	var readers RemoteReaders
	allowed := func(group string, at time.Time) float64 {
		standing := h.Assess(logs, now)
		assert.Equal(t, scalers.Known(time.Duration(0)), standing.Offload)
		remote, s := standing.Remote, scalers.Sample{}
		remote.Weight, remote.BytesPerSecond = 3, 1<<20
		readers.Share(group, remote.CatchUps, at)
		remote.Apply(&s)
		assert.Equal(t, 600.0, s.ExtraWork)
		return s.Caps[0].Rate
	}
	assert.Equal(t, []float64{1024, 512, 512, 1024}, []float64{allowed("a", now), allowed("b", now), allowed("a", now), allowed("a", now.Add(time.Minute))})
}
