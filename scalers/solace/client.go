package solace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// shareState is how long one check that a Message VPN is up serves all its queues.
	shareState = 2 * time.Second
	// hedgeDelay is how long the broker that last served a Message VPN has to
	// itself. A silent one must leave the others time within KEDA's call.
	hedgeDelay = time.Second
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
}

// Read asks the broker that last served the Message VPN, and the others only if
// that one fails or is slow. The first whole sample wins.
func (c *client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	q := source.(*queue)
	last := c.lastSighting(q)
	var others []sighting
	for broker := range c.brokers {
		if broker != last.broker {
			others = append(others, sighting{broker: broker})
		}
	}
	errs := make([]error, len(c.brokers))
	try := func(ctx context.Context, seen sighting) (attempt, error) {
		a, err := c.try(ctx, q, seen)
		errs[seen.broker] = fmt.Errorf("%s: %w", c.brokers[seen.broker], err)
		return a, kit.Confine(err) // a standby may have other users
	}
	a, err := kit.First(ctx, [][]sighting{{last}, others}[:min(len(c.brokers), 2)], hedgeDelay, func(ctx context.Context, group []sighting) (attempt, error) {
		return kit.First(ctx, group, 0, try, nil)
	}, nil)
	if err == nil {
		return c.accept(q, a), nil
	}
	// Where one broker accepted the login, another's refusal must not hold up the whole connection.
	err = cmp.Or(errors.Join(errs...), err)
	if _, accepted := errors.AsType[refusal](err); accepted {
		err = kit.Confine(err)
	}
	return scalers.Sample{}, err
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
func (c *client) try(ctx context.Context, q *queue, seen sighting) (attempt, error) {
	a, broker, age := attempt{seen: seen}, c.brokers[seen.broker], time.Since(seen.at)
	if age >= shareState {
		age, a.seen.at = 0, time.Now()
		if err := c.semp.checkVPN(ctx, broker, q.vpn); err != nil {
			return a, err
		}
	}
	reply, err := c.semp.queue(ctx, broker, q)
	if err != nil {
		return a, err
	}
	a.sample, err = reply.sample()
	a.sample.Delay = age // the broker may have stood down since the check
	if _, hadWork := q.history.last(); err == nil && hadWork && a.sample.Backlog() == 0 {
		err = c.semp.checkVPN(ctx, broker, q.vpn) // and a standby's queue may look empty
	}
	return a, err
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

func (c *client) Close() error {
	c.semp.http.CloseIdleConnections()
	return nil
}
