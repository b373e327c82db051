package simulate

import (
	"slices"
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A group is a Kafka consumer group on one topic, with a member for each ready pod.
type group struct {
	Consumers
	jobs
	partitions []*partition
	// upTo has the share of arrivals that go to each partition or an earlier one.
	upTo    []float64
	members []*member
	joined  int
	// rebalancing lasts until every member has rejoined.
	rebalancing bool
	lastRejoin  float64
}

type partition struct {
	name string
	// waiting has the arrival time of each record from offset next on.
	waiting []float64
	// marked is the end of the last whole batch, which the next commit takes.
	next, marked, committed int
	owner                   *member
	// revoked says that its owner gives it up on rejoining.
	revoked bool
}

func (p *partition) end() int { return p.next + len(p.waiting) }

type member struct {
	name  string
	owned []*partition
	// clock is when it ends the record in hand.
	clock float64
	busy  bool
	// fetched is what it has read from the broker, and batch what is left of its last poll.
	fetched []fetch
	batch   int
	// It commits at commitAt, and rejoins after the first batch that ends from hearsAt on.
	commitAt, hearsAt float64
	rejoined          bool
}

// A fetch is a partition's records up to an offset.
type fetch struct {
	*partition
	until int
}

func newGroup(c Consumers, j jobs) *group {
	g := &group{Consumers: c, jobs: j}
	rest, sum := 1.0, 0.0
	for _, share := range c.Skew {
		rest -= share
	}
	for i := range c.Partitions {
		share, skewed := c.Skew[i]
		if !skewed {
			share = rest / float64(c.Partitions-len(c.Skew))
		}
		sum += share
		g.partitions, g.upTo = append(g.partitions, &partition{name: strconv.Itoa(i)}), append(g.upTo, sum)
	}
	return g
}

func (g *group) tick(now int, arrivals float64, ready int) {
	g.arrive(now, arrivals, func(at float64) {
		i, _ := slices.BinarySearch(g.upTo, g.producer.Float64()*g.upTo[len(g.upTo)-1])
		g.partitions[i].waiting = append(g.partitions[i].waiting, at)
	})
	g.resize(float64(now), ready)
	busy := 0
	for _, m := range g.members {
		if m.busy {
			busy++
		}
	}
	pace, moving := g.pace(now, busy)
	work := func() {
		for _, m := range g.members {
			if m.clock = max(m.clock, float64(now)); moving {
				g.work(m, float64(now+1), pace)
			}
		}
	}
	if work(); g.rebalancing && !slices.ContainsFunc(g.members, func(m *member) bool { return !m.rejoined }) {
		g.assign(max(g.lastRejoin, float64(now)))
		work()
	}
	for _, m := range g.members {
		if m.commitAt <= float64(now+1) {
			m.commit()
			m.commitAt += g.CommitInterval.Seconds()
		}
	}
}

// work has a member poll and handle records until a given time.
func (g *group) work(m *member, until, pace float64) {
	for m.clock < until {
		if m.busy = m.batch > 0 || g.poll(m, until); !m.busy {
			return
		}
		p := m.fetched[0].partition
		m.clock = g.handle(p.waiting[0], m.clock, pace)
		if p.waiting, p.next, m.batch = p.waiting[1:], p.next+1, m.batch-1; p.next == m.fetched[0].until {
			m.fetched = m.fetched[1:]
		}
	}
}

// poll ends a batch, and reports whether another can begin before a given time.
func (g *group) poll(m *member, until float64) bool {
	m.mark()
	if g.rebalancing && !m.rejoined && m.hearsAt < until && (m.hearsAt <= m.clock || len(m.fetched) == 0) {
		g.rejoin(m)
	}
	if len(m.fetched) == 0 {
		first := until
		for _, p := range m.owned {
			if len(p.waiting) > 0 {
				first = min(first, p.waiting[0])
			}
		}
		m.clock = max(m.clock, first)
		for _, p := range m.owned {
			if len(p.waiting) > 0 && p.waiting[0] <= m.clock {
				count, found := slices.BinarySearch(p.waiting, m.clock)
				if found {
					count++
				}
				m.fetched = append(m.fetched, fetch{p, p.next + count})
			}
		}
	}
	for _, f := range m.fetched {
		m.batch = min(m.batch+f.until-f.next, g.PollRecords)
	}
	return m.batch > 0
}

func (m *member) mark() {
	for _, p := range m.owned {
		p.marked = p.next
	}
}

func (m *member) commit() {
	for _, p := range m.owned {
		p.committed = p.marked
	}
}

func (g *group) backlog() (waiting float64) {
	for _, p := range g.partitions {
		waiting += float64(len(p.waiting))
	}
	return waiting
}

func (g *group) sample() scalers.Sample {
	s := scalers.Sample{
		Consumers: scalers.Known(len(g.members)), MaxConsumers: scalers.Known(len(g.partitions)), Rebalancing: g.rebalancing,
		Assignor: scalers.Ranges, Partitions: make([]scalers.Partition, len(g.partitions)),
	}
	if g.Cooperative {
		s.Assignor = scalers.Balanced
	}
	var arrived, finished float64
	for i, p := range g.partitions {
		part := scalers.Partition{Name: p.name, Backlog: float64(p.end() - p.committed), Arrived: float64(p.end()), Finished: float64(p.committed)}
		if p.owner != nil && !g.rebalancing {
			part.Owner = p.owner.name
		}
		s.Partitions[i], arrived, finished = part, arrived+part.Arrived, finished+part.Finished
	}
	s.Waiting, s.Arrived, s.Finished = arrived-finished, scalers.Known(arrived), scalers.Known(finished)
	return s
}

func (g *group) end(now int) {
	for _, p := range g.partitions {
		for _, at := range p.waiting {
			g.waits.add(at, float64(now), 1)
		}
	}
}
