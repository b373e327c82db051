package rabbitmq

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A feed lets overlapping reads share one request, which goes on when a read
// stops waiting for it. A slow broker therefore never has two of a kind in hand.
type feed[T any] struct {
	mu     sync.Mutex
	latest *fetch[T]
}

// A fetch is one request. value and err are set once done is closed.
type fetch[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
	// previous is the last good value before this request.
	previous T
	// retry says that the request before this one failed.
	retry bool
}

// refresh returns the fetch under way, a good one younger than maxAge, or a new one.
func (f *feed[T]) refresh(maxAge time.Duration, request func() (T, error)) *fetch[T] {
	return f.renew(func(last *fetch[T]) bool { return last.err == nil && last.age() < maxAge }, request)
}

// renew returns the fetch under way, the last one if it still serves, or a new one.
func (f *feed[T]) renew(serves func(last *fetch[T]) bool, request func() (T, error)) *fetch[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.latest
	if last != nil && (!last.finished() || serves(last)) {
		return last
	}
	next := &fetch[T]{began: time.Now(), done: make(chan struct{})}
	switch {
	case last == nil:
	case last.err == nil:
		next.previous = last.value
	default:
		next.previous, next.retry = last.previous, true
	}
	f.latest = next
	go func() {
		defer close(next.done)
		next.err = scalers.Guard(func() (err error) {
			next.value, err = request()
			return err
		})
	}()
	return next
}

// forget makes the next call start a request, with no previous value.
func (f *feed[T]) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = nil
}

func (f *fetch[T]) age() time.Duration { return time.Since(f.began) }

func (f *fetch[T]) finished() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// wait returns the result, or the context's error if that ends first.
func (f *fetch[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	if !f.finished() {
		return value, unanswered(ctx)
	}
	return f.value, f.err
}

// waitUpTo is wait, but ends once the request is limit old, so that a request that
// hangs delays only the first of the reads that share it.
func (f *fetch[T]) waitUpTo(ctx context.Context, limit time.Duration) (T, error) {
	ctx, cancel := context.WithDeadline(ctx, f.began.Add(limit))
	defer cancel()
	return f.wait(ctx)
}

func unanswered(ctx context.Context) error {
	return fmt.Errorf("the broker has not answered: %w", ctx.Err())
}
