package triggers

import (
	"context"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A stream is one of KEDA's, as an entry knows it.
type stream struct {
	// origin is the trigger that KEDA opened it with. Its entry may be a later version.
	origin  refID
	changed chan struct{}
}

func (s *stream) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// StreamActivity calls wake each time that the trigger turns active, until ctx ends,
// stop closes or wake fails. It never tells of the opposite, as KEDA up to 2.17 would
// take that for the whole workload's state. While the broker cannot be read it stays open.
func (r *Registry) StreamActivity(ctx context.Context, stop <-chan struct{}, origin Ref, wake func() error) error {
	if err := r.quotas.streams.take(origin.Namespace, 1); err != nil {
		return err
	}
	defer r.quotas.streams.give(origin.Namespace, 1)
	s, literals := &stream{origin: origin.id(), changed: make(chan struct{}, 1)}, origin.literals().id()
	current := func() Ref { return r.current(origin, s.origin, literals) }
	for {
		if superseded, err := r.follow(ctx, stop, s, current, wake); !superseded {
			return err
		}
	}
}

// follow serves a stream from the current version of its trigger, until there is a newer one.
func (r *Registry) follow(ctx context.Context, stop <-chan struct{}, s *stream, current func() Ref, wake func() error) (superseded bool, err error) {
	e, err := r.acquire(current())
	if err != nil {
		return false, err
	}
	defer e.release()
	e.addStream(s)
	defer func() { e.removeStream(s, superseded) }()
	if err := e.open(ctx); err != nil {
		return false, err
	}
	for wasActive := false; ; {
		if now := e.activity(); now.Known {
			if now.Value && !wasActive {
				if err := wake(); err != nil {
					return false, err
				}
			}
			wasActive = now.Value
		}
		select {
		case <-ctx.Done():
			return false, nil
		case <-stop:
			return false, nil
		case <-s.changed:
		}
		if current().id() != e.id {
			return true, nil
		}
	}
}

// open asks for a stream's first sample, and does not wait for it. A broker's
// failure is not the stream's.
func (e *entry) open(ctx context.Context) error {
	if _, err := e.prepare(ctx, time.Now().Add(callTimeout)); err != nil {
		return err
	}
	if _, err := e.evaluate(ctx, time.Now()); err != nil && err.Fault != Unreadable {
		return err
	}
	return nil
}

func (e *entry) addStream(s *stream) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.streams = append(e.streams, s)
	e.tellStreams()
}

// removeStream also stops the reads of a superseded trigger, whose old password
// could lock the account.
func (e *entry) removeStream(s *stream, superseded bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.streams = slices.DeleteFunc(e.streams, func(other *stream) bool { return other == s })
	if superseded && len(e.streams) == 0 && e.id == s.origin {
		e.unsubscribe()
	}
	e.tellStreams()
}

// reviewStreams has the entry's streams look for a newer version of their trigger.
func (e *entry) reviewStreams() {
	e.registry.mu.RLock()
	alone := len(e.registry.byLiterals[e.literals]) == 1
	e.registry.mu.RUnlock()
	if alone {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.streams {
		s.signal()
	}
}

func (e *entry) streamed() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.streams) > 0
}

// revive keeps a streamed trigger on its current credentials when no call does.
func (e *entry) revive(ctx context.Context, deadline time.Time) {
	if _, err := e.prepare(ctx, deadline); err != nil {
		return
	}
	if s, err := e.subscribe(); err == nil {
		if r := s.Begin(); r != nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.observe(s, r)
		}
	}
}

// activity returns what a fresh sample says, if there is one.
func (e *entry) activity() scalers.Optional[bool] {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.outcome == nil || !e.outcome.activity().Known || e.subscription.Latest() == nil {
		e.told = scalers.Optional[bool]{} // so that the next sample is passed on
		return e.told
	}
	return e.outcome.activity()
}

// tellStreams passes a change of activity on, and asks for push while a stream
// waits for a first message.
func (e *entry) tellStreams() {
	o := e.outcome
	if e.subscription == nil || o == nil {
		return
	}
	now := o.activity()
	e.subscription.SetIdle(len(e.streams) > 0 && !now.Value)
	if now == e.told {
		return
	}
	if e.told = now; now.Value && len(e.streams) > 0 {
		e.pin = pin{} // having pushed true, never follow it with an older false
	}
	for _, s := range e.streams {
		s.signal()
	}
}
