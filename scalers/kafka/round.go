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
)

// retryWaits are the pauses before each new try of a source whose leader or
// coordinator was not where we thought.
var retryWaits = []time.Duration{0, 200 * time.Millisecond}

// A reading is one source on its way through a round.
type reading struct {
	index  int
	source *source

	coordinator string
	commits     commits
	// askedForAll says that commits lists only the partitions that have one.
	askedForAll bool
	members     members
	// described says that members is from a recent read.
	described bool
	// names is the topics of a source that names none.
	names []string
	notes []string
	scans scanAllowance
	// topics is sorted by name, and rows by topic and partition.
	topics []*topic
	rows   []row
	sample scalers.Sample

	err error
	// moved says that err may pass once the leader or coordinator is looked up again.
	moved bool
	tries int
	// pending counts the brokers that the current stage awaits.
	pending int
	settled atomic.Bool
}

// A round reads some of a batch. Its readings go through the steps together, as a
// wave, and split into more waves only where some would hold up the others:
//
//	locate → askCoordinators → findTopics → askLeaders → finish
//
// Commits are read before offsets, so that a commit past the end is never a race.
type round struct {
	*client
	ctx     context.Context
	deliver func(int, scalers.Sample, error)
	began   time.Time
	waves   sync.WaitGroup
	// yield lets the next round start.
	yield func()
}

// spawn takes a wave through a step in a goroutine of its own.
func (r *round) spawn(wave []*reading, step func([]*reading)) {
	if len(wave) == 0 {
		return
	}
	r.waves.Go(func() {
		if err := scalers.Guard(func() error { step(wave); return nil }); err != nil {
			for _, g := range wave {
				r.settle(g, scalers.Sample{}, err)
			}
		}
	})
}

func (r *round) settle(g *reading, sample scalers.Sample, err error) {
	if g.settled.Swap(true) {
		return
	}
	// A read that the client's end cuts short says nothing of the brokers.
	if err != nil && !errors.Is(err, errClosed) && !errors.Is(err, context.Canceled) {
		g.source.missed()
	}
	r.deliver(g.index, sample, err)
}

// sift returns the readings that have not failed. It settles the others, or
// starts them again.
func (r *round) sift(wave []*reading) []*reading {
	good := make([]*reading, 0, len(wave))
	var again []*reading
	var wait time.Duration
	for _, g := range wave {
		switch {
		case g.err == nil:
			good = append(good, g)
		case g.moved && g.tries < len(retryWaits) && r.ctx.Err() == nil && !errors.Is(g.err, scalers.ErrLogin):
			again, wait = append(again, g), max(wait, retryWaits[g.tries])
		default:
			r.settle(g, scalers.Sample{}, g.err)
		}
	}
	r.spawn(again, func(again []*reading) {
		select {
		case <-time.After(wait):
			for _, g := range again {
				g.err, g.moved, g.tries, g.topics, g.rows = nil, false, g.tries+1, nil, nil
			}
			r.locate(again)
		case <-r.ctx.Done():
			r.sift(again)
		}
	})
	return good
}

// locate finds each reading's coordinator, and its topic if it names one.
func (r *round) locate(wave []*reading) {
	var known, unknown []*reading
	for _, g := range wave {
		g.coordinator = g.source.coordinatorAddress()
		if g.coordinator != "" && (g.source.topic == "" || r.recallTopics(g)) {
			known = append(known, g)
		} else {
			unknown = append(unknown, g)
		}
	}
	r.spawn(unknown, func(unknown []*reading) {
		r.loadTopics(slices.DeleteFunc(slices.Clone(unknown), func(g *reading) bool { return g.source.topic == "" || r.recallTopics(g) }))
		unknown = r.sift(unknown)
		prepareLeaders(unknown)
		r.findCoordinators(unknown)
		r.askCoordinators(r.sift(unknown))
	})
	r.askCoordinators(known)
}

// prepareLeaders lets the logins to leaders run beside those to coordinators, and not after them.
func prepareLeaders(wave []*reading) {
	for _, g := range wave {
		for _, t := range g.topics {
			for _, p := range t.partitions {
				if p.leader != nil && !p.leader.lagging.Load() && g.source.only.contains(p.id) {
					p.leader.links.prepare()
				}
			}
		}
	}
}

// findTopics finds the topics of readings that name none, now that their commits and members are known.
func (r *round) findTopics(wave []*reading) {
	for _, g := range wave {
		if g.source.topic == "" && g.err == nil {
			g.names, g.notes, g.err = g.source.chooseTopics(g.commits, g.members, r.began)
		}
	}
	var known, unknown []*reading
	for _, g := range r.sift(wave) {
		if g.source.topic != "" || r.recallTopics(g) {
			known = append(known, g)
		} else {
			unknown = append(unknown, g)
		}
	}
	r.spawn(unknown, func(unknown []*reading) {
		r.loadTopics(unknown)
		r.askLeaders(r.sift(unknown))
	})
	r.askLeaders(known)
}

func (g *reading) topicNames() []string {
	if g.source.topic != "" {
		return []string{g.source.topic}
	}
	return g.names
}

// recallTopics fills in the reading's topics, and reports whether all were cached.
func (r *round) recallTopics(g *reading) bool {
	g.topics = nil
	for _, name := range g.topicNames() {
		t := r.cluster.cached(name, r.began)
		if t == nil {
			return false
		}
		g.topics = append(g.topics, t)
	}
	return true
}

func (r *round) loadTopics(wave []*reading) {
	if len(wave) == 0 {
		return
	}
	names := map[string]bool{}
	for _, g := range wave {
		for _, name := range g.topicNames() {
			names[name] = true
		}
	}
	found, err := r.cluster.load(r.ctx, slices.Collect(maps.Keys(names)))
	for _, g := range wave {
		if g.topics, g.err = nil, err; err != nil {
			continue
		}
		for _, name := range g.topicNames() {
			result := found[name]
			if result.err != nil && g.source.passOver(name, result.err, r.began) {
				continue
			}
			if g.err = result.err; g.err != nil {
				break
			}
			g.topics = append(g.topics, result.topic)
		}
	}
}

// finish turns rows into samples.
func (r *round) finish(wave []*reading) {
	for _, g := range wave {
		for i := range g.rows {
			if row := &g.rows[i]; row.err != nil {
				r.cluster.doubt(row.topic.name)
				g.err, g.moved = fmt.Errorf("partition %s: %w", row.name, row.err), true
			}
		}
	}
	var withCache []*reading
	for _, g := range r.sift(wave) {
		var reshaped bool
		g.sample, reshaped = g.source.observe(g.rows, g.members, r.began, time.Now())
		g.sample.Notes = g.notes
		if reshaped {
			for _, t := range g.topics {
				r.cluster.doubt(t.name)
			}
		}
		r.push.rearm(g.source)
		if g.source.wantsCache() {
			withCache = append(withCache, g)
		} else {
			r.settle(g, g.sample, nil)
		}
	}
	if len(withCache) > 0 {
		r.cache.annotate(r.ctx, withCache)
	}
	for _, g := range withCache {
		r.settle(g, g.sample, nil)
	}
}
