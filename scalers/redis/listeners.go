package redis

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxListeners is the most blocking reads on one cluster node, where each can
	// cover one slot. With poolSize it keeps a node under 10 connections.
	maxListeners = 6
	// refusalTime is how long a server's refusal of XREAD is remembered.
	refusalTime = time.Minute
)

// listeners shares out the idle streams among blocking reads: one for a server,
// or one for each slot of a cluster.
type listeners struct {
	*client
	log     *slog.Logger
	running sync.WaitGroup

	mu        sync.Mutex
	bySlot    map[int64]*listener
	refusal   error
	refusedAt time.Time
}

// A waiter is one call of Notify.
type waiter struct {
	stream *stream
	wake   func()
}

func newListeners(c *client, log *slog.Logger) *listeners {
	return &listeners{client: c, log: log, bySlot: map[int64]*listener{}}
}

func (all *listeners) close() {
	all.mu.Lock()
	all.end()
	all.mu.Unlock()
	all.running.Wait()
}

func (all *listeners) add(s *stream, wake func()) (stop func(), err error) {
	var slot int64
	if _, clustered := all.topology.(*cluster); clustered {
		slot = slotOf(s.name)
	}
	if err := cmp.Or(all.refused(), s.unheard()); err != nil {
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
	w := &waiter{s, wake}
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
		all: all, key: key, stop: stop, waiters: map[*waiter]struct{}{},
		joined: make(chan struct{}, 1), cuts: rate.NewLimiter(rate.Every(time.Second), cutBurst),
	}
	all.running.Go(func() { l.run(ctx) })
	return l, nil
}

// refuse rules out blocking reads for a while.
func (all *listeners) refuse(err error) {
	all.log.Debug("polling idle streams", "reason", err)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.refusal, all.refusedAt = err, time.Now()
}

func (all *listeners) refused() error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if time.Since(all.refusedAt) > refusalTime {
		return nil
	}
	return all.refusal
}
