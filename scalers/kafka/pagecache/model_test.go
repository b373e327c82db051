package pagecache

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// threeTopics writes 10 MiB a second into a cache of 6,000, so the horizon is 600 s.
func threeTopics() (s *simulation, large, middle, small *simLog) {
	large, middle, small = newLog("large", 96, 64<<10, 0), newLog("middle", 3072, 1<<10, 0), newLog("small", 8, 128<<10, 0)
	return simulate(6000*mib, large, middle, small), large, middle, small
}

func assertClose(t *testing.T, s *simulation, share float64) {
	t.Helper()
	for _, l := range s.logs {
		if !l.hidden {
			assert.LessOrEqual(t, s.miss(l), share, "%s after %v", l.Topic, s.now.Sub(began))
		}
	}
}

func TestFirstSampleNeedsNoHistory(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.commits[cursorKey{"late", large.Partition}] = 96 * 500
	s.write(3000)
	s.survey()
	assertClose(t, s, 0.01)
	assert.LessOrEqual(t, s.lookups, mostCuts)

	got := s.assess("late", large)
	records, bytes := large.onDisk(96 * 500)
	assert.Equal(t, FromModel, got.Origin)
	assert.InEpsilon(t, records, got.DiskLag, 0.01)
	assert.InEpsilon(t, bytes, got.DiskBytes, 0.01)
	assert.Equal(t, 96.0*2500, got.TailLag+got.DiskLag)
	assert.Equal(t, scalers.Known(time.Duration(0)), got.TimeToEviction)
}

func TestFirstSampleOfTopicsWrittenInTurn(t *testing.T) {
	s, large, middle, small := threeTopics()
	large.records, small.records = 0, 0
	s.write(1500)
	large.records, middle.records = 960, 0
	s.write(60)
	large.records, small.records = 0, 8
	s.write(900)
	small.records = 0
	s.write(20_000)
	s.survey()
	assertClose(t, s, 0.03)
}

func TestLongRunStaysRightAndSmall(t *testing.T) {
	s, _, _, _ := threeTopics()
	random := rand.New(rand.NewPCG(1, 2))
	s.survey()
	for range 40 {
		for _, l := range s.logs {
			l.records = 1 + random.Int64N(8*mib/l.recordBytes)
		}
		s.watch(100, nil)
		assertClose(t, s, 0.03)
	}
	ledger := s.model.ledgers[0]
	assert.LessOrEqual(t, len(ledger.epochs), 96)
	for _, r := range ledger.replicas {
		assert.LessOrEqual(t, len(r.writes), 96)
	}
	assert.Zero(t, s.lookups, "a log watched from its start needs no timestamps")
}

func TestFollowersCountAndLeadersChange(t *testing.T) {
	orders, busy := newLog("orders", 1024, 1<<10, 0, 1), newLog("busy", 144, 64<<10, 2, 0)
	s := simulate(1000*mib, orders, busy)
	s.write(500)
	s.survey()
	assert.InDelta(t, 400*1024, s.assess("g", orders).DiskLag, 5*1024, "broker 0 also copies busy")

	orders.brokers = []int32{1, 0}
	assert.Zero(t, s.assess("g", orders).DiskLag, "broker 1 has all of it cached")
	s.watch(800, nil)
	assertClose(t, s, 0.01)
}

func TestAnotherGroupsCatchUp(t *testing.T) {
	s, large, middle, _ := threeTopics()
	s.write(2000)
	s.read("replay", large, 0)
	s.survey()
	s.watch(300, func() { s.read("replay", large, 5*160) })
	assertClose(t, s, 0.03)

	records, _ := large.onDisk(0)
	assert.InEpsilon(t, records, s.assess("behind the replay", large).DiskLag, 0.03)
	catchUps := s.assess("other", middle).CatchUps
	require.Len(t, catchUps, 1)
	assert.InEpsilon(t, 10*mib, catchUps[0].Others, 0.05)
	assert.Equal(t, 1, catchUps[0].OtherGroups)
	assert.InEpsilon(t, 1024, catchUps[0].BytesPerRecord, 0.01)
	assert.InEpsilon(t, 10*mib, s.assess("replay", large).CatchUps[0].Own, 0.05)

	s.watch(700, nil)
	assertClose(t, s, 0.01)
	assert.Zero(t, s.assess("other", middle).CatchUps[0].Others)
}

func TestOffsetResetIsNotARead(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.write(2000)
	s.read("skipper", large, 0)
	s.watch(60, nil)
	s.commits[cursorKey{"skipper", large.Partition}] = large.End
	s.watch(10, nil)
	assertClose(t, s, 0.01)
}

