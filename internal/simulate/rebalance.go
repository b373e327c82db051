package simulate

import (
	"slices"
	"strconv"
)

// resize has members join, or the oldest leave, and starts a rebalance if any did.
func (g *group) resize(now float64, ready int) {
	if len(g.members) == ready {
		return
	}
	g.rebalance(now)
	for ; len(g.members) > ready; g.members = g.members[1:] {
		leaving := g.members[0]
		leaving.mark()
		leaving.release(func(*partition) bool { return true })
	}
	for len(g.members) < ready {
		g.joined++
		g.members = append(g.members, &member{name: strconv.Itoa(g.joined), commitAt: now + g.CommitInterval.Seconds(), hearsAt: now})
	}
}

// rebalance starts one, unless one is under way.
func (g *group) rebalance(now float64) {
	if g.rebalancing {
		return
	}
	g.rebalancing = true
	for _, m := range g.members {
		m.rejoined, m.hearsAt = false, now+g.chance.Float64()*g.Heartbeat.Seconds()
	}
}

// rejoin gives up all of a member's partitions, or under the cooperative assignor only those that move.
func (g *group) rejoin(m *member) {
	m.rejoined, g.lastRejoin = true, max(g.lastRejoin, m.clock, m.hearsAt)
	m.release(func(p *partition) bool { return p.revoked || !g.Cooperative })
}

// release commits, and gives up the partitions that match.
func (m *member) release(matches func(*partition) bool) {
	if !slices.ContainsFunc(m.owned, matches) {
		return
	}
	m.commit()
	m.fetched = slices.DeleteFunc(m.fetched, func(f fetch) bool { return matches(f.partition) })
	m.owned = slices.DeleteFunc(m.owned, func(p *partition) bool {
		gone := matches(p)
		if gone {
			p.owner, p.revoked = nil, false
		}
		return gone
	})
}

// assign ends a rebalance. Members get the partitions that have no owner, in order, up to their due.
// Those with more than that must give some up, which takes a second rebalance.
func (g *group) assign(now float64) {
	g.rebalancing = false
	free := slices.DeleteFunc(slices.Clone(g.partitions), func(p *partition) bool { return p.owner != nil })
	fullestFirst := slices.SortedStableFunc(slices.Values(g.members), func(a, b *member) int { return len(b.owned) - len(a.owned) })
	for i, m := range fullestFirst {
		due := (len(g.partitions) + len(g.members) - 1 - i) / len(g.members)
		if len(m.owned) == 0 {
			m.clock = now // it has stood idle
		}
		for ; len(m.owned) < due && len(free) > 0; free = free[1:] {
			m.owned, free[0].owner = append(m.owned, free[0]), m
		}
		for _, index := range g.chance.Perm(len(m.owned))[min(due, len(m.owned)):] {
			m.owned[index].revoked = true
			g.rebalance(now)
		}
	}
}
