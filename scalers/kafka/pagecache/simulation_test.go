package pagecache

import (
	"math"
	"sort"
	"time"
)

const (
	mib    = 1 << 20
	margin = 2 * time.Minute
)

var began = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A simLog is a partition, one batch for each second in which it was written.
type simLog struct {
	Partition
	// records are written each second, of recordBytes each.
	records, recordBytes int64
	// brokers hold its replicas, the leader first.
	brokers []int32
	// hidden logs show their size but not their offsets.
	hidden bool
	// lingers keeps new batches cached for good, as if they had been read twice.
	lingers bool
	batches []*simBatch
	Bounds
}

type simBatch struct {
	from, to, bytes int64
	at              time.Time
	cachedOn        [3]bool
	lingers         bool
}

// A simulation is brokers with true first-in, first-out caches, and a model of them.
type simulation struct {
	now      time.Time
	capacity int64
	logs     []*simLog
	queues   map[int32][]*simBatch
	used     map[int32]int64
	// reported is the CacheBytes of its reports.
	reported float64
	// agent makes reports carry the kernel's account, with free more bytes unused.
	agent bool
	free  int64

	model   *Model
	commits map[cursorKey]int64
	lookups int
}

func simulate(capacity int64, logs ...*simLog) *simulation {
	return &simulation{
		now: began, capacity: capacity, logs: logs, queues: map[int32][]*simBatch{}, used: map[int32]int64{},
		model: New(began, float64(capacity)), commits: map[cursorKey]int64{},
	}
}

func newLog(topic string, records, recordBytes int64, brokers ...int32) *simLog {
	return &simLog{Partition: Partition{Topic: topic}, records: records, recordBytes: recordBytes, brokers: brokers}
}

func (s *simulation) enter(broker int32, b *simBatch) {
	b.cachedOn[broker] = true
	if s.used[broker] += b.bytes; !b.lingers {
		s.queues[broker] = append(s.queues[broker], b)
	}
	for s.used[broker] > s.capacity {
		s.evict(broker, s.queues[broker][0])
		s.queues[broker] = s.queues[broker][1:]
	}
}

func (s *simulation) evict(broker int32, b *simBatch) {
	if b.cachedOn[broker] {
		b.cachedOn[broker], s.used[broker] = false, s.used[broker]-b.bytes
	}
}

// write passes seconds with nobody watching.
func (s *simulation) write(seconds int) {
	for range seconds {
		s.now = s.now.Add(time.Second)
		for _, l := range s.logs {
			if l.records == 0 {
				continue
			}
			b := &simBatch{from: l.End, to: l.End + l.records, bytes: l.records * l.recordBytes, at: s.now, lingers: l.lingers}
			l.batches, l.End = append(l.batches, b), b.to
			for _, broker := range l.brokers {
				s.enter(broker, b)
			}
		}
	}
}

// watch passes seconds with a survey after every fifth, and calls each before it.
func (s *simulation) watch(seconds int, each func()) {
	for range seconds / 5 {
		s.write(5)
		if each != nil {
			each()
		}
		s.survey()
	}
}

// read moves a group on by some records, and returns the bytes that the leader
// took from disk for it.
func (s *simulation) read(group string, l *simLog, records int64) (fromDisk int64) {
	key := cursorKey{group, l.Partition}
	from := s.commits[key]
	to := min(from+records, l.End)
	for _, b := range l.batches {
		if b.to > from && b.from < to && !b.cachedOn[l.brokers[0]] {
			s.enter(l.brokers[0], b)
			fromDisk += b.bytes
		}
	}
	s.commits[key] = to
	return fromDisk
}

// drop deletes the batches that the function picks, as retention or compaction would.
func (s *simulation) drop(l *simLog, doomed func(*simBatch) bool) {
	kept := l.batches[:0]
	for _, b := range l.batches {
		if !doomed(b) {
			kept = append(kept, b)
			continue
		}
		for _, broker := range l.brokers {
			s.evict(broker, b)
		}
	}
	l.batches = kept
}

