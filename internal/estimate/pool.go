package estimate

import "github.com/backlog-scaler/backlog-scaler/scalers"

// A pool is a group whose owners are unknown, as when its consumers assign their own
// partitions. One member stands for them all, and only each partition's commits show how far behind it is.

// noteCommit takes a partition's slice, before its totals are replaced.
func (g *group) noteCommit(last *part, p scalers.Partition, seconds float64) {
	if p.Finished == last.finished && p.Backlog > 0 {
		last.still += seconds
		return
	}
	if last.leftOver = last.older(p); g.pooled && last.leftOver == 0 && p.Finished > last.finished {
		g.interval += (min(last.still, longestCommit) - g.interval) / float64(len(g.parts))
	}
	last.still = 0
}

// allBehind reports whether so many partitions are behind that every member of a pool is likely to be.
func (g *group) allBehind() bool {
	var behind float64
	for _, p := range g.parts {
		if p.leftOver > 0 || p.still > longestCommit {
			behind++
		}
	}
	return behind >= poolBusy*float64(len(g.parts))
}