func TestRetention(t *testing.T) {
	for name, keep := range map[string]time.Duration{"behind the horizon": 1200 * time.Second, "within the cache": 200 * time.Second} {
		t.Run(name, func(t *testing.T) {
			s, large, _, _ := threeTopics()
			s.write(1500)
			for range 20 {
				s.watch(100, nil)
				assertClose(t, s, 0.02)
				s.drop(large, func(b *simBatch) bool { return s.now.Sub(b.at) > keep })
				large.Start = large.batches[0].from
			}
		})
	}
}

func TestCompaction(t *testing.T) {
	s, large, middle, small := threeTopics()
	compact := func() {
		s.drop(large, func(b *simBatch) bool { return s.now.Sub(b.at) > 900*time.Second && b.at.Unix()%50 != 0 })
	}
	s.write(8000)
	compact()
	s.survey()
	for range 10 {
		s.watch(50, nil)
		for _, l := range []*simLog{large, middle, small} {
			assert.LessOrEqual(t, s.miss(l), 0.03, l.Topic)
		}
		compact()
	}
}

func TestCompressionChanges(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.write(1000)
	s.survey()
	large.recordBytes /= 8
	for range 10 {
		s.watch(150, nil)
		assertClose(t, s, 0.02)
	}
}

func TestTopicsThatWeMayNotDescribe(t *testing.T) {
	s, large, _, _ := threeTopics()
	large.hidden = true
	s.write(2000)
	s.survey()
	assertClose(t, s, 0.02)
	large.records *= 3
	s.watch(400, func() { s.drop(large, func(b *simBatch) bool { return b.at.Unix() < s.now.Unix()/100*100-1500 }) })
	assertClose(t, s, 0.02)
	assert.Equal(t, Unknown, s.assess("g", large).Origin)

	large.hidden = false
	s.watch(400, nil)
	assertClose(t, s, 0.05)
}

func TestBrokerAway(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.write(1000)
	s.survey()
	s.write(60)
	s.model.Miss(0)
	assertClose(t, s, 0.01)
	s.write(60)
	assert.Equal(t, Unknown, s.assess("g", large).Origin)

	lookups := s.lookups
	s.survey()
	assertClose(t, s, 0.01)
	assert.Equal(t, lookups, s.lookups, "a short break keeps the ledger")

	large.records = 10
	s.write(400)
	s.survey()
	assertClose(t, s, 0.02)
	assert.Greater(t, s.lookups, lookups)
}

func TestTopicMadeAgain(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.write(1000)
	s.survey()
	s.drop(large, func(*simBatch) bool { return true })
	large.Bounds = Bounds{}
	s.watch(100, nil)
	assert.Zero(t, s.assess("g", large).DiskLag)
	s.watch(900, nil)
	assertClose(t, s, 0.01)
}

func TestTimeToEviction(t *testing.T) {
	for name, c := range map[string]struct {
		// The group is 400 s behind, and reads this many of 96 records a second.
		reads   int64
		seconds float64
	}{
		"stopped":    {0, 140},
		"half speed": {48, 340},
		"keeping up": {96, 0},
		"gaining":    {150, 0},
	} {
		for _, agent := range []bool{false, true} {
			s, large, _, _ := threeTopics()
			s.agent = agent
			s.write(1000)
			s.commits[cursorKey{"g", large.Partition}] = 96 * 600
			s.survey()
			s.watch(60, func() { s.read("g", large, 5*c.reads) })
			got := s.assess("g", large)
			assert.Equal(t, c.seconds > 0, got.TimeToEviction.Known, name)
			assert.InDelta(t, c.seconds, got.TimeToEviction.Value.Seconds(), 10, name)
			assert.Zero(t, got.DiskLag, name)
		}
	}
}

func TestKeepUpRate(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.write(1000)
	s.survey()
	for behind, want := range map[int64]float64{0: 0, 350: 0, 420: 48, 480: 96, 598: 190, 900: 192} {
		got := s.model.Assess(s.now, "g", []Position{large.position(large.End - 96*behind)}, margin)
		assert.InDelta(t, want, got.KeepUpRate, 5, "%d s behind", behind)
	}
	got := s.model.Assess(s.now, "g", []Position{large.position(large.End - 96)}, time.Hour)
	assert.Less(t, got.KeepUpRate, 1.0, "a margin longer than the cache must not drive a group that keeps up")
}

func TestOneRecordOnAQuietTopic(t *testing.T) {
	s, _, _, small := threeTopics()
	small.records = 0
	s.write(1000)
	s.survey()
	small.records = 1
	s.write(1)
	small.records = 0
	s.watch(500, nil)
	got := s.assess("g", small)
	assert.InDelta(t, 6000.0/9-500, got.TimeToEviction.Value.Seconds(), 15)
	assert.Positive(t, got.KeepUpRate)
	s.watch(180, nil)
	assert.Equal(t, 1.0, s.assess("g", small).DiskLag)
}

