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

// A link schedules the reads of all feeds that share a client. Its mutex is never
// held across a call into a plugin or a subscriber.
type link struct {
	ctx     context.Context
	cancel  context.CancelFunc
	log     *slog.Logger
	metrics *metrics
	epoch   time.Time
	kick    chan struct{}
	dialer  *dialer

	logFailure, logPanic rate.Sometimes

	mu    sync.Mutex
	feeds map[ID]*feed
	// No feed is due before nextDue, which spares most ticks a pass over them all.
	nextDue time.Time
	// Reads go in three lanes, so that a flood in one does not hold up the others.
	polls, calls, wakes lane
	pushReviews         map[*feed]struct{}
}

func newLink(target *Target, log *slog.Logger, m *metrics) *link {
	l := &link{
		log: log, metrics: m, epoch: time.Now(), kick: make(chan struct{}, 1),
		logFailure:  rate.Sometimes{Interval: time.Minute},
		logPanic:    rate.Sometimes{Interval: time.Minute},
		feeds:       map[ID]*feed{},
		calls:       lane{gap: 100 * time.Millisecond},
		wakes:       lane{gap: 20 * time.Millisecond},
		pushReviews: map[*feed]struct{}{},
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.dialer = &dialer{ctx: l.ctx, connection: target.connection, log: target.redactor.Logger(log)}
	return l
}

func (l *link) add(target *Target, s *Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.feeds[target.id]
	if f == nil {
		f = &feed{Target: target}
		l.feeds[target.id] = f
		l.metrics.sources.Inc()
	}
	s.feed = f
	f.subscribers = append(f.subscribers, s)
}

// remove drops a subscriber, and reports whether that left the link unused.
func (l *link) remove(s *Subscription) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.setIdle(false)
	s.closed = true
	f := s.feed
	f.subscribers = slices.DeleteFunc(slices.Clone(f.subscribers), func(other *Subscription) bool { return other == s })
	if len(f.subscribers) == 0 {
		delete(l.feeds, f.id)
		l.metrics.sources.Dec()
	}
	return len(l.feeds) == 0
}

func (l *link) poke() {
	select {
	case l.kick <- struct{}{}:
	default:
	}
}

func (l *link) run() {
	ticker, laneTimer := time.NewTicker(tick), time.NewTimer(tick)
	defer ticker.Stop()
	defer laneTimer.Stop()
	for {
		select {
		case <-l.ctx.Done():
			l.applyPushReviews()
			l.dialer.close()
			return
		case <-ticker.C:
			l.enqueueDue()
		case <-laneTimer.C:
		case <-l.kick:
		}
		if wait := l.dispatch(); wait > 0 {
			laneTimer.Reset(wait)
		}
		l.applyPushReviews()
	}
}

func (l *link) enqueueDue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Before(l.nextDue) {
		return
	}
	l.nextDue = now.Add(time.Hour)
	for _, f := range l.feeds {
		if at, ok := f.dueAt(l.epoch); ok && !now.Before(at) {
			l.enqueue(&l.polls, f)
		} else {
			l.schedule(f)
		}
	}
}

// schedule follows any change that may bring a feed's next read forward.
func (l *link) schedule(f *feed) {
	if at, ok := f.dueAt(l.epoch); ok && at.Before(l.nextDue) {
		l.nextDue = at
	}
}

// enqueue asks for a read. A feed that waits in another lane is read from there.
func (l *link) enqueue(to *lane, f *feed) {
	if !f.queued {
		f.queued = true
		to.waiting = append(to.waiting, f)
		l.poke()
	}
}

// dispatch starts the reads that may start, and returns how long until more may, or 0.
func (l *link) dispatch() (wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, ln := range []*lane{&l.wakes, &l.calls, &l.polls} {
		if len(ln.waiting) == 0 {
			continue
		}
		if hold := ln.hold(now); hold > 0 {
			if wait == 0 || hold < wait {
				wait = hold
			}
			continue
		}
		feeds := ln.take(now)
		for _, f := range feeds {
			f.queued, f.lastStart = false, now
			f.reads++
		}
		go func() {
			l.readAll(ln, feeds)
			l.mu.Lock()
			defer l.mu.Unlock()
			ln.running--
			l.poke()
		}()
	}
	return wait
}

// finish ends one read of a feed, and tells its subscribers.
func (l *link) finish(f *feed, began time.Time, sample scalers.Sample, err error) {
	r := &Reading{At: began, Done: time.Now(), Sample: sample}
	if err == nil {
		err = checkSample(sample)
	}
	if err != nil {
		r.Sample, r.Err = scalers.Sample{}, f.redactor.Error(err)
	}
	pausedUntil := l.dialer.pausedUntil()

	l.mu.Lock()
	f.reads--
	recorded := f.record(r, pausedUntil)
	l.schedule(f)
	l.reviewPush(f)
	subscribers := f.subscribers
	l.mu.Unlock()

	if l.ctx.Err() == nil {
		l.report(f, r)
	}
	if recorded {
		for _, s := range subscribers {
			s.notify(r)
		}
	}
}
