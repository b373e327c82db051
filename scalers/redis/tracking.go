package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// heartbeat is how often each tracker proves that its server is alive and still holds its keys.
	heartbeat = 2 * time.Second
	// trackerLinger is how long a tracker with no keys keeps its connection.
	trackerLinger = 30 * time.Second
)

var errKeyMoved = errors.New("another server now holds the key")

// A tracked source can only gain work through a write to one of a few keys.
type tracked interface {
	// probes returns a cheap read of each such key, or nothing if work can appear with no write.
	probes() []*command
}

// tracking pushes for lists, with Redis's client-side caching. A server announces the next
// write to each key that a tracking connection has read, so that takes nothing from the list.
type tracking struct {
	*pusher
	byAddress map[string]*tracker
	beating   bool
}

func newTracking(c *client) *tracking {
	return &tracking{pusher: newPusher(c), byAddress: map[string]*tracker{}}
}

func (all *tracking) add(probes []*command, wake func(), lost func(error)) (stop func(), err error) {
	if len(probes) == 0 {
		return nil, errors.New("its items fall due with no write")
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if err := errors.Join(all.refusal.Err(), all.life.Err()); err != nil {
		return nil, err
	}
	s, trackers := &subscriber{wake, lost}, make([]*tracker, len(probes))
	for i, probe := range probes {
		trackers[i] = all.trackerAt(all.topology.locate(probe.key))
		trackers[i].add(s, probe)
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		for i, probe := range probes {
			trackers[i].remove(s, probe.key)
		}
	}, nil
}

func (all *tracking) trackerAt(address string) *tracker {
	if !all.beating {
		all.beating = true
		all.running.Go(all.beat)
	}
	t := all.byAddress[address]
	if t == nil {
		ctx, cancel := context.WithCancelCause(all.life)
		t = &tracker{all: all, address: address, cancel: cancel, keys: map[string]*trackedKey{}, heard: time.Now(), kick: make(chan struct{}, 1)}
		all.byAddress[address] = t
		all.running.Go(func() { all.retire(t, scalers.Guard(func() error { return t.run(ctx) })) })
	}
	return t
}

// retire tells the subscribers of a tracker that has ended.
func (all *tracking) retire(t *tracker, cause error) {
	t.cancel(cause)
	if all.topology.doubt(); errors.Is(cause, scalers.ErrNoPush) {
		all.refusal.Refused(cause)
	}
	all.mu.Lock()
	if all.byAddress[t.address] == t {
		delete(all.byAddress, t.address)
	}
	subscribers := t.subscribersOf(slices.Collect(maps.Keys(t.keys))...)
	all.mu.Unlock()
	for _, s := range subscribers {
		s.lost(fmt.Errorf("tracking keys on %s: %w", t.address, cause))
	}
}

// beat runs while there are trackers. A server that has lost a slot or been deposed goes on
// answering and announces nothing, so each beat first asks who holds the keys.
func (all *tracking) beat() {
	for beating := true; beating && all.life.Err() == nil; {
		kit.Sleep(all.life, heartbeat)
		began := time.Now()
		ctx, cancel := context.WithTimeout(all.life, scalers.DefaultTimeout)
		all.topology.doubt()
		err := scalers.Guard(func() error { return all.topology.refresh(ctx) })
		cancel()

		all.mu.Lock()
		for address, t := range all.byAddress {
			switch {
			case len(t.keys) == 0 && time.Since(t.usedAt) > trackerLinger:
				delete(all.byAddress, address)
				t.cancel(nil)
			case err != nil:
				t.cancel(err)
			case t.misplaced():
				t.cancel(errKeyMoved)
			default:
				t.send(request{args: []any{"PING"}, beat: began})
			}
		}
		all.beating = len(all.byAddress) > 0
		beating = all.beating
		all.mu.Unlock()
	}
}

// heardUntil is scalers.Confirmer's, for the tracked sources.
func (all *tracking) heardUntil() time.Time {
	all.mu.Lock()
	defer all.mu.Unlock()
	until := time.Now()
	for _, t := range all.byAddress {
		if len(t.keys) > 0 && t.heard.Before(until) {
			until = t.heard
		}
	}
	return until
}
