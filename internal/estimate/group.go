package estimate

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A group watches consumers that each own some partitions, and report their progress in commits.
type group struct {
	parts   []part
	members []member
	// unowned is the member that stands for the partitions with no known owner, or -1. pooled says that it has them all.
	unowned int
	pooled  bool
	// moved says that a rebalance ended in the last slice.
	rebalancing, moved bool
	ready              int
	// interval is the seconds between the commits of a pool's partitions that keep up.
	interval float64
	// dispersion is the variance of a partition's arrivals over their mean.
	dispersion average
}

type part struct {
	name, ownerName string
	owner           int
	// still is the seconds since its commit last moved, and leftOver the older records that it then left.
	still, leftOver float64
	// arrived and finished are the last totals, and recent the arrivals of late.
	arrived, finished, recent float64
}

// older returns how much of a partition's backlog was already there when its last totals were taken.
func (last part) older(p scalers.Partition) float64 {
	return max(p.Backlog-max(p.Arrived-last.arrived, 0), 0)
}

// lists reports whether these are the partitions that it knows.
func (g *group) lists(partitions []scalers.Partition) bool {
	return g.members != nil && slices.EqualFunc(g.parts, partitions, func(a part, b scalers.Partition) bool { return a.name == b.Name })
}

func (g *group) reset(partitions []scalers.Partition) {
	*g = group{parts: make([]part, len(partitions))}
	for i, p := range partitions {
		g.parts[i] = part{name: p.Name, arrived: p.Arrived, finished: p.Finished}
	}
	g.assign(partitions)
	for i := range g.members {
		g.members[i].silence = longestCommit
	}
}

// assign numbers the owners, and starts each afresh.
func (g *group) assign(partitions []scalers.Partition) {
	numbers := map[string]int{}
	g.unowned = -1
	for i, p := range partitions {
		if _, seen := numbers[p.Owner]; !seen {
			numbers[p.Owner] = len(numbers)
		}
		if g.parts[i].owner, g.parts[i].ownerName = numbers[p.Owner], p.Owner; p.Owner == "" {
			g.unowned = numbers[""]
		}
	}
	if g.members, g.pooled = make([]member, len(numbers)), g.unowned == 0 && len(numbers) == 1; !g.pooled {
		g.interval = 0
	}
}

func (g *group) tally(partitions []scalers.Partition) []tally {
	tallies := make([]tally, len(g.members))
	for i, p := range partitions {
		last, t := g.parts[i], &tallies[g.parts[i].owner]
		t.finished, t.backlog = t.finished+max(p.Finished-last.finished, 0), t.backlog+p.Backlog
		// In a pool, a partition that has not moved may only await its own consumer's commit.
		if !g.pooled || p.Finished > last.finished {
			t.leftOver += last.older(p)
		}
	}
	return tallies
}

// add takes a slice, and reports whether any member is behind.
func (g *group) add(e *evidence, st step, s scalers.Sample, rate float64, ready, perReplica int) (behind bool) {
	size := 1 / float64(perReplica)
	if g.pooled {
		size = float64(ready)
	}
	sameOwners := slices.EqualFunc(g.parts, s.Partitions, func(a part, b scalers.Partition) bool { return a.ownerName == b.Owner })
	moved := !s.Rebalancing && (g.rebalancing || !sameOwners || g.pooled && ready != g.ready)
	for i, t := range g.tally(s.Partitions) {
		whole := !g.pooled || g.members[i].committed // a pool's first commit may be of only some of its consumers
		r, ok := g.members[i].add(t, st.seconds, size*rate*st.seconds, moved, s.Rebalancing)
		if ok && whole && (i != g.unowned || g.pooled) && size > 0 && st.counted && !st.late {
			if r.replicas, r.slack = size, st.seconds+g.interval; g.pooled {
				r.busy = !moved && g.allBehind()
			}
			e.add(r)
		}
	}

	if moved || size == 0 {
		wasEmpty := g.pooled
		g.assign(s.Partitions)
		for i, t := range g.tally(s.Partitions) {
			// A member that was there before may be in the middle of a batch, so only a first one is timed.
			g.members[i] = member{timed: wasEmpty && (!g.pooled || g.ready == 0), backlog: t.backlog, behind: t.leftOver > chanceBacklog}
		}
	}
	g.rebalancing, g.moved, g.ready = s.Rebalancing, moved, ready
	g.share(st, s.Partitions)
	return slices.ContainsFunc(g.members, func(m member) bool { return m.behind })
}
