// Package longpoll learns of new records with Fetch requests that wait for them.
// It knows partitions, offsets and leaders, and nothing of groups or lag.
package longpoll

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A Poller wakes subscribers when a record arrives at the end of one of their
// partitions. Each partition fires once, and Rearm arms it again.
type Poller struct {
	cluster *cluster.Cluster

	// mu guards the leaders, with their polls and waits, too.
	mu            sync.Mutex
	subscriptions map[*Waiter][]*subscription
	leaders       map[string]*leaderPoller // by the leader's address
	refusal       kit.Backoff
}

// A Waiter stands for one set of partitions, across its subscriptions. The zero value is ready to use.
type Waiter struct {
	wokeAt atomic.Int64 // in Unix nanoseconds
}

// Ends yields each partition's end as it was last read, after its leader's address.
type Ends = iter.Seq2[string, cluster.Position]

type subscription struct {
	waiter *Waiter
	ends   Ends
	wake   func()
	lost   func(error)
	waits  []*partitionWait
}

// A partitionWait is one subscription's wait for one partition to grow past an offset.
type partitionWait struct {
	subscription *subscription
	cluster.Position
	// leader is nil once the hold has fired.
	leader *leaderPoller
}

// New returns a Poller that ends with the cluster.
func New(c *cluster.Cluster) *Poller {
	return &Poller{cluster: c, refusal: kit.Backoff{First: kit.LongestPause}, subscriptions: map[*Waiter][]*subscription{}, leaders: map[string]*leaderPoller{}}
}

// Subscribe waits for records past the ends. wake, lost and stop are as for scalers.Pusher.
func (p *Poller) Subscribe(w *Waiter, ends Ends, wake func(), lost func(error)) (stop func(), err error) {
	if err := p.refusal.Err(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	sub := &subscription{waiter: w, ends: ends, wake: wake, lost: lost}
	p.subscriptions[w] = append(p.subscriptions[w], sub)
	p.arm(sub)
	return func() { p.unsubscribe(sub) }, nil
}

func (p *Poller) unsubscribe(sub *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range sub.waits {
		h.release()
	}
	sub.waits = nil
	p.subscriptions[sub.waiter] = slices.DeleteFunc(p.subscriptions[sub.waiter], func(other *subscription) bool { return other == sub })
	if len(p.subscriptions[sub.waiter]) == 0 {
		delete(p.subscriptions, sub.waiter)
	}
}

// Rearm moves the waiter's subscriptions to their ends and leaders, after a read has changed those.
func (p *Poller) Rearm(w *Waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sub := range p.subscriptions[w] {
		p.arm(sub)
	}
}

// HeardUntil is as for scalers.Confirmer.
func (p *Poller) HeardUntil() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := time.Now()
	for _, w := range p.leaders {
		for _, l := range append(w.steady[:], w.fresh) {
			if l.size > 0 && l.heard.Before(until) {
				until = l.heard
			}
		}
	}
	return until
}

func (p *Poller) arm(sub *subscription) {
	n := 0
	for leader, at := range sub.ends {
		if n == len(sub.waits) {
			sub.waits = append(sub.waits, &partitionWait{subscription: sub})
		}
		h := sub.waits[n]
		if h.leader == nil || h.leader.address != leader || h.Position != at {
			h.release()
			h.Position = at
			p.leaderAt(leader).add(h)
		}
		n++
	}
	for _, h := range sub.waits[n:] {
		h.release()
	}
	sub.waits = sub.waits[:n]
}

func (h *partitionWait) release() {
	if h.leader != nil {
		h.leader.remove(h)
	}
}

func (p *Poller) leaderAt(address string) *leaderPoller {
	w := p.leaders[address]
	if w == nil {
		w = newLeaderPoller(p, address)
		p.leaders[address] = w
	}
	return w
}
