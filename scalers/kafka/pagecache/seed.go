package pagecache

import (
	"math"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

const (
	// The first lookups go back from youngestCut seconds in steps of cutFactor,
	// as far as oldestCut.
	youngestCut = 15
	cutFactor   = 4
	oldestCut   = 200 * 24 * 60 * 60
	// mostCuts bounds the lookups of one seeding.
	mostCuts = 28
)

// A Lookup returns each partition's first offset at or after a time, or any offset
// past its end if there is none. It leaves out those that failed.
type Lookup func(at time.Time, partitions []Partition) map[Partition]int64

// A Past is brokers' histories, rebuilt from the timestamps of their records.
type Past struct {
	ledgers map[int32]*ledger
}

// A cut is every partition's offset some seconds ago.
type cut struct {
	age     float64
	offsets []int64
}

// A seeding searches the past of several brokers with shared lookups.
type seeding struct {
	now        time.Time
	lookup     Lookup
	partitions []Partition
	index      map[Partition]int
	failed     []bool
	// cuts run from the logs' ends to their starts.
	cuts    []cut
	brokers []seededBroker
}

type seededBroker struct {
	*ledger
	report Report
	// weights has the bytes of one offset for each of its partitions' indexes.
	weights map[int]float64
	// visible is the bytes of those partitions, and all counts the rest too.
	visible, all float64
}

// Seed rebuilds the past of the brokers in reports, for Adopt.
// It changes nothing in the model, and may run beside other calls.
func (m *Model) Seed(reports []Report, bounds map[Partition]Bounds, lookup Lookup) Past {
	s := seeding{lookup: lookup, index: map[Partition]int{}, cuts: []cut{{}, {age: math.Inf(1)}}}
	for _, report := range reports {
		if report.At.After(s.now) {
			s.now = report.At
		}
		s.add(report, bounds, m.configured)
	}
	s.failed = make([]bool, len(s.partitions))
	s.reachBack()
	s.refine()

	past := Past{ledgers: map[int32]*ledger{}}
	for _, b := range s.brokers {
		s.fill(b, m.seconds(s.now), bounds)
		past.ledgers[b.report.Broker] = b.ledger
	}
	return past
}

func (s *seeding) add(report Report, bounds map[Partition]Bounds, configured float64) {
	b := seededBroker{report: report, weights: map[int]float64{}}
	b.ledger = &ledger{horizon: math.Inf(-1), replicas: make(map[Partition]*replica, len(report.Sizes))}
	b.measure(report, configured)
	for p, size := range report.Sizes {
		b.all += float64(size)
		offsets := bounds[p]
		if offsets.End <= offsets.Start {
			continue
		}
		if _, ok := s.index[p]; !ok {
			s.index[p], s.partitions = len(s.partitions), append(s.partitions, p)
			s.cuts[0].offsets = append(s.cuts[0].offsets, offsets.End)
			s.cuts[1].offsets = append(s.cuts[1].offsets, offsets.Start)
		}
		b.weights[s.index[p]] = float64(size) / float64(offsets.End-offsets.Start)
		b.visible += float64(size)
	}
	s.brokers = append(s.brokers, b)
}

// reachBack cuts ever further back, until it is behind every horizon. A lookup there costs the broker a disk read.
func (s *seeding) reachBack() {
	for age := float64(youngestCut); age <= oldestCut; age *= cutFactor {
		last := len(s.cuts) - 2
		room := slices.ContainsFunc(s.brokers, func(b seededBroker) bool { return s.bytes(b, 0, last) <= b.capacity })
		if !room || !s.split(last, age) {
			return
		}
	}
}

// refine halves the stretches that hold much of a cache, above all the one with
// the horizon in it, because topics need not have been written in step.
func (s *seeding) refine() {
	for len(s.cuts)-2 < mostCuts {
		best, highest := -1, 1.0/8
		for _, b := range s.brokers {
			depth := 0.0
			for i := 0; i < len(s.cuts)-2 && depth < b.capacity; i++ {
				bytes := s.bytes(b, i, i+1)
				score := bytes / b.capacity
				if depth += bytes; depth > b.capacity {
					score *= 8
				}
				if score > highest && s.cuts[i+1].age-s.cuts[i].age > 0.02 {
					best, highest = i, score
				}
			}
		}
		if best < 0 || !s.split(best, (s.cuts[best].age+s.cuts[best+1].age)/2) {
			return
		}
	}
}

// split adds a cut after the given one, and reports whether there was anything to ask.
func (s *seeding) split(after int, age float64) bool {
	younger, older := s.cuts[after].offsets, s.cuts[after+1].offsets
	var ask []Partition
	for i, p := range s.partitions {
		if younger[i] > older[i] && !s.failed[i] {
			ask = append(ask, p)
		}
	}
	if len(ask) == 0 {
		return false
	}
	found := s.lookup(s.now.Add(-tiers.Seconds(age).Value), ask)
	offsets := slices.Clone(younger)
	for _, p := range ask {
		i := s.index[p]
		if offset, ok := found[p]; ok {
			offsets[i] = min(max(offset, older[i]), younger[i])
		} else {
			s.failed[i] = true
		}
	}
	s.cuts = slices.Insert(s.cuts, after+1, cut{age: age, offsets: offsets})
	return true
}

// bytes returns what a broker took in between two cuts. Logs whose offsets are
// hidden from us count as written in step with the rest.
func (s *seeding) bytes(b seededBroker, younger, older int) float64 {
	if b.visible == 0 {
		return 0
	}
	sum := 0.0
	for i, weight := range b.weights {
		sum += weight * float64(s.cuts[younger].offsets[i]-s.cuts[older].offsets[i])
	}
	return sum * b.all / b.visible
}

// fill turns the cuts into a broker's ledger.
func (s *seeding) fill(b seededBroker, now float64, bounds map[Partition]Bounds) {
	last := len(s.cuts) - 1
	s.cuts[last].age = oldestCut
	if last > 1 {
		s.cuts[last].age = s.cuts[last-1].age * cutFactor
	}
	shares := make([]float64, last)
	for k := range last {
		b.epochs = append(b.epochs, &epoch{from: now - s.cuts[last-k].age, to: now - s.cuts[last-k-1].age})
		shares[k] = s.bytes(b, last-k-1, last-k) / max(b.all, 1)
	}
	for p, size := range b.report.Sizes {
		r := &replica{size: size}
		b.replicas[p] = r
		i, found := s.index[p]
		found = found && !s.failed[i]
		for k, e := range b.epochs {
			x := extent{bytes: float64(size) * shares[k], epoch: e}
			if found {
				x.from, x.to = s.cuts[last-k].offsets[i], s.cuts[last-k-1].offsets[i]
				x.bytes = b.weights[i] * float64(x.to-x.from)
			}
			if x.bytes > 0 || x.to > x.from {
				r.writes = append(r.writes, x)
			}
		}
		r.fit(b.epochs[0])
		if offsets, known := bounds[p]; found {
			r.located, r.averaged, r.Bounds, r.endBefore = true, true, offsets, offsets.End
		} else if known {
			r.locate(offsets)
		}
	}
	b.settle(now)
}
