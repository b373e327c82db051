package faults

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const (
	nodes, partitions = 3, 3
	// The user "steady" always gets in, and "revocable" has its password changed.
	password = "open-sesame"
)

// A route is one way for our servers to reach a broker, so one client in each.
type route struct {
	name string
	keys map[string]string
	// disturbed is when something that only this route needs is broken.
	disturbed []*periods
	// targets is what is read this way. If it is nil, each queue is read by name.
	targets []target
	// lags is how old the broker's own figures may be this way, by kind of queue.
	lags map[string]time.Duration
	// doubts is when a zero may be an error this way, by kind of queue.
	doubts map[string]doubt
	// steadyOnly leaves the route to the front whose server never stops.
	steadyOnly bool
}

// A target is the queues that one trigger counts, and the keys that say so.
type target struct {
	name   string
	keys   map[string]string
	queues []*queue
}

func byName(queues []*queue) (targets []target) {
	for _, q := range queues {
		targets = append(targets, target{q.name, q.store.keys(), []*queue{q}})
	}
	return targets
}

// A broker is a cluster or a server, with the routes to it and the queues on it.
type broker struct {
	name   string
	routes []*route
	link   link
	// When faults may fail all its triggers, those behind link, and the revocable user's.
	disturbed, linkDown, revoked periods

	// faults are its own. Those of links, logins and queues are the same for all brokers.
	faults      []fault
	setPassword func(t *testing.T, password string)
	// vary changes a trigger's keys so that it may get a client of its own.
	vary func(keys map[string]string)

	queues, remade []*queue
	// traffic changes and witnesses the queues.
	traffic  []func(context.Context)
	triggers []*trigger
}

type node struct {
	*harness.Process
	restart func(testing.TB)
}

// A kind is a kind of queue.
type kind struct {
	name     string
	newStore func(name string) store
}

// route adds a route, which fails only with the broker and at the given times.
func (b *broker) route(name string, keys map[string]string, disturbed ...*periods) *route {
	r := &route{name: name, keys: keys, disturbed: disturbed}
	b.routes = append(b.routes, r)
	return r
}

// fill creates a flowing and a remade queue of each kind, and three tidal ones in all.
func (b *broker) fill(t *testing.T, kinds ...kind) {
	add := func(k kind, role string, backlog int) *queue {
		name := k.name + "-" + role
		q := &queue{name: name, kind: k.name, store: k.newStore(name)}
		q.create(t, backlog)
		b.queues, b.traffic = append(b.queues, q), append(b.traffic, q.witness)
		return q
	}
	for _, k := range kinds {
		flowing, remade := add(k, "flowing", 300), add(k, "remade", 60)
		b.traffic, b.remade = append(b.traffic, flowing.flow), append(b.remade, remade)
	}
	for i := range 3 {
		q := add(kinds[i%len(kinds)], fmt.Sprint("tidal-", i), 0)
		b.traffic = append(b.traffic, func(ctx context.Context) { q.tide(ctx, time.Duration(i+1)*18*time.Second) })
	}
}

func (b *broker) addTriggers(f *front) {
	for _, r := range b.routes {
		if r.steadyOnly && !f.steady {
			continue
		}
		targets := r.targets
		if targets == nil {
			targets = byName(b.queues)
		}
		for _, on := range targets {
			tr := newTrigger(f, b, r, on)
			if !f.steady { // each restart makes it new
				tr.begun.add(time.Now(), time.Time{})
			}
			b.triggers = append(b.triggers, tr)
		}
	}
}
