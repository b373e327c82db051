package kafka

import (
	"maps"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// recallNames fills in the topics that a read's keys select, and reports whether it could do so from the cache.
func (r *round) recallNames(g *groupRead) bool {
	if g.names = g.source.named; g.source.pattern == nil {
		return true
	}
	listing := r.cluster.CachedListing(r.began)
	if listing != nil {
		g.selectFrom(listing)
	}
	return listing != nil && g.err == nil
}

// listTopics fills in the names of the reads that have a pattern.
func (r *round) listTopics(reads []*groupRead) {
	var listing *cluster.Listing
	var err error
	for _, g := range reads {
		if g.source.pattern == nil {
			continue
		}
		if listing == nil && err == nil {
			if listing = r.cluster.CachedListing(r.began); listing == nil {
				listing, err = r.cluster.List(r.ctx)
			}
		}
		if g.err = err; err == nil {
			g.selectFrom(listing)
		}
	}
}

func (g *groupRead) selectFrom(listing *cluster.Listing) {
	if g.names, g.err = g.source.matches(listing); len(g.names) == 0 {
		g.notes = []string{"No topic that the login may describe matches topicPattern yet."}
	}
}

// recallTopics fills in the read's topics, and reports whether all were cached.
func (r *round) recallTopics(g *groupRead) bool {
	g.topics = nil
	for _, name := range g.names {
		t := r.cluster.Cached(name, r.began)
		if t == nil {
			return false
		}
		g.topics = append(g.topics, t)
	}
	return true
}

func (r *round) loadTopics(reads []*groupRead) {
	if len(reads) == 0 {
		return
	}
	names := map[string]bool{}
	for _, g := range reads {
		for _, name := range g.names {
			names[name] = true
		}
	}
	found, err := r.cluster.Load(r.ctx, slices.Collect(maps.Keys(names)))
	for _, g := range reads {
		if g.topics, g.err = nil, err; err != nil {
			continue
		}
		for _, name := range g.names {
			result := found[name]
			if result.Err != nil && g.source.passOver(name, result.Err, r.began) {
				continue
			}
			if g.err = result.Err; g.err != nil {
				break
			}
			g.topics = append(g.topics, result.Topic)
		}
	}
}
