package rabbitmq

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// longSilence is how long requests for a length go unanswered before the statistics may stand in.
// They are 5 to 10 s old, so any sooner they could replace a newer length that a slow link only delays.
const longSilence = scalers.DefaultTimeout + hedgeDelay

// A silence is a run of requests for lengths that have had no reply. It tells a busy
// queue, which does not answer, from a slow link, which answers late.
type silence struct{ since atomic.Pointer[time.Time] }

// watch makes a request, which begins or continues the run, and ends it unless it times out.
func (s *silence) watch(request func() (*listing, error)) (*listing, error) {
	s.since.CompareAndSwap(nil, new(time.Now()))
	l, err := request()
	if !errors.Is(err, context.DeadlineExceeded) {
		s.end()
	}
	return l, err
}

func (s *silence) end() { s.since.Store(nil) }

// lasts waits for asked to be answered, and reports whether the run reaches longSilence first.
func (s *silence) lasts(ctx context.Context, asked *kit.Request[*listing]) bool {
	since := s.since.Load()
	if since == nil {
		return false
	}
	long := since.Add(longSilence)
	if _, err := asked.WaitUpTo(ctx, long.Sub(asked.Began)); !errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	return kit.Sleep(ctx, time.Until(long)) && s.since.Load() == since
}
