// Package watch keeps samples fresh at a cost that follows brokers, not triggers.
//
// Triggers with equal connections use one sharedClient, and those with equal sources on it
// one sharedSource, which holds the latest reading. A Subscription is one trigger's use of
// that. The last Subscription to close ends its source, and the last source its client.
package watch

import (
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Reading is the outcome of one read: a whole sample, or an error.
type Reading struct {
	// At is when the read began, and Done when it ended.
	At, Done time.Time
	Sample   scalers.Sample
	Err      error
	// Seq rises from one reading of a source to the next.
	Seq uint64
}

// A Watcher owns all clients.
type Watcher struct {
	log     *slog.Logger
	metrics *metrics
	loops   sync.WaitGroup

	mu      sync.Mutex
	clients map[ID]*sharedClient
}

// New returns a Watcher, and registers its metrics.
func New(log *slog.Logger, registry prometheus.Registerer) *Watcher {
	return &Watcher{log: log, metrics: newMetrics(registry), clients: map[ID]*sharedClient{}}
}

// Subscribe starts watching a target. notify gets each later reading, with no
// lock held, possibly out of order; it must not block.
func (w *Watcher) Subscribe(target *Target, notify func(*Reading)) *Subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.clients[target.Client]
	if c == nil {
		c = newSharedClient(target, w.log.With("scalerType", target.scalerType), w.metrics)
		w.clients[target.Client] = c
		w.metrics.connections.Inc()
		w.loops.Go(c.run)
	}
	target.connection = c.connector.connection // they are equal, so one copy will do
	s := &Subscription{watcher: w, client: c, notify: notify, answerAge: target.AnswerAge}
	c.add(target, s)
	return s
}

func (w *Watcher) unsubscribe(s *Subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.client.remove(s) {
		delete(w.clients, s.source.Client)
		w.metrics.connections.Dec()
		s.client.cancel()
	}
}

// Wait returns once the clients of closed Subscriptions are closed. Call it after
// closing the last one.
func (w *Watcher) Wait() { w.loops.Wait() }
