package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// retryWaits are the pauses before each new try of a source whose leader or
// coordinator was not where we thought.
var retryWaits = []time.Duration{0, 200 * time.Millisecond}

// A groupRead is one source on its way through a round.
type groupRead struct {
	index  int
	source *source

	coordinator string
	commits     cluster.Commits
	members     cluster.Members
	rules       rules
	// names is the topics to read, in order.
	names []string
	notes []string
	scans scanAllowance
	// topics is sorted by name, and rows by topic and partition.
	topics []*cluster.Topic
	rows   []row
	sample scalers.Sample
	// logs has one for each row, unless none has lag. newLag says that none had a moment ago.
	logs   []tiers.Log
	newLag bool
	lost   int64

	err error
	// moved says that err may pass once the leader or coordinator is looked up again.
	moved bool
	tries int
	// pending counts the brokers that the current step awaits.
	pending int
	settled atomic.Bool
}

// A round reads some of a batch. Its reads go through the steps together, and
// part only where some would hold up the others:
//
//	locate → askCoordinators → findTopics → askLeaders → finish → lookUp → addTiers
//
// Commits are read before offsets, so that a commit past the end is never a race.
type round struct {
	*client
	ctx     context.Context
	deliver func(int, scalers.Sample, error)
	began   time.Time
	running sync.WaitGroup
	// yield lets the next round start.
	yield func()
}

// spawn takes reads through a step in a goroutine of its own.
func (r *round) spawn(reads []*groupRead, step func([]*groupRead)) {
	if len(reads) == 0 {
		return
	}
	r.running.Go(func() {
		if err := scalers.Guard(func() error { step(reads); return nil }); err != nil {
			for _, g := range reads {
				r.settle(g, scalers.Sample{}, err)
			}
		}
	})
}

func (r *round) settle(g *groupRead, sample scalers.Sample, err error) {
	if g.settled.Swap(true) {
		return
	}
	// A read that the client's end cuts short says nothing of the brokers.
	if err != nil && !errors.Is(err, cluster.ErrClosed) && !errors.Is(err, context.Canceled) {
		g.source.missed()
	}
	r.deliver(g.index, sample, err)
}

// retryOrFail returns the reads that have not failed. It settles the others, or
// starts them again.
func (r *round) retryOrFail(reads []*groupRead) []*groupRead {
	good := make([]*groupRead, 0, len(reads))
	var again []*groupRead
	var wait time.Duration
	for _, g := range reads {
		switch {
		case g.err == nil:
			good = append(good, g)
		case g.moved && g.tries < len(retryWaits) && r.ctx.Err() == nil && !errors.Is(g.err, scalers.ErrLogin):
			again, wait = append(again, g), max(wait, retryWaits[g.tries])
		default:
			r.settle(g, scalers.Sample{}, g.err)
		}
	}
	r.spawn(again, func(again []*groupRead) {
		select {
		case <-time.After(wait):
			for _, g := range again {
				g.err, g.moved, g.tries, g.topics, g.rows = nil, false, g.tries+1, nil, nil
			}
			r.locate(again)
		case <-r.ctx.Done():
			r.retryOrFail(again)
		}
	})
	return good
}

// locate finds each read's coordinator, and the topics that its keys select.
func (r *round) locate(reads []*groupRead) {
	var known, unknown []*groupRead
	for _, g := range reads {
		g.coordinator = g.source.coordinatorAddress()
		if r.recallNames(g) && g.coordinator != "" && r.recallTopics(g) {
			known = append(known, g)
		} else {
			unknown = append(unknown, g)
		}
	}
	r.spawn(unknown, func(unknown []*groupRead) {
		r.listTopics(unknown)
		unknown = r.retryOrFail(unknown)
		r.loadTopics(slices.DeleteFunc(slices.Clone(unknown), r.recallTopics))
		unknown = r.retryOrFail(unknown)
		prepareLeaders(unknown)
		r.findCoordinators(unknown)
		r.askCoordinators(r.retryOrFail(unknown))
	})
	r.askCoordinators(known)
}

// prepareLeaders lets the logins to leaders run beside those to coordinators, and not after them.
func prepareLeaders(reads []*groupRead) {
	for _, g := range reads {
		for _, t := range g.topics {
			for _, p := range t.Partitions {
				if p.Leader != nil && !p.Leader.Lagging.Load() && g.source.only.contains(p.ID) {
					p.Leader.Prepare()
				}
			}
		}
	}
}

