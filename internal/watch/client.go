package watch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A sharedClient schedules the reads of all sources that share a client. Its mutex is never
// held across a call into a plugin or a subscriber.
type sharedClient struct {
	ctx       context.Context
	cancel    context.CancelFunc
	log       *slog.Logger
	metrics   *metrics
	epoch     time.Time
	kick      chan struct{}
	connector *connector

	logFailure, logPanic rate.Sometimes

	mu      sync.Mutex
	sources map[ID]*sharedSource
	// No source is due before nextDue, which spares most ticks a pass over them all.
	nextDue time.Time
	// Reads go in three queues, so that a flood in one does not hold up the others.
	polls, calls, wakes readQueue
	pushReviews         map[*sharedSource]struct{}
}

func newSharedClient(target *Target, log *slog.Logger, m *metrics) *sharedClient {
	c := &sharedClient{
		log: log, metrics: m, epoch: time.Now(), kick: make(chan struct{}, 1),
		logFailure:  rate.Sometimes{Interval: time.Minute},
		logPanic:    rate.Sometimes{Interval: time.Minute},
		sources:     map[ID]*sharedSource{},
		calls:       readQueue{gap: 100 * time.Millisecond},
		wakes:       readQueue{gap: 20 * time.Millisecond},
		pushReviews: map[*sharedSource]struct{}{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.connector = &connector{ctx: c.ctx, connection: target.connection, log: target.redactor.Logger(log)}
	return c
}

func (c *sharedClient) add(target *Target, s *Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	src := c.sources[target.id]
	if src == nil {
		src = &sharedSource{Target: target, ordinal: len(c.sources)}
		c.sources[target.id] = src
		c.metrics.sources.Inc()
	}
	s.source = src
	src.subscribers = append(src.subscribers, s)
	c.schedule(src)
}

// remove drops a subscriber, and reports whether that left the client unused.
func (c *sharedClient) remove(s *Subscription) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.setIdle(false)
	s.closed = true
	src := s.source
	src.subscribers = slices.DeleteFunc(slices.Clone(src.subscribers), func(other *Subscription) bool { return other == s })
	if len(src.subscribers) == 0 {
		delete(c.sources, src.id)
		c.metrics.sources.Dec()
	}
	return len(c.sources) == 0
}

func (c *sharedClient) poke() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

func (c *sharedClient) run() {
	ticker, queueTimer := time.NewTicker(tick), time.NewTimer(tick)
	defer ticker.Stop()
	defer queueTimer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			c.applyPushReviews()
			c.connector.close()
			return
		case <-ticker.C:
			c.confirm()
			c.enqueueDue()
		case <-queueTimer.C:
		case <-c.kick:
		}
		if wait := c.dispatch(); wait > 0 {
			queueTimer.Reset(wait)
		}
		c.applyPushReviews()
	}
}

func (c *sharedClient) enqueueDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Before(c.nextDue) {
		return
	}
	c.nextDue = now.Add(time.Hour)
	for _, src := range c.sources {
		if at, ok := src.dueAt(c.epoch); ok && !now.Before(at) {
			c.enqueue(&c.polls, src)
		} else {
			c.schedule(src)
		}
	}
}

// schedule follows any change that may bring a source's next read forward.
func (c *sharedClient) schedule(src *sharedSource) {
	if at, ok := src.dueAt(c.epoch); ok && at.Before(c.nextDue) {
		c.nextDue = at
	}
}

// enqueue asks for a read. A source that waits in another queue is read from there.
func (c *sharedClient) enqueue(to *readQueue, src *sharedSource) {
	if !src.queued {
		src.queued = true
		to.waiting = append(to.waiting, src)
		c.poke()
	}
}

// dispatch starts the reads that may start, and returns how long until more may, or 0.
func (c *sharedClient) dispatch() (wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, q := range []*readQueue{&c.wakes, &c.calls, &c.polls} {
		if len(q.waiting) == 0 {
			continue
		}
		if hold := q.hold(now); hold > 0 {
			if wait == 0 || hold < wait {
				wait = hold
			}
			continue
		}
		sources := q.take(now)
		for _, src := range sources {
			src.queued, src.lastStart = false, now
			src.reads++
		}
		go func() {
			c.readAll(q, sources)
			c.mu.Lock()
			defer c.mu.Unlock()
			q.running--
			c.poke()
		}()
	}
	return wait
}

// finish ends one read of a source, and tells its subscribers.
func (c *sharedClient) finish(src *sharedSource, began time.Time, sample scalers.Sample, err error) {
	r := &Reading{At: began, Done: time.Now(), Sample: sample}
	if err == nil {
		err = checkSample(sample)
	}
	if err != nil {
		r.Sample, r.Err = scalers.Sample{}, src.redactor.Error(err)
	}
	if c.ctx.Err() == nil {
		c.report(src, r)
	}
	pausedUntil := c.connector.pausedUntil()

	c.mu.Lock()
	src.reads--
	recorded := src.record(r, pausedUntil)
	c.schedule(src)
	c.reviewPush(src)
	subscribers := src.subscribers
	c.mu.Unlock()

	if recorded {
		for _, s := range subscribers {
			s.notify(r)
		}
	}
}
