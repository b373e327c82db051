// Package watch keeps samples fresh at a cost that follows brokers, not triggers.
//
// A link is one shared client. A feed is one source on a link, with its latest
// reading. A Subscription is one trigger's hold on a feed. The last Subscription
// to close takes its feed with it, and the last feed its link and sockets.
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
	// Seq rises from one reading of a feed to the next.
	Seq uint64
}

// A Watcher owns all links.
type Watcher struct {
	log     *slog.Logger
	metrics *metrics
	loops   sync.WaitGroup

	mu    sync.Mutex
	links map[ID]*link
}

// New returns a Watcher, and registers its metrics.
func New(log *slog.Logger, registry prometheus.Registerer) *Watcher {
	return &Watcher{log: log, metrics: newMetrics(registry), links: map[ID]*link{}}
}

// Subscribe starts watching a target. notify gets each later reading, with no
// lock held, possibly out of order; it must not block.
func (w *Watcher) Subscribe(target *Target, notify func(*Reading)) *Subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.links[target.Link]
	if l == nil {
		l = newLink(target, w.log.With("scalerType", target.scalerType), w.metrics)
		w.links[target.Link] = l
		w.metrics.connections.Inc()
		w.loops.Go(l.run)
	}
	target.connection = l.dialer.connection // they are equal, so one copy will do
	s := &Subscription{watcher: w, link: l, notify: notify, answerAge: target.AnswerAge}
	l.add(target, s)
	return s
}

func (w *Watcher) unsubscribe(s *Subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.link.remove(s) {
		delete(w.links, s.feed.Link)
		w.metrics.connections.Dec()
		s.link.cancel()
	}
}

// Wait returns once the clients of closed Subscriptions are closed. Call it after
// closing the last one.
func (w *Watcher) Wait() { w.loops.Wait() }
