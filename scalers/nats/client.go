package nats

import (
	"context"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// A batch has up to batchWindow requests under way, far below the 10,000 at
	// which a server drops its whole API queue.
	batchWindow = 128
	// turnLength is how long a request without an answer holds back the next.
	turnLength = 100 * time.Millisecond
)

type client struct {
	link *link
	// notes go with every sample.
	notes []string
	// background paces the requests of all watchers together.
	background window
}

// Close implements scalers.Client.
func (c *client) Close() error {
	c.link.close()
	return nil
}

// Read implements scalers.Client.
func (c *client) Read(ctx context.Context, from scalers.Source) (scalers.Sample, error) {
	s := from.(*source)
	info, err := c.leaderInfo(ctx, s)
	if err != nil {
		return scalers.Sample{}, err
	}
	sample := s.record(info)
	sample.Notes = append(sample.Notes, c.notes...)
	return sample, nil
}

// ReadBatch implements scalers.Batcher. It asks about each consumer by name: in
// a cluster, CONSUMER.LIST holds its whole reply for 4 s if one has no leader.
func (c *client) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	var reads sync.WaitGroup
	defer reads.Wait()
	turns := make(window, batchWindow)
	for i, s := range sources {
		done, err := turns.take(ctx)
		if err != nil {
			deliver(i, scalers.Sample{}, err)
			continue
		}
		reads.Go(func() {
			defer done()
			sample, err := scalers.Guarded(func() (scalers.Sample, error) { return c.Read(ctx, s) })
			deliver(i, sample, err)
		})
	}
}

// A window bounds the requests under way. One that is slow gives up its place
// after turnLength, so that consumers without a leader cannot starve the rest.
type window chan struct{}

func (w window) take(ctx context.Context) (done func(), err error) {
	select {
	case w <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	timer := time.AfterFunc(turnLength, func() { <-w })
	return func() {
		if timer.Stop() {
			<-w
		}
	}, nil
}
