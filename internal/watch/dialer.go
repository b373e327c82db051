package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// The longest pauses. They keep recovery within 10 s of a broker's return, and
// within a minute of a login's.
const (
	longestOutagePause  = 3 * time.Second
	longestRefusalPause = 50 * time.Second
	longestRetryAfter   = 10 * time.Minute
)

// A session is one client, from Connect to Close.
type session struct {
	ready  chan struct{} // closed once client or err is set
	client scalers.Client
	slots  *slots
	err    error
}

// A dialer keeps a link's client, and backs off from a broker that fails or refuses.
type dialer struct {
	ctx        context.Context
	connection scalers.Connection
	log        *slog.Logger
	closing    sync.WaitGroup

	mu       sync.Mutex
	current  *session
	closed   bool
	resumeAt time.Time
	cause    error // of the last pause
	outages  int   // in a row
	refusals int   // in a row: logins and throttling
	// After a refusal one read goes first, and the others wait for probe to close.
	wary  bool
	probe chan struct{}
}

// session returns the live session, and connects if there is none.
func (d *dialer) session() (*session, error) {
	d.mu.Lock()
	if err := d.blocked(); err != nil {
		d.mu.Unlock()
		return nil, err
	}
	s := d.current
	if s == nil {
		s = &session{ready: make(chan struct{})}
		d.current = s
		d.closing.Go(func() { d.connect(s) })
	}
	d.mu.Unlock()
	<-s.ready
	return s, s.err
}

func (d *dialer) blocked() error {
	switch {
	case d.closed:
		return context.Canceled
	case time.Now().Before(d.resumeAt):
		return d.cause
	}
	return nil
}

// connect settles s, in time even if the plugin ignores its context.
func (d *dialer) connect(s *session) {
	late := fmt.Errorf("the broker did not answer within %v", scalers.LoginTimeout)
	ctx, cancel := context.WithTimeoutCause(d.ctx, scalers.LoginTimeout, late)
	defer cancel()
	overdue := time.AfterFunc(scalers.LoginTimeout+grace, func() { d.settle(s, nil, late) })
	var client scalers.Client
	began, limit := time.Now(), scalers.DefaultMaxReads
	err := scalers.Guard(func() (err error) {
		client, err = d.connection.Connect(ctx, d.log)
		if limited, ok := client.(scalers.Limited); ok && err == nil {
			limit = limited.MaxReads()
		}
		return err
	})
	s.slots = newSlots(limit, time.Since(began))
	if kept := overdue.Stop() && d.settle(s, client, err); !kept && err == nil {
		d.closeClient(client)
	}
}

// settle ends the wait for s, and reports whether its client is now the live one.
func (d *dialer) settle(s *session, client scalers.Client, err error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer close(s.ready)
	if d.closed {
		err = context.Canceled
	}
	if err != nil {
		s.err, d.current = fmt.Errorf("connecting: %w", err), nil
		d.pause(s.err)
		return false
	}
	s.client = client
	return true
}

// admit lets a read go ahead on s, unless the link has paused since it was queued.
// If the read is to go alone, as a probe, it returns the function that ends the probe.
func (d *dialer) admit(s *session) (endProbe func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.probe != nil {
		probe := d.probe
		d.mu.Unlock()
		<-probe
		d.mu.Lock()
	}
	if err := d.blocked(); err != nil {
		return nil, err
	}
	if d.current != s {
		return nil, d.cause
	}
	if !d.wary {
		return nil, nil
	}
	d.wary, d.probe = false, make(chan struct{})
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		close(d.probe)
		d.probe = nil
	}, nil
}

// observe takes the outcome of a read on s.
func (d *dialer) observe(s *session, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != s {
		return
	}
	_, throttled := errors.AsType[*scalers.ThrottledError](err)
	switch paused := time.Now().Before(d.resumeAt); {
	case errors.Is(err, scalers.ErrLogin), errors.Is(err, scalers.ErrDisconnected):
		d.drop()
		d.pause(err)
	case throttled && !paused:
		d.pause(err)
	case err == nil && !paused:
		d.outages, d.refusals = 0, 0
	}
}

func (d *dialer) pause(cause error) {
	var wait time.Duration
	if throttle, ok := errors.AsType[*scalers.ThrottledError](cause); ok || errors.Is(cause, scalers.ErrLogin) {
		d.refusals++
		d.wary, wait = true, backoff(2*time.Second, longestRefusalPause, d.refusals)
		if ok {
			wait = max(wait, min(throttle.RetryAfter, longestRetryAfter))
		}
	} else {
		d.outages++
		wait = backoff(firstRetry, longestOutagePause, d.outages)
	}
	d.cause = cause
	if until := time.Now().Add(wait); until.After(d.resumeAt) {
		d.resumeAt = until
	}
}

func (d *dialer) pausedUntil() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.resumeAt
}

// live returns the connected session, or nil.
func (d *dialer) live() *session {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current == nil || d.current.client == nil {
		return nil
	}
	return d.current
}

func (d *dialer) drop() {
	if s := d.current; s != nil && s.client != nil {
		d.closing.Go(func() { d.closeClient(s.client) })
	}
	d.current = nil
}

func (d *dialer) closeClient(client scalers.Client) {
	// The error may quote the connection, and there is nothing to do about it.
	if scalers.Guard(func() error { return client.Close() }) != nil {
		d.log.Debug("a client did not close cleanly")
	}
}

// close returns once every client is closed.
func (d *dialer) close() {
	d.mu.Lock()
	d.closed = true
	d.drop()
	d.mu.Unlock()
	d.closing.Wait()
}
