package policy

import (
	"cmp"
	"math"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A group sizes consumers that each own whole partitions. No count helps the busiest of them
// unless it takes partitions away, so most counts change nothing.
type group struct {
	sampled    []scalers.Partition
	owners     []estimate.Partition
	assignor   scalers.Assignor
	perReplica int
	// burdens has each partition's burden, and sure says that the rate behind them is more than a guess.
	burdens []burden
	sure    bool
	// limit is how busy arrivals may keep one consumer. Past it by the rate's error, it surely falls behind.
	limit float64
}

// A burden is some partitions' work, as a share of what one consumer can do.
type burden struct {
	// share is its share of the topics' arrivals, and arrivals what those take.
	// all adds draining the backlog in time.
	share, arrivals, all float64
	// The same, of the one partition with the most.
	largestArrivals, largest float64
}

func (b *burden) add(other burden) {
	b.share, b.arrivals, b.all = b.share+other.share, b.arrivals+other.arrivals, b.all+other.all
	if other.largest > b.largest {
		b.largestArrivals, b.largest = other.largestArrivals, other.largest
	}
}

// hopeless reports whether one partition is nearly all of it, so that no further replica would help.
func (b burden) hopeless() bool {
	return b.largest > 1 && b.arrivals-b.largestArrivals <= neighboursShare && b.all <= 1.5*b.largest
}

// memberLimit is how busy arrivals may keep the busiest member.
func (r rules) memberLimit() float64 {
	return r.TargetUtilization + headroomUsed*(1-r.TargetUtilization)
}

func (r rules) group(l load, s scalers.Sample, e estimate.Estimate) group {
	rate, drainTime := l.rate/float64(r.ConsumersPerReplica), r.TargetDrainTime.Seconds()
	limit := r.memberLimit()
	// One consumer's queue, of jobs that come and last at random, waits ρ/(1−ρ) jobs' time at a
	// utilization of ρ. Long jobs so need more room, to keep that to a quarter of the drain time.
	comfortable := min(limit, max(drainTime/(drainTime+4/rate), 0.5))
	g := group{
		sampled: s.Partitions, owners: e.Partitions, assignor: s.Assignor, perReplica: r.ConsumersPerReplica,
		burdens: make([]burden, len(e.Partitions)), sure: e.Rate.Basis >= estimate.Measured && e.Saturation.Phase == estimate.Free,
		limit: limit * (1 + e.Rate.Error/e.Rate.Value),
	}
	for i, p := range e.Partitions {
		arrivals := p.Share * l.arrivals / rate
		all := arrivals/comfortable + (p.Backlog+p.Share*(l.backlog-e.Backlog))/l.seconds/rate
		g.burdens[i] = burden{p.Share, arrivals, all, arrivals, all}
	}
	return g
}

// A strain is the heaviest burden of any member that more replicas could help.
type strain struct {
	share, arrivals, all float64
	// hopeless is the heaviest that they could not.
	hopeless float64
}

// enough reports whether every member drains in time, or well before one that cannot be helped.
func (s strain) enough(limit float64) bool {
	return s.all <= 1 || s.arrivals <= limit && s.all <= s.hopeless/2
}

func (s *strain) add(b burden) {
	if b.hopeless() {
		s.hopeless = max(s.hopeless, b.all)
	} else {
		s.share, s.arrivals, s.all = max(s.share, b.share), max(s.arrivals, b.arrivals), max(s.all, b.all)
	}
}

// size returns the least useful count at which every member drains in time, or else the best up to most
// that keeps up. It goes on to any useful count up to forArrivals, which is what targetUtilization asks.
func (g group) size(d *Decision, forArrivals, forBacklog float64, most int) int {
	var total burden
	for _, b := range g.burdens {
		total.add(b)
	}
	most = min(most, whole(unevenFactor*max(forArrivals+forBacklog, total.all/float64(g.perReplica))))
	best, least := 0, strain{math.Inf(1), math.Inf(1), math.Inf(1), 0}
	for n, last := 1, g.mostUseful(); n <= last; n = g.next(n, last) {
		keepsUp := least.arrivals <= g.limit
		if least.enough(g.limit) && n > whole(forArrivals) || keepsUp && n > most {
			break
		}
		if s := g.strainAt(n); s.share < least.share*(1-usefulGain) || !keepsUp && s.arrivals <= g.limit {
			best, least = n, s
		}
	}
	g.explain(d, best)
	return best
}

// mostUseful is the count at which no member has two partitions that it could be rid of.
func (g group) mostUseful() int {
	most := len(g.burdens)
	if g.assignor == scalers.Ranges {
		most = 0
		for from, to := range g.topics {
			most = max(most, to-from)
		}
	}
	return (most + g.perReplica - 1) / g.perReplica
}

// next returns the next count that could lighten the busiest member.
func (g group) next(n, last int) int {
	held := (last + n - 1) / n
	if g.assignor == scalers.Ranges && n < everyCountUpTo || held == 1 {
		return n + 1
	}
	return (last + held - 2) / (held - 1)
}

// topics yields where each topic's partitions begin and end.
func (g group) topics(yield func(from, to int) bool) {
	for from, to := 0, 1; to <= len(g.sampled); to++ {
		if to == len(g.sampled) || g.sampled[to].Topic != g.sampled[from].Topic {
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

func (g group) strainAt(replicas int) (s strain) {
	consumers := replicas * g.perReplica
	members := make([]burden, consumers)
	switch {
	case g.assignor == scalers.Ranges:
		for from, to := range g.topics {
			for member, count := 0, to-from; from < to; member++ {
				for end := from + (count+consumers-1-member)/consumers; from < end; from++ {
					members[member].add(g.burdens[from])
				}
			}
		}
	case g.assigned(consumers):
		for i, p := range g.owners {
			members[p.Owner].add(g.burdens[i])
		}
	default:
		// Any partition may get any neighbours, so each is given the most of the usual kind.
		neighbours, usual := float64((len(g.burdens)-1)/consumers), g.usual()
		for _, b := range g.burdens {
			b.add(burden{share: neighbours * usual.share, arrivals: neighbours * usual.arrivals, all: neighbours * usual.all})
			s.add(b)
		}
	}
	for _, b := range members {
		s.add(b)
	}
	return s
}

// assigned reports whether the partitions are now owned by this many consumers.
func (g group) assigned(consumers int) bool {
	return slices.MaxFunc(g.owners, func(a, b estimate.Partition) int { return a.Owner - b.Owner }).Owner+1 == consumers
}

// usual is the mean burden of the partitions that one consumer could serve.
func (g group) usual() burden {
	var sum, all burden
	var count float64
	for _, b := range g.burdens {
		if all.add(b); b.all <= 1 {
			sum.add(b)
			count++
		}
	}
	if count < float64(len(g.burdens))/2 {
		sum, count = all, float64(len(g.burdens))
	}
	return burden{share: sum.share / count, arrivals: sum.arrivals / count, all: sum.all / count}
}

func (g group) explain(d *Decision, replicas int) {
	d.say("Each of the %d partitions has one consumer, and the busiest consumer calls for %v.", len(g.burdens), replicaCount(replicas))
	for i, b := range g.burdens {
		if g.sure && b.arrivals > 1 {
			d.HotPartitions = append(d.HotPartitions, HotPartition{g.sampled[i].Name, b.arrivals})
		}
	}
	slices.SortStableFunc(d.HotPartitions, func(a, b HotPartition) int { return cmp.Compare(b.Load, a.Load) })
	d.HotPartitions = d.HotPartitions[:min(len(d.HotPartitions), hotPartitionsNamed)]
	for _, hot := range d.HotPartitions {
		d.say("Partition %s gets %v times what one consumer can finish, and no further replica would help it.", hot.Name, figure(math.Round(hot.Load*100)/100))
	}
}
