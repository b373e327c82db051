package redis

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxListeners is the most blocking reads on one cluster node, where each can
// cover one slot. With poolSize it keeps a node under 10 connections.
const maxListeners = 6

// listeners shares out the idle streams among blocking reads: one for a server,
// or one for each slot of a cluster.
type listeners struct {
	*pusher
	bySlot map[int64]*listener
}

// A waiter subscribes to a stream.
type waiter struct {
	subscriber
	stream *stream
}

func newListeners(c *client) *listeners {
	return &listeners{pusher: newPusher(c), bySlot: map[int64]*listener{}}
}

func (all *listeners) add(s *stream, wake func(), lost func(error)) (stop func(), err error) {
	var slot int64
	if _, clustered := all.topology.(*cluster); clustered {
		slot = slotOf(s.name)
	}
	if err := cmp.Or(all.refusal.Err(), s.unheard()); err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	l := all.bySlot[slot]
	if l == nil {
		if l, err = all.start(s.name); err != nil {
			return nil, err
		}
		all.bySlot[slot] = l
	}
	w := &waiter{subscriber{wake, lost}, s}
	l.waiters[w] = struct{}{}
	select {
	case l.joined <- struct{}{}:
	default:
	}
	return sync.OnceFunc(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if delete(l.waiters, w); len(l.waiters) == 0 {
			delete(all.bySlot, slot)
			l.stop()
		}
	}), nil
}

// start runs a listener on the server that holds key.
func (all *listeners) start(key string) (*listener, error) {
	if err := all.life.Err(); err != nil {
		return nil, err
	}
	address, neighbours := all.topology.locate(key), 0
	for _, other := range all.bySlot {
		if all.topology.locate(other.key) == address {
			neighbours++
		}
	}
	if neighbours >= maxListeners {
		return nil, fmt.Errorf("%s has blocking reads on %d slots already; streams with one {hash tag} would share one", address, maxListeners)
	}
	ctx, stop := context.WithCancel(all.life)
	l := &listener{
		all: all, key: key, stop: stop, heard: time.Now(), waiters: map[*waiter]struct{}{},
		joined: make(chan struct{}, 1), cuts: rate.NewLimiter(rate.Every(time.Second), cutBurst),
	}
	all.running.Go(func() { l.run(ctx) })
	return l, nil
}

// heardUntil is scalers.Confirmer's, for the streams.
func (all *listeners) heardUntil() time.Time {
	all.mu.Lock()
	defer all.mu.Unlock()
	until := time.Now()
	for _, l := range all.bySlot {
		if l.heard.Before(until) {
			until = l.heard
		}
	}
	return until
}