func (s *simulation) reports() map[int32]Report {
	reports := map[int32]Report{}
	for _, l := range s.logs {
		for _, broker := range l.brokers {
			report, ok := reports[broker]
			if !ok {
				report = Report{Broker: broker, At: s.now, Sizes: map[Partition]int64{}}
				if s.agent {
					report.Kernel = &Kernel{Free: s.capacity - s.used[broker] + s.free, Logs: map[Partition]Residency{}}
				}
				reports[broker] = report
			}
			var size int64
			var residency Residency
			for _, b := range l.batches {
				if size += b.bytes; b.cachedOn[broker] {
					residency.Cached += b.bytes
				} else if s.agent {
					residency.Cold = append(residency.Cold, Range{From: b.from, To: b.to, Records: float64(b.to - b.from), Bytes: float64(b.bytes)})
				}
			}
			if report.Sizes[l.Partition] = size; s.agent {
				report.Kernel.Logs[l.Partition] = residency
			}
		}
	}
	return reports
}

// survey does what the Kafka scaler does with the model.
func (s *simulation) survey() {
	reports, moving := s.reports(), map[Partition]bool{}
	for i, report := range reports {
		report.CacheBytes = s.reported
		reports[i] = report
		s.model.Moving(report, moving)
	}
	bounds := map[Partition]Bounds{}
	for _, l := range s.logs {
		if moving[l.Partition] && !l.hidden {
			bounds[l.Partition] = l.Bounds
		}
		for key, offset := range s.commits {
			if key.Partition == l.Partition {
				s.model.Commit(s.now, key.group, l.Partition, l.brokers[0], offset)
			}
		}
	}
	var fresh []Report
	for _, report := range reports {
		if s.model.Follows(report) {
			s.model.Observe(report, bounds)
		} else {
			fresh = append(fresh, report)
		}
	}
	s.model.Adopt(s.model.Seed(fresh, bounds, s.lookUp))
	s.model.Tally(s.now)
}

func (s *simulation) lookUp(at time.Time, _ []Partition) map[Partition]int64 {
	s.lookups++
	found := map[Partition]int64{}
	for _, l := range s.logs {
		found[l.Partition] = math.MaxInt64
		if i := sort.Search(len(l.batches), func(i int) bool { return l.batches[i].at.After(at) }); i < len(l.batches) {
			found[l.Partition] = l.batches[i].from
		}
	}
	return found
}

func (l *simLog) position(next int64) Position {
	return Position{Partition: l.Partition, Leader: l.brokers[0], Next: next, End: l.End, Lag: float64(l.End - next)}
}

func (s *simulation) assess(group string, l *simLog) Assessment {
	return s.model.Assess(s.now, group, []Position{l.position(s.commits[cursorKey{group, l.Partition}])}, margin)
}

// onDisk returns the true records and bytes on the leader's disk from an offset on.
func (l *simLog) onDisk(from int64) (records, bytes float64) {
	for _, b := range l.batches {
		if !b.cachedOn[l.brokers[0]] {
			part := Range{From: b.from, To: b.to, Records: float64(b.to - b.from), Bytes: float64(b.bytes)}.within(from, l.End)
			records, bytes = records+part.Records, bytes+part.Bytes
		}
	}
	return records, bytes
}

// miss returns the model's error, as a share of lag, for a group whose lag is a
// quarter more than the log has in the cache.
func (s *simulation) miss(l *simLog) float64 {
	cached := 0.0
	for _, b := range l.batches {
		if b.cachedOn[l.brokers[0]] {
			cached += float64(b.to - b.from)
		}
	}
	next := max(l.End-int64(1.25*cached)-1, l.Start)
	got := s.model.Assess(s.now, "probe at "+s.now.String(), []Position{l.position(next)}, margin)
	want, _ := l.onDisk(next)
	return math.Abs(got.DiskLag-want) / float64(l.End-next)
}
