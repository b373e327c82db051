package estimate

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// share takes each partition's arrivals, and notes how far they stray from its share so far.
func (g *group) share(st step, partitions []scalers.Partition) {
	var before, arrived float64
	for i, p := range partitions {
		before, arrived = before+g.parts[i].recent, arrived+max(p.Arrived-g.parts[i].arrived, 0)
	}
	var strayed float64
	kept := math.Exp(-st.seconds / shareMemory)
	for i, p := range partitions {
		last := &g.parts[i]
		count := max(p.Arrived-last.arrived, 0)
		if before > 0 {
			surprise := count - arrived*last.recent/before
			strayed += surprise * surprise / (1 + arrived/before) // the share so far has an error too
		}
		g.noteCommit(last, p, st.seconds)
		last.arrived, last.finished, last.recent = p.Arrived, p.Finished, last.recent*kept+count
	}
	if before > 0 {
		g.dispersion = average{g.dispersion.count*kept + strayed, g.dispersion.seconds*kept + arrived}
	}
}

// shares returns each partition's share of the arrivals. They are drawn towards
// equal shares as far as chance could explain their differences.
func (g *group) shares() []float64 {
	var total, squares float64
	for _, p := range g.parts {
		total += p.recent
	}
	count := float64(len(g.parts))
	for _, p := range g.parts {
		squares += (p.recent - total/count) * (p.recent - total/count)
	}
	shares := make([]float64, len(g.parts))
	for i, p := range g.parts {
		if shares[i] = 1 / count; squares > 0 && g.dispersion.seconds > 0 {
			shares[i] += (p.recent/total - 1/count) * max(1-max(g.dispersion.rate(), 1)*total/squares, 0)
		}
	}
	return shares
}

// partitions divides the lag that is left once each member is credited with
// what it could have done since its last commit. rate is one replica's.
func (g *group) partitions(sampled []scalers.Partition, rate float64, ready, perReplica int) []Partition {
	shares := g.shares()
	lags, owned := make([]float64, len(g.members)), make([]float64, len(g.members))
	for i, p := range g.parts {
		lags[p.owner], owned[p.owner] = lags[p.owner]+sampled[i].Backlog, owned[p.owner]+shares[i]
	}
	size := min(float64(ready), 1/float64(perReplica))
	partitions := make([]Partition, len(g.parts))
	for i, p := range g.parts {
		m, lag := g.members[p.owner], lags[p.owner]
		age := m.silence + usualGap // of its commit, at most
		if m.behind {
			age -= usualGap / 2 // on average
		}
		counted := max(lag-size*(rate*age+chanceBacklog), 0)
		// A member goes through its partitions in turn, so their own lags say little of what each will have.
		partitions[i] = Partition{Share: shares[i], Backlog: counted * shares[i] / max(owned[p.owner], math.SmallestNonzeroFloat64), Owner: p.owner}
		if g.pooled { // only a partition's own commit shows how far behind it is
			if partitions[i].Owner, partitions[i].Backlog = -1, sampled[i].Backlog; ready > 0 && p.still <= longestCommit {
				partitions[i].Backlog = min(p.leftOver, sampled[i].Backlog)
			}
		}
	}
	return partitions
}
