package kit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Shared lets overlapping reads use one request, which goes on when a read stops
// waiting for it. A slow broker therefore never has two of a kind in hand. The zero
// value is ready to use.
type Shared[T any] struct {
	// StuckAfter, above 0, is the age at which a request may be waiting on a dead socket, so that
	// another starts beside it. None does after a refused login, as more could lock the account.
	StuckAfter time.Duration

	mu     sync.Mutex
	latest *Request[T]
}

// A Request is one call of a Shared's function. Ended, Value and Err are set once it has finished.
type Request[T any] struct {
	Began, Ended time.Time
	Value        T
	Err          error
	// Previous is the last good value before this request, and PreviousErr the Err of the one just before.
	Previous    T
	PreviousErr error

	done chan struct{}
}

// Refresh returns the request under way, a good one younger than maxAge, or a new one.
func (s *Shared[T]) Refresh(maxAge time.Duration, request func() (T, error)) *Request[T] {
	return s.Renew(func(last *Request[T]) bool { return last.Err == nil && last.Age() < maxAge }, request)
}

// Renew returns the request under way, the last one if it still serves, or a new one.
// request runs in a goroutine of its own, and sets its own time limit.
func (s *Shared[T]) Renew(serves func(last *Request[T]) bool, request func() (T, error)) *Request[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.latest
	next := &Request[T]{Began: time.Now(), done: make(chan struct{})}
	switch {
	case last == nil:
	case !last.Finished():
		if s.StuckAfter == 0 || last.Age() < s.StuckAfter || errors.Is(last.PreviousErr, scalers.ErrLogin) {
			return last
		}
		next.Previous, next.PreviousErr = last.Previous, last.PreviousErr
	case serves(last):
		return last
	case last.Err == nil:
		next.Previous = last.Value
	default:
		next.Previous, next.PreviousErr = last.Previous, last.Err
	}
	s.latest = next
	go func() {
		defer close(next.done)
		next.Value, next.Err = scalers.Guarded(request)
		next.Ended = time.Now()
	}()
	return next
}

// Forget makes the next call start a request, with no previous value.
func (s *Shared[T]) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = nil
}

// Age is the time since the request began.
func (r *Request[T]) Age() time.Duration { return time.Since(r.Began) }

// Done is closed when the request has finished.
func (r *Request[T]) Done() <-chan struct{} { return r.done }

// Finished reports whether Done is closed.
func (r *Request[T]) Finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Wait returns the result, or the context's error if that ends first.
func (r *Request[T]) Wait(ctx context.Context) (value T, err error) {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if !r.Finished() {
		return value, fmt.Errorf("the broker has not answered: %w", ctx.Err())
	}
	return r.Value, r.Err
}

// WaitUpTo is Wait, but ends once the request is limit old, so that a request that
// hangs delays only the first of the reads that share it.
func (r *Request[T]) WaitUpTo(ctx context.Context, limit time.Duration) (T, error) {
	ctx, cancel := context.WithDeadline(ctx, r.Began.Add(limit))
	defer cancel()
	return r.Wait(ctx)
}
