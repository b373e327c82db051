package triggers

import (
	"context"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A stream is one of KEDA's activity streams.
type stream struct {
	registry *Registry
	// opened is the trigger that KEDA opened it with, and origin and literals are the ids of that.
	opened           Ref
	origin, literals refID
	changed          chan struct{}

	// entry serves it, and may be a later version of the trigger. active is what that last showed.
	entry  *entry
	active bool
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
//
// Every trigger has a goroutine waiting here, so all work is left to calls that return before the wait.
func (r *Registry) StreamActivity(ctx context.Context, stop <-chan struct{}, origin Ref, wake func() error) error {
	s, err := r.openStream(origin)
	if err != nil {
		return err
	}
	defer s.close()
	for {
		if err := s.update(ctx, wake); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-stop:
			return nil
		case <-s.changed:
		}
	}
}

func (r *Registry) openStream(origin Ref) (*stream, error) {
	if err := r.quotas.streams.take(origin.Namespace, 1); err != nil {
		return nil, err
	}
	return &stream{registry: r, opened: origin, origin: origin.id(), literals: origin.literals().id(), changed: make(chan struct{}, 1)}, nil
}

func (s *stream) close() {
	s.leave(false)
	s.registry.quotas.streams.give(s.opened.Namespace, 1)
}

// update follows the current version of the trigger, and calls wake if that has turned active.
func (s *stream) update(ctx context.Context, wake func() error) error {
	if ref := s.registry.current(s.opened, s.origin, s.literals); s.entry == nil || ref.id() != s.entry.id {
		s.leave(true)
		if err := s.join(ctx, ref); err != nil {
			return err
		}
	}
	now, wasActive := s.entry.activity(), s.active
	if !now.Known {
		return nil
	}
	if s.active = now.Value; s.active && !wasActive {
		return wake()
	}
	return nil
}

func (s *stream) join(ctx context.Context, ref Ref) (err error) {
	if s.entry, err = s.registry.acquire(ref); err != nil {
		return err
	}
	if s.entry.id == s.origin {
		s.opened = s.entry.ref // they are equal, so one copy will do
	}
	s.entry.addStream(s)
	return s.entry.open(ctx)
}

func (s *stream) leave(superseded bool) {
	if s.entry != nil {
		s.entry.removeStream(s, superseded)
		s.entry.release()
		s.entry, s.active = nil, false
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
