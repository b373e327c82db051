package watch

import (
	"context"
	"sync"
	"time"
)

// A Subscription is one trigger's hold on a source.
type Subscription struct {
	watcher   *Watcher
	client    *sharedClient
	source    *sharedSource
	notify    func(*Reading)
	close     sync.Once
	answerAge time.Duration

	idle, closed bool // guarded by client.mu
}

// Latest returns the reading that answers a call now, or nil if one must be waited for.
func (s *Subscription) Latest() *Reading {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.source.answer(time.Now(), s.answerAge)
}

// Begin starts the source's first read if it has had none, and returns Latest.
func (s *Subscription) Begin() *Reading {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	if src := s.source; src.last == nil && src.reads == 0 {
		s.client.enqueue(&s.client.calls, src)
	}
	return s.source.answer(time.Now(), s.answerAge)
}

// Fresh returns a reading that may answer a call, and starts a read if there is
// none. It returns nil if ctx ends first; the read goes on for the next call.
func (s *Subscription) Fresh(ctx context.Context) *Reading {
	c, src := s.client, s.source
	c.mu.Lock()
	if r := src.answer(time.Now(), s.answerAge); r != nil {
		c.mu.Unlock()
		return r
	}
	if src.reads == 0 {
		c.enqueue(&c.calls, src)
	}
	if src.changed == nil {
		src.changed = make(chan struct{})
	}
	changed := src.changed
	c.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil
	case <-changed:
		c.mu.Lock()
		defer c.mu.Unlock()
		return src.last
	}
}

// SetIdle says whether someone is waiting to hear of the first message. While
// anyone is, the source is pushed to, or polled more often.
func (s *Subscription) SetIdle(idle bool) {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.setIdle(idle && !s.closed)
}

func (s *Subscription) setIdle(idle bool) {
	if idle == s.idle {
		return
	}
	if s.idle = idle; idle {
		s.source.idleSubscribers++
	} else if s.source.idleSubscribers--; s.source.idleSubscribers == 0 {
		s.source.push.calm()
	}
	s.client.schedule(s.source)
	s.client.reviewPush(s.source)
}

// Resumable returns a Target that reads on, after Close, with the Source that has been
// read so far and so with its state. That may be another subscriber's.
func (s *Subscription) Resumable(own *Target) *Target {
	resumed := *own
	resumed.source = s.source.source
	return &resumed
}

// Close releases the source.
func (s *Subscription) Close() { s.close.Do(func() { s.watcher.unsubscribe(s) }) }
