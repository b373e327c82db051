package solace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// shareState is how long one check that a Message VPN is up serves all its queues.
	shareState = 2 * time.Second
	// headStart is how long the broker that last served a Message VPN has to
	// itself. A silent one must leave the others time within KEDA's call.
	headStart = time.Second
)

type client struct {
	semp    semp
	brokers []string

	mu     sync.Mutex
	active map[string]sighting // by Message VPN
}

// A sighting is where and when a Message VPN was last seen up and serving.
type sighting struct {
	broker int
	at     time.Time
}

type attempt struct {
	seen   sighting
	sample scalers.Sample
	err    error
}

// Read asks the broker that last served the Message VPN, and the others only if
// that one fails or is slow. The first whole sample wins.
func (c *client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	q := source.(*queue)
	last := c.lastSighting(q)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt, len(c.brokers))
	try := func(seen sighting) { running.Go(func() { attempts <- c.try(ctx, q, seen) }) }
	tryOthers := sync.OnceFunc(func() {
		for broker := range c.brokers {
			if broker != last.broker {
				try(sighting{broker: broker})
			}
		}
	})

	try(last)
	slow := time.After(headStart)
	errs := make([]error, len(c.brokers))
	for left := len(c.brokers); left > 0; {
		select {
		case <-slow:
		case a := <-attempts:
			if a.err == nil {
				return c.accept(q, a), nil
			}
			errs[a.seen.broker] = fmt.Errorf("%s: %w", c.brokers[a.seen.broker], a.err)
			left--
		}
		tryOthers()
	}
	return scalers.Sample{}, joinFailures(errs)
}

// lastSighting falls back on the queue's own history, which outlives a client.
func (c *client) lastSighting(q *queue) sighting {
	c.mu.Lock()
	defer c.mu.Unlock()
	if seen, ok := c.active[q.vpn]; ok {
		return seen
	}
	broker, _ := q.history.last()
	return sighting{broker: max(0, slices.Index(c.brokers, broker))}
}

// try reads the queue from one broker, if the Message VPN is up there.
func (c *client) try(ctx context.Context, q *queue, seen sighting) attempt {
	a, broker := attempt{seen: seen}, c.brokers[seen.broker]
	a.err = scalers.Guard(func() error {
		age := time.Since(seen.at)
		if age >= shareState {
			age, a.seen.at = 0, time.Now()
			if err := c.semp.checkVPN(ctx, broker, q.vpn); err != nil {
				return err
			}
		}
		reply, err := c.semp.queue(ctx, broker, q)
		if err != nil {
			return err
		}
		a.sample, err = reply.sample()
		a.sample.Delay = age // the broker may have stood down since the check
		if _, hadWork := q.history.last(); err == nil && hadWork && a.sample.Backlog() == 0 {
			return c.semp.checkVPN(ctx, broker, q.vpn) // and a standby's queue may look empty
		}
		return err
	})
	return a
}

// accept remembers the broker of a good attempt, and returns its sample.
func (c *client) accept(q *queue, a attempt) scalers.Sample {
	c.mu.Lock()
	if a.seen.at.After(c.active[q.vpn].at) {
		c.active[q.vpn] = a.seen
	}
	c.mu.Unlock()
	return q.history.record(c.brokers[a.seen.broker], a.sample)
}

// joinFailures reports every broker's error. Where one accepted the login,
// another's refusal of it must not hold up the whole connection.
func joinFailures(errs []error) error {
	err := errors.Join(errs...)
	if _, accepted := errors.AsType[refusal](err); accepted && errors.Is(err, scalers.ErrLogin) {
		return errors.New(err.Error())
	}
	return err
}

func (c *client) Close() error {
	c.semp.http.CloseIdleConnections()
	return nil
}
