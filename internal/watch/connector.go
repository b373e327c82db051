package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// longestOutagePause keeps recovery within 10 s of a broker's return.
	longestOutagePause = 3 * time.Second
	longestRetryAfter  = 10 * time.Minute
)

// A generation is one client, from Connect to Close.
type generation struct {
	ready  chan struct{} // closed once client or err is set
	client scalers.Client
	slots  *slots
	err    error
	// heardUntil is the last word of a scalers.Confirmer. The sharedClient's mutex guards it.
	heardUntil time.Time
}

// A connector keeps the plugin's client, and backs off from a broker that fails or refuses.
type connector struct {
	ctx        context.Context
	connection scalers.Connection
	log        *slog.Logger
	closing    sync.WaitGroup

	mu       sync.Mutex
	current  *generation
	closed   bool
	resumeAt time.Time
	cause    error       // of the last pause
	outages  int         // in a row
	refusals kit.Backoff // logins and throttling
	// After a refusal one read goes first, and the others wait for probe to close.
	probeNext bool
	probe     chan struct{}
}

// connected returns the live generation, and connects if there is none.
func (c *connector) connected() (*generation, error) {
	c.mu.Lock()
	if err := c.blocked(); err != nil {
		c.mu.Unlock()
		return nil, err
	}
	s := c.current
	if s == nil {
		s = &generation{ready: make(chan struct{})}
		c.current = s
		c.closing.Go(func() { c.connect(s) })
	}
	c.mu.Unlock()
	<-s.ready
	return s, s.err
}

func (c *connector) blocked() error {
	switch {
	case c.closed:
		return context.Canceled
	case time.Now().Before(c.resumeAt):
		return c.cause
	}
	return nil
}

// connect settles s, in time even if the plugin ignores its context.
func (c *connector) connect(s *generation) {
	late := fmt.Errorf("the broker did not answer within %v", scalers.LoginTimeout)
	ctx, cancel := context.WithTimeoutCause(c.ctx, scalers.LoginTimeout, late)
	defer cancel()
	overdue := time.AfterFunc(scalers.LoginTimeout+grace, func() { c.settle(s, nil, late) })
	var client scalers.Client
	began, limit := time.Now(), scalers.DefaultMaxReads
	err := scalers.Guard(func() (err error) {
		client, err = c.connection.Connect(ctx, c.log)
		if limited, ok := client.(scalers.Limited); ok && err == nil {
			limit = limited.MaxReads()
		}
		return err
	})
	s.slots = newSlots(limit, time.Since(began))
	if kept := overdue.Stop() && c.settle(s, client, err); !kept && err == nil {
		c.closeClient(client)
	}
}

// settle ends the wait for s, and reports whether its client is now the live one.
func (c *connector) settle(s *generation, client scalers.Client, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(s.ready)
	if c.closed {
		err = context.Canceled
	}
	if err != nil {
		s.err, c.current = fmt.Errorf("connecting: %w", err), nil
		c.pause(s.err)
		return false
	}
	s.client = client
	return true
}

// admit lets a read go ahead on s, unless the client has paused since it was queued.
// If the read is to go alone, as a probe, it returns the function that ends the probe.
func (c *connector) admit(s *generation) (endProbe func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.probe != nil {
		probe := c.probe
		c.mu.Unlock()
		<-probe
		c.mu.Lock()
	}
	if err := c.blocked(); err != nil {
		return nil, err
	}
	if c.current != s {
		return nil, c.cause
	}
	if !c.probeNext {
		return nil, nil
	}
	c.probeNext, c.probe = false, make(chan struct{})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.probe)
		c.probe = nil
	}, nil
}

// observe takes the outcome of a read on s.
func (c *connector) observe(s *generation, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != s {
		return
	}
	_, throttled := errors.AsType[*scalers.ThrottledError](err)
	switch paused := time.Now().Before(c.resumeAt); {
	case errors.Is(err, scalers.ErrLogin), errors.Is(err, scalers.ErrDisconnected):
		c.drop()
		c.pause(err)
	case throttled && !paused:
		c.pause(err)
	case err == nil && !paused:
		c.outages = 0
		c.refusals.Accepted()
	}
}

func (c *connector) pause(cause error) {
	var wait time.Duration
	if throttle, ok := errors.AsType[*scalers.ThrottledError](cause); ok || errors.Is(cause, scalers.ErrLogin) {
		c.probeNext, wait = true, c.refusals.Refused(cause)
		if ok {
			wait = max(wait, min(throttle.RetryAfter, longestRetryAfter))
		}
	} else {
		c.outages++
		wait = backoff(firstRetry, longestOutagePause, c.outages)
	}
	c.cause = cause
	if until := time.Now().Add(wait); until.After(c.resumeAt) {
		c.resumeAt = until
	}
}

func (c *connector) pausedUntil() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resumeAt
}

// live returns the connected generation, or nil.
func (c *connector) live() *generation {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil || c.current.client == nil {
		return nil
	}
	return c.current
}

func (c *connector) drop() {
	if s := c.current; s != nil && s.client != nil {
		c.closing.Go(func() { c.closeClient(s.client) })
	}
	c.current = nil
}

func (c *connector) closeClient(client scalers.Client) {
	// The error may quote the connection, and there is nothing to do about it.
	if scalers.Guard(func() error { return client.Close() }) != nil {
		c.log.Debug("a client did not close cleanly")
	}
}

// close returns once every client is closed.
func (c *connector) close() {
	c.mu.Lock()
	c.closed = true
	c.drop()
	c.mu.Unlock()
	c.closing.Wait()
}
