package watch

import (
	"errors"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// The gap between a source's wake reads triples, from firstWakeGap, for as long
	// as they leave it idle. Past longestWakeGap the source is merely noisy, as with
	// a trickle below the activation threshold, and the regular poll takes over.
	firstWakeGap   = 2 * time.Millisecond
	longestWakeGap = time.Second
	// pushRest is the longest wait before push is tried again, and the silence after
	// which earlier false alarms are forgotten.
	pushRest = time.Minute
)

// push is a source's subscription to its broker's wakes.
type push struct {
	generation *generation // that stop belongs to
	stop       func()
	// attempt numbers the subscriptions, so that an old one's loss is ignored.
	attempt int
	// losses counts those that failed within pushRest of since, when they began.
	losses int
	since  time.Time
	// failed says that the last one did, so that only polling can find work.
	failed    bool
	restUntil time.Time

	// woken is when the last wake came, though it may not have been acted on.
	woken    time.Time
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

// wantsPush returns the generation that should be notifying the source, or nil.
func (c *sharedClient) wantsPush(src *sharedSource) *generation {
	if src.idleSubscribers == 0 || src.onDemand || src.last == nil || src.last.Err != nil || time.Now().Before(src.push.restUntil) {
		return nil
	}
	return c.connector.live()
}

// reviewPush has the client's loop start or stop the source's push, if that is needed.
func (c *sharedClient) reviewPush(src *sharedSource) {
	if c.wantsPush(src) != src.push.generation {
		c.pushReviews[src] = struct{}{}
		c.poke()
	}
}

// applyPushReviews runs only in the client's loop, so calls for one source keep their order.
func (c *sharedClient) applyPushReviews() {
	c.mu.Lock()
	sources := c.pushReviews
	if len(sources) > 0 {
		c.pushReviews = map[*sharedSource]struct{}{}
	} else {
		sources = nil
	}
	c.mu.Unlock()
	for src := range sources {
		c.applyPush(src)
	}
}

func (c *sharedClient) applyPush(src *sharedSource) {
	c.mu.Lock()
	want, stop := c.wantsPush(src), src.push.stop
	if want == src.push.generation {
		c.mu.Unlock()
		return
	}
	src.push.generation, src.push.stop = want, nil
	src.push.attempt++
	c.schedule(src)
	attempt := src.push.attempt
	if want != nil {
		src.push.failed, src.push.since = false, time.Now()
	}
	c.mu.Unlock()

	err := scalers.Guard(func() (err error) {
		if stop != nil {
			stop()
		}
		if stop = nil; want == nil {
			return nil
		}
		stop, err = scalers.StartPush(want.client, src.source, func() { c.wake(src) }, func(err error) { c.losePush(src, attempt, err) })
		return err
	})
	if err != nil {
		c.losePush(src, attempt, errors.Join(scalers.ErrNoPush, err))
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	src.push.stop, src.push.since = stop, time.Now()
}

// losePush has the source polled until push is worth another try.
func (c *sharedClient) losePush(src *sharedSource, attempt int, cause error) {
	c.log.Debug("polling in place of push", "source", src.name, "reason", src.redactor.Error(cause))
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &src.push
	if attempt != p.attempt || p.failed {
		return
	}
	if p.losses++; time.Since(p.since) > pushRest {
		p.losses = 1
	}
	rest := backoff(firstRetry, pushRest, p.losses)
	if errors.Is(cause, scalers.ErrNoPush) {
		rest = pushRest
	}
	p.failed, p.restUntil = true, time.Now().Add(rest)
	c.schedule(src)
	c.reviewPush(src)
}

func (c *sharedClient) wake(src *sharedSource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, now := &src.push, time.Now()
	p.woken = now
	defer c.schedule(src) // a source that is not read now must stop resting
	if src.idleSubscribers == 0 || src.queued || p.delayed || now.Before(p.restUntil) {
		return
	}
	if now.Sub(p.lastWake) > pushRest {
		p.gap = 0
	}
	if p.gap > longestWakeGap {
		p.restUntil = now.Add(pushRest)
		c.reviewPush(src)
	} else if wait := p.lastWake.Add(p.gap).Sub(now); wait > 0 {
		p.delayed = true
		time.AfterFunc(wait, func() {
			c.mu.Lock()
			p.delayed = false
			c.mu.Unlock()
			c.wake(src)
		})
		return
	}
	p.lastWake, p.gap = now, max(firstWakeGap, 3*p.gap)
	c.metrics.wakes.WithLabelValues(src.scalerType).Inc()
	c.enqueue(&c.wakes, src)
}
