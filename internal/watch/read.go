package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// grace is how long after its deadline a plugin may still give its own, better, error.
	grace = 250 * time.Millisecond
	// mostOverruns bounds the goroutines that one source can leave stuck in a plugin.
	mostOverruns = 3
)

var errStuck = errors.New("the scaler has not returned from its earlier reads")

// readAll reads the feeds, together if the client can, and finishes each once.
func (l *link) readAll(ln *lane, feeds []*feed) {
	s, err := l.dialer.session()
	if err != nil {
		l.failAll(feeds, err)
		return
	}
	var batch, singles, stuck []*feed
	_, batches := s.client.(scalers.Batcher)
	l.mu.Lock()
	for _, f := range feeds {
		switch {
		case f.overruns.Load() >= mostOverruns:
			stuck = append(stuck, f)
		case batches && !f.solo:
			batch = append(batch, f)
		default:
			singles = append(singles, f)
		}
	}
	l.mu.Unlock()
	l.failAll(stuck, errStuck)

	var reads sync.WaitGroup
	if len(batch) > 0 {
		// The lane paces batches, so they need no slot. One that lasted as long as its
		// slowest source would keep it from later batches.
		reads.Go(func() { l.read(ln, s, batch, nil) })
	}
	l.readEach(ln, s, slices.Collect(slices.Chunk(singles, 1)))
	reads.Wait()
}

// readEach reads each group of feeds in a slot of its own.
func (l *link) readEach(ln *lane, s *session, groups [][]*feed) {
	var reads sync.WaitGroup
	for _, feeds := range groups {
		reads.Go(func() {
			f := feeds[0]
			l.mu.Lock()
			c := class{level: int(f.level.Load()), proven: f.last != nil && f.last.Err == nil, poll: ln == &l.polls}
			l.mu.Unlock()
			l.read(ln, s, feeds, s.slots.take(c))
		})
	}
	reads.Wait()
}

func (l *link) failAll(feeds []*feed, err error) {
	now := time.Now()
	for _, f := range feeds {
		l.finish(f, now, scalers.Sample{}, err)
	}
}

// read makes one call into the plugin, in a slot unless t is nil. After a panic it
// halves the feeds that have no result, until the one that causes it stands alone.
func (l *link) read(ln *lane, s *session, feeds []*feed, t *ticket) {
	ctx, preempt := context.WithCancelCause(l.ctx)
	defer preempt(nil)
	endProbe, err := l.dialer.admit(s)
	release := func(succeeded bool) {
		if endProbe != nil {
			endProbe()
		}
		if t != nil {
			feeds[0].level.Store(int32(s.slots.release(t, succeeded)))
		}
	}
	if err != nil {
		release(false)
		l.failAll(feeds, err)
		return
	}
	// A probe must run to its end, or all the others would try the login after it.
	if t != nil && endProbe == nil {
		s.slots.begin(t, preempt)
	}
	left, err := l.call(ctx, s, feeds, release)

	if errors.Is(err, errPreempted) && len(left) > 0 {
		l.readEach(ln, s, [][]*feed{left})
		return
	}
	if _, panicked := errors.AsType[*scalers.PanicError](err); panicked && len(feeds) > 1 && len(left) > 0 {
		l.readEach(ln, s, slices.Collect(slices.Chunk(left, (len(left)+1)/2)))
		return
	} else if panicked && len(feeds) == 1 {
		l.mu.Lock()
		feeds[0].solo = true
		l.mu.Unlock()
	}
	l.failAll(left, err)
}

// call finishes the feeds that get a result or run out of time, and returns the
// others with the reason. It calls release once, when the plugin returns or is
// overdue, so that one which never returns holds up no other read.
func (l *link) call(ctx context.Context, s *session, feeds []*feed, release func(succeeded bool)) (left []*feed, err error) {
	var timeout time.Duration
	sources := make([]scalers.Source, len(feeds))
	for i, f := range feeds {
		sources[i], timeout = f.source, max(timeout, f.timeout)
	}
	late := fmt.Errorf("the broker did not answer within %v", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()

	began := time.Now()
	finished := make([]atomic.Bool, len(feeds))
	var succeeded atomic.Bool
	finish := func(i int, sample scalers.Sample, err error) {
		if finished[i].Swap(true) {
			return
		}
		if err == nil {
			succeeded.Store(true)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w: %w", late, err)
		}
		l.dialer.observe(s, err)
		l.finish(feeds[i], began, sample, err)
	}
	deliver := func(i int, sample scalers.Sample, err error) {
		if err != nil && errors.Is(context.Cause(ctx), errPreempted) {
			l.dialer.observe(s, err) // the source is read again, but a refusal still holds
		} else {
			finish(i, sample, err)
		}
	}
	returned := make(chan struct{})
	overdue := time.AfterFunc(timeout+grace, func() {
		for i, f := range feeds {
			if !finished[i].Load() {
				f.overruns.Add(1)
				defer f.overruns.Add(-1)
				finish(i, scalers.Sample{}, late)
			}
		}
		release(false)
		<-returned
	})
	defer func() {
		close(returned)
		if overdue.Stop() {
			release(succeeded.Load())
		}
	}()

	err = scalers.Guard(func() error {
		if batcher, ok := s.client.(scalers.Batcher); ok {
			batcher.ReadBatch(ctx, sources, deliver)
		} else {
			sample, err := s.client.Read(ctx, sources[0])
			deliver(0, sample, err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return scalers.ErrNoResult
	})
	for i, f := range feeds {
		if !finished[i].Swap(true) {
			left = append(left, f)
		}
	}
	return left, err
}
