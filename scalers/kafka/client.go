package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/longpoll"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/survey"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

const (
	// roundSize is the most sources that are read together.
	roundSize = 2500
	// longestTurn is how long a round may keep the next one waiting.
	longestTurn = time.Second
)

type client struct {
	cluster *cluster.Cluster
	poller  *longpoll.Poller
	// surveyor is nil unless the connection asks for the page cache.
	surveyor      *survey.Surveyor
	remoteReaders tiers.RemoteReaders
}

// Read implements scalers.Client.
func (c *client) Read(ctx context.Context, s scalers.Source) (scalers.Sample, error) {
	return scalers.ReadOne(ctx, c, s)
}

// ReadBatch implements scalers.Batcher.
//
// A large batch is read in rounds, each starting as the last one's brokers
// answer. A wake then never queues long at a broker, and one that is overloaded
// answers for some sources in time instead of for none.
func (c *client) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	c.cluster.RefreshIfDue(time.Now())
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for first := 0; first < len(sources); first += roundSize {
		// Reads are made round by round, so that each round's replies are garbage when it ends.
		reads := make([]*groupRead, min(roundSize, len(sources)-first))
		for i := range reads {
			reads[i] = &groupRead{index: first + i, source: sources[first+i].(*source)}
		}
		turn, yield := context.WithTimeout(ctx, longestTurn)
		r := &round{client: c, ctx: ctx, deliver: deliver, began: time.Now(), yield: yield}
		if ctx.Err() != nil {
			for _, g := range reads {
				r.settle(g, scalers.Sample{}, cluster.NoAnswer(ctx))
			}
			continue
		}
		r.spawn(reads, r.locate)
		rounds.Go(func() {
			r.running.Wait()
			yield()
		})
		<-turn.Done()
	}
}

// Push implements scalers.Pusher.
func (c *client) Push(from scalers.Source, wake func(), lost func(error)) (func(), error) {
	s := from.(*source)
	for _, k := range s.lastStates() {
		if k.topic.Unreadable.Load() {
			return nil, fmt.Errorf("topic %q: %w", k.topic.Name, cluster.ErrReadDenied)
		}
	}
	return c.poller.Subscribe(&s.waiter, s.ends, wake, lost)
}

// HeardUntil implements scalers.Confirmer.
func (c *client) HeardUntil() time.Time { return c.poller.HeardUntil() }

// Close implements scalers.Client.
func (c *client) Close() error {
	if c.surveyor != nil {
		c.surveyor.Close()
	}
	c.cluster.Close()
	return nil
}
