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

// readAll reads the sources, together if the client can, and finishes each once.
func (c *sharedClient) readAll(q *readQueue, sources []*sharedSource) {
	s, err := c.connector.connected()
	if err != nil {
		c.failAll(sources, err)
		return
	}
	var batch, singles, stuck []*sharedSource
	_, batches := s.client.(scalers.Batcher)
	c.mu.Lock()
	for _, src := range sources {
		switch {
		case src.overruns.Load() >= mostOverruns:
			stuck = append(stuck, src)
		case batches && !src.quarantined:
			batch = append(batch, src)
		default:
			singles = append(singles, src)
		}
	}
	c.mu.Unlock()
	c.failAll(stuck, errStuck)

	var reads sync.WaitGroup
	if len(batch) > 0 {
		// The queue paces batches, so they need no slot. One that lasted as long as its
		// slowest source would keep it from later batches.
		reads.Go(func() { c.read(q, s, batch, nil) })
	}
	c.readEach(q, s, slices.Collect(slices.Chunk(singles, 1)))
	reads.Wait()
}

// readEach reads each group of sources in a slot of its own.
func (c *sharedClient) readEach(q *readQueue, s *generation, groups [][]*sharedSource) {
	var reads sync.WaitGroup
	for _, sources := range groups {
		reads.Go(func() {
			src := sources[0]
			c.mu.Lock()
			kind := class{level: int(src.level.Load()), proven: src.last != nil && src.last.Err == nil, poll: q == &c.polls}
			c.mu.Unlock()
			c.read(q, s, sources, s.slots.take(kind))
		})
	}
	reads.Wait()
}

func (c *sharedClient) failAll(sources []*sharedSource, err error) {
	now := time.Now()
	for _, src := range sources {
		c.finish(src, now, scalers.Sample{}, err)
	}
}

// read makes one call into the plugin, in a slot unless t is nil. After a panic it
// halves the sources that have no result, until the one that causes it stands alone.
func (c *sharedClient) read(q *readQueue, s *generation, sources []*sharedSource, t *ticket) {
	ctx, preempt := context.WithCancelCause(c.ctx)
	defer preempt(nil)
	endProbe, err := c.connector.admit(s)
	release := func(succeeded bool) {
		if endProbe != nil {
			endProbe()
		}
		if t != nil {
			sources[0].level.Store(int32(s.slots.release(t, succeeded)))
		}
	}
	if err != nil {
		release(false)
		c.failAll(sources, err)
		return
	}
	// A probe must run to its end, or all the others would try the login after it.
	if t != nil && endProbe == nil {
		s.slots.begin(t, preempt)
	}
	left, err := c.call(ctx, s, sources, release)

	if errors.Is(err, errPreempted) && len(left) > 0 {
		c.readEach(q, s, [][]*sharedSource{left})
		return
	}
	if _, panicked := errors.AsType[*scalers.PanicError](err); panicked && len(sources) > 1 && len(left) > 0 {
		c.readEach(q, s, slices.Collect(slices.Chunk(left, (len(left)+1)/2)))
		return
	} else if panicked && len(sources) == 1 {
		c.mu.Lock()
		sources[0].quarantined = true
		c.mu.Unlock()
	}
	c.failAll(left, err)
}

// call finishes the sources that get a result or run out of time, and returns the
// others with the reason. It calls release once, when the plugin returns or is
// overdue, so that one which never returns holds up no other read.
func (c *sharedClient) call(ctx context.Context, s *generation, sources []*sharedSource, release func(succeeded bool)) (left []*sharedSource, err error) {
	var timeout time.Duration
	asked := make([]scalers.Source, len(sources))
	for i, src := range sources {
		asked[i], timeout = src.source, max(timeout, src.timeout)
	}
	late := fmt.Errorf("the broker did not answer within %v", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()

	began := time.Now()
	finished := make([]atomic.Bool, len(sources))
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
		c.connector.observe(s, err)
		c.finish(sources[i], began, sample, err)
	}
	deliver := func(i int, sample scalers.Sample, err error) {
		if err != nil && errors.Is(context.Cause(ctx), errPreempted) {
			c.connector.observe(s, err) // the source is read again, but a refusal still holds
		} else {
			finish(i, sample, err)
		}
	}
	returned := make(chan struct{})
	overdue := time.AfterFunc(timeout+grace, func() {
		for i, src := range sources {
			if !finished[i].Load() {
				src.overruns.Add(1)
				defer src.overruns.Add(-1)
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
			batcher.ReadBatch(ctx, asked, deliver)
		} else {
			sample, err := s.client.Read(ctx, asked[0])
			deliver(0, sample, err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return scalers.ErrNoResult
	})
	for i, src := range sources {
		if !finished[i].Swap(true) {
			left = append(left, src)
		}
	}
	return left, err
}
