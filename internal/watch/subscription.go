package watch

import (
	"context"
	"sync"
	"time"
)

// A Subscription is one trigger's hold on a feed.
type Subscription struct {
	watcher   *Watcher
	link      *link
	feed      *feed
	notify    func(*Reading)
	close     sync.Once
	answerAge time.Duration

	idle, closed bool // guarded by link.mu
}

// Latest returns the reading that answers a call now, or nil if one must be waited for.
func (s *Subscription) Latest() *Reading {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.feed.answer(time.Now(), s.answerAge)
}

// Begin starts the feed's first read if it has had none, and returns Latest.
func (s *Subscription) Begin() *Reading {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if f := s.feed; f.last == nil && f.reads == 0 {
		s.link.enqueue(&s.link.calls, f)
	}
	return s.feed.answer(time.Now(), s.answerAge)
}

// Fresh returns a reading that may answer a call, and starts a read if there is
// none. It returns nil if ctx ends first; the read goes on for the next call.
func (s *Subscription) Fresh(ctx context.Context) *Reading {
	l, f := s.link, s.feed
	l.mu.Lock()
	if r := f.answer(time.Now(), s.answerAge); r != nil {
		l.mu.Unlock()
		return r
	}
	if f.reads == 0 {
		l.enqueue(&l.calls, f)
	}
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	changed := f.changed
	l.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil
	case <-changed:
		l.mu.Lock()
		defer l.mu.Unlock()
		return f.last
	}
}

// SetIdle says whether someone is waiting to hear of the first message. While
// anyone is, the feed is pushed to, or polled more often.
func (s *Subscription) SetIdle(idle bool) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.setIdle(idle && !s.closed)
}

func (s *Subscription) setIdle(idle bool) {
	if idle == s.idle {
		return
	}
	if s.idle = idle; idle {
		s.feed.idlers++
	} else if s.feed.idlers--; s.feed.idlers == 0 {
		s.feed.push.calm()
	}
	s.link.schedule(s.feed)
	s.link.reviewPush(s.feed)
}

// Resumable returns a Target that reads on, after Close, with the Source that has been
// read so far and so with its state. That may be another subscriber's.
func (s *Subscription) Resumable(own *Target) *Target {
	resumed := *own
	resumed.source = s.feed.source
	return &resumed
}

// Close releases the feed.
func (s *Subscription) Close() { s.close.Do(func() { s.watcher.unsubscribe(s) }) }
