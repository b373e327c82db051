package watch

import (
	"errors"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// The gap between a feed's wake reads triples, from firstWakeGap, for as long
	// as they leave it idle. Past longestWakeGap the source is merely noisy, as with
	// a trickle below the activation threshold, and the regular poll takes over.
	firstWakeGap   = 2 * time.Millisecond
	longestWakeGap = time.Second
	// pushRest is the wait before Notify is tried again, and the silence after
	// which earlier false alarms are forgotten.
	pushRest = time.Minute
)

var errNoPush = errors.New("the scaler cannot push")

// push is a feed's state towards a scalers.Notifier.
type push struct {
	session *session // that stop belongs to
	stop    func()
	// failed says that the last Notify did, so that only polling can find work.
	failed    bool
	restUntil time.Time

	gap      time.Duration
	lastWake time.Time
	delayed  bool // a wake is waiting for the gap to pass
}

// calm forgets false alarms, as the source has turned out to hold work.
func (p *push) calm() {
	p.gap = 0
	if !p.failed {
		p.restUntil = time.Time{}
	}
}

// wantsPush returns the session that should be notifying the feed, or nil.
func (l *link) wantsPush(f *feed) *session {
	if f.idlers == 0 || f.onDemand || f.last == nil || f.last.Err != nil || time.Now().Before(f.push.restUntil) {
		return nil
	}
	return l.dialer.live()
}

// reviewPush has the link's loop start or stop the feed's push, if that is needed.
func (l *link) reviewPush(f *feed) {
	if l.wantsPush(f) != f.push.session {
		l.pushReviews[f] = struct{}{}
		l.poke()
	}
}

// applyPushReviews runs only in the link's loop, so calls for one feed keep their order.
func (l *link) applyPushReviews() {
	l.mu.Lock()
	feeds := l.pushReviews
	if len(feeds) > 0 {
		l.pushReviews = map[*feed]struct{}{}
	} else {
		feeds = nil
	}
	l.mu.Unlock()
	for f := range feeds {
		l.applyPush(f)
	}
}

func (l *link) applyPush(f *feed) {
	l.mu.Lock()
	want, stop := l.wantsPush(f), f.push.stop
	if want == f.push.session {
		l.mu.Unlock()
		return
	}
	f.push.session, f.push.stop = want, nil
	l.mu.Unlock()

	err := scalers.Guard(func() (err error) {
		if stop != nil {
			stop()
		}
		if stop = nil; want == nil {
			return nil
		}
		notifier, ok := want.client.(scalers.Notifier)
		if !ok {
			return errNoPush
		}
		stop, err = notifier.Notify(f.source, func() { l.wake(f) })
		return err
	})
	if err != nil && !errors.Is(err, errNoPush) {
		l.log.Debug("polling in place of push", "source", f.name, "reason", f.redactor.Error(err))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		f.push.session, f.push.failed, f.push.restUntil = nil, true, time.Now().Add(pushRest)
		l.schedule(f)
	} else if want != nil {
		f.push.stop, f.push.failed = stop, false
	}
}

func (l *link) wake(f *feed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, now := &f.push, time.Now()
	if f.idlers == 0 || f.queued || p.delayed || now.Before(p.restUntil) {
		return
	}
	if now.Sub(p.lastWake) > pushRest {
		p.gap = 0
	}
	if p.gap > longestWakeGap {
		p.restUntil = now.Add(pushRest)
		l.reviewPush(f)
	} else if wait := p.lastWake.Add(p.gap).Sub(now); wait > 0 {
		p.delayed = true
		time.AfterFunc(wait, func() {
			l.mu.Lock()
			p.delayed = false
			l.mu.Unlock()
			l.wake(f)
		})
		return
	}
	p.lastWake, p.gap = now, max(firstWakeGap, 3*p.gap)
	l.metrics.wakes.WithLabelValues(f.scalerType).Inc()
	l.enqueue(&l.wakes, f)
}