func TestKernelOverridesTheModel(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.agent, s.model = true, New(began, mib)
	s.write(300)
	for _, b := range large.batches[100:110] {
		s.evict(0, b)
	}
	s.survey()
	got := s.assess("g", large)
	assert.Equal(t, FromAgent, got.Origin)
	assert.Equal(t, 960.0, got.DiskLag)
	assert.Equal(t, 60.0*mib, got.DiskBytes)

	s.model.Miss(0)
	got = s.assess("g", large)
	assert.Equal(t, FromModel, got.Origin)
	assert.InEpsilon(t, 96*300, got.DiskLag, 0.01)
}

func TestKernelLearnsAContainersLimit(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.agent, s.free, s.model = true, 100_000*mib, New(began, 0)
	s.write(1000)
	s.commits[cursorKey{"g", large.Partition}] = 96 * 500
	s.watch(20, nil)
	assert.InDelta(t, 80, s.assess("g", large).TimeToEviction.Value.Seconds(), 10)

	s.model.Miss(0)
	assert.Equal(t, Unknown, s.assess("g", large).Origin)
}

func TestKernelLeavesOutPagesThatLinger(t *testing.T) {
	s, large, middle, _ := threeTopics()
	s.agent, s.model = true, New(began, 0)
	s.survey()
	large.lingers = true
	s.watch(500, nil) // takes half of the cache, which leaves others 300 s
	large.lingers = false
	s.watch(500, nil)
	s.commits[cursorKey{"g", middle.Partition}] = middle.End - 3072*200
	s.watch(20, nil)
	got := s.assess("g", middle)
	assert.InEpsilon(t, 3000*mib, got.Capacity, 0.03)
	assert.InDelta(t, 80, got.TimeToEviction.Value.Seconds(), 10)

	g := newGroup(t, "g", middle, 500, policy.Settings{}, scalers.Metric{Name: "lag", Target: 1e9}, defaults)
	s.commits[cursorKey{"g", middle.Partition}] = middle.End
	s.watch(2000, func() { g.step(s) })
	assert.Zero(t, sum(g.fromDisk))
}

func TestOneStrayColdPageIsNotTheEdge(t *testing.T) {
	for _, full := range []bool{true, false} {
		for back, topic := range map[int]string{10: "small", 100: "large", 150: "middle"} {
			s, _, _, _ := threeTopics()
			log := s.logs[slices.IndexFunc(s.logs, func(l *simLog) bool { return l.Topic == topic })]
			s.agent, s.model = true, New(began, 0)
			s.survey()
			if s.watch(250, nil); full {
				s.watch(750, nil)
			}
			s.commits[cursorKey{"g", log.Partition}] = log.End - 200*log.records
			before := s.assess("g", log)
			s.evict(0, log.batches[len(log.batches)-back])
			s.watch(5, nil)

			got := s.assess("g", log)
			assert.InDelta(t, before.Capacity, got.Capacity, 0.03*6000*mib, topic)
			assert.Equal(t, []float64{float64(log.records), float64(log.records), 0}, []float64{got.DiskLag, got.StrayLag, got.KeepUpRate}, topic)
			assert.Greater(t, got.TimeToEviction.Value, 2*margin, topic)
		}
	}
}

func TestTheModelFollowsAReportedSize(t *testing.T) {
	s, large, _, _ := threeTopics()
	s.model, s.reported = New(began, 0), 6000*mib
	s.write(1000)
	s.watch(10, nil)
	assert.InEpsilon(t, 96*600, s.assess("g", large).TailLag, 0.02)
	s.reported /= 2
	s.watch(10, nil)
	assert.InEpsilon(t, 96*300, s.assess("g", large).TailLag, 0.02)
	s.reported *= 2
	s.watch(100, nil)
	assert.InEpsilon(t, 96*400, s.assess("g", large).TailLag, 0.03, "a cache that grows brings nothing back")

	s.model.Miss(0)
	assert.Equal(t, Unknown, s.assess("g", large).Origin)
}

func TestColdTailStopsAtTheScan(t *testing.T) {
	p := Partition{Topic: "quiet"}
	report := func(at time.Duration) Report {
		kernel := &Kernel{Logs: map[Partition]Residency{p: {ColdFrom: new(int64(0))}}}
		return Report{At: began.Add(at), Sizes: map[Partition]int64{p: 900}, Kernel: kernel}
	}
	m := New(began, 0)
	m.Adopt(m.Seed([]Report{report(0)}, map[Partition]Bounds{p: {End: 9}}, func(time.Time, []Partition) map[Partition]int64 {
		return map[Partition]int64{p: 9}
	}))
	m.Observe(report(time.Second), map[Partition]Bounds{p: {End: 12}})
	got := m.Assess(began.Add(time.Second), "g", []Position{{Partition: p, Next: 2, End: 12, Lag: 10}}, margin)
	assert.Equal(t, []float64{7, 3}, []float64{got.DiskLag, got.TailLag})
}