// findCoordinators fills in the coordinator of each read that lacks one.
func (r *round) findCoordinators(reads []*groupRead) {
	reads = slices.DeleteFunc(slices.Clone(reads), func(g *groupRead) bool { return g.coordinator != "" })
	if len(reads) == 0 {
		return
	}
	groups := make(map[string]bool, len(reads))
	for _, g := range reads {
		groups[g.source.group] = true
	}
	found := r.cluster.FindCoordinators(r.ctx, slices.Collect(maps.Keys(groups)))
	for _, g := range reads {
		at := found[g.source.group]
		g.coordinator, g.err, g.moved = at.Address, at.Err, at.Moved
		g.source.setCoordinator(at.Address)
	}
}

// askCoordinators reads each group's positions and members.
func (r *round) askCoordinators(reads []*groupRead) {
	parts := brokerBatches{}
	for _, g := range reads {
		parts.add(r.cluster.BrokerAt(g.coordinator), g)
	}
	r.fanOut(reads, parts, r.readGroups, func() {}, r.findTopics)
}

func (r *round) readGroups(part *brokerBatch) {
	queries := make([]cluster.GroupQuery, len(part.reads))
	for i, g := range part.reads {
		members, recent := g.source.recentMembers(r.began)
		queries[i] = cluster.GroupQuery{Name: g.source.group, Topics: g.topics, Members: members, Describe: !recent}
	}
	var groups []cluster.Group
	groups, part.answered = part.broker.ReadGroups(r.ctx, queries)
	for i, group := range groups {
		g := part.reads[i]
		if g.commits, g.members, g.err, g.moved = group.Positions, group.Members, group.Err, group.Moved; g.moved {
			g.source.setCoordinator("")
		} else if group.Described {
			g.source.setMembers(g.members, r.began)
		}
	}
}

// findTopics finds the topics that depend on a group's commits and members.
func (r *round) findTopics(reads []*groupRead) {
	for _, g := range reads {
		switch s := g.source; {
		case g.err != nil:
		case !s.given():
			g.names, g.notes, g.err = s.chooseTopics(g.commits, g.members, r.began)
		case g.members.Streams && s.only == nil:
			var read []string
			read, _, g.err = s.chooseTopics(g.commits, g.members, r.began)
			g.names, g.topics = withOwnTopics(g.names, read, s.group), nil
		}
	}
	var known, unknown []*groupRead
	for _, g := range r.retryOrFail(reads) {
		if g.topics != nil || r.recallTopics(g) {
			known = append(known, g)
		} else {
			unknown = append(unknown, g)
		}
	}
	r.spawn(unknown, func(unknown []*groupRead) {
		r.loadTopics(unknown)
		r.askLeaders(r.retryOrFail(unknown))
	})
	r.askLeaders(known)
}

// askLeaders reads each partition's offsets.
func (r *round) askLeaders(reads []*groupRead) {
	parts := brokerBatches{}
	for _, g := range reads {
		if g.err = g.layOutRows(); g.err != nil {
			g.rows = nil
			continue
		}
		g.scans = g.source.allowScans(anyCommitMoved(g.rows), g.members, r.began)
		for i := range g.rows {
			if row := &g.rows[i]; row.Leader == nil {
				row.err = errors.New("it has no leader")
			} else {
				parts.add(row.Leader, g)
			}
		}
	}
	r.fanOut(reads, parts, r.readOffsets, r.yield, r.finish)
}

// finish turns rows into samples.
func (r *round) finish(reads []*groupRead) {
	for _, g := range reads {
		for i := range g.rows {
			if row := &g.rows[i]; row.err != nil {
				r.cluster.Invalidate(row.topic.Name)
				g.err, g.moved = fmt.Errorf("partition %s: %w", row.Name, row.err), true
			}
		}
	}
	var ready, wanting []*groupRead
	for _, g := range r.retryOrFail(reads) {
		if g.source.observe(g, r.began, time.Now()) {
			for _, t := range g.topics {
				r.cluster.Invalidate(t.Name)
			}
		}
		g.sample.Notes = g.notes
		r.poller.Rearm(&g.source.waiter)
		if r.wantsLookups(g) {
			wanting = append(wanting, g)
		} else {
			ready = append(ready, g)
		}
	}
	r.spawn(wanting, r.lookUp)
	r.addTiers(ready)
}
