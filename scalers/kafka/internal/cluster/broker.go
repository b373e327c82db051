package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A Broker is an address in a cluster, and the connections to it.
type Broker struct {
	Address string
	cluster *Cluster
	conns   pool
	// Lagging is set while the broker fails, or answers well after the others.
	// Nothing that could go on without it waits for it.
	Lagging atomic.Bool
	// Scanning is held for requests that make the broker read records. Only one runs at a time,
	// so a slow disk or a quota on bytes takes at most one connection, and leaves the other to reads of lag.
	Scanning *semaphore.Weighted

	mu sync.Mutex
	// A quota allows no Fetch before fetchAt, and no request at all before requestAt.
	fetchAt, requestAt time.Time
}

func newBroker(c *Cluster, address string) *Broker {
	return &Broker{
		Address: address, cluster: c, Scanning: semaphore.NewWeighted(1),
		conns: pool{cluster: c, address: address, changed: make(chan struct{}), retired: c.life.Err() != nil},
	}
}

// ask runs f on a connection to b that no one else is using. f makes requests and returns
// their errors; an error code inside a reply is not one, as it costs the connection.
// f runs again if the broker had closed a connection that was lying idle. It may go on
// after ask has returned, so it changes nothing of its caller's.
func ask[T any](ctx context.Context, b *Broker, f func(*brokerConn) (T, error)) (value T, err error) {
	ctx, cancel := b.cluster.within(ctx)
	defer cancel()
	if _, at := b.throttle(); !kit.Sleep(ctx, time.Until(at)) {
		return value, b.wrapError(fmt.Errorf("it throttles the login's requests for a quota: %w", context.Cause(ctx)))
	}
	for began := time.Now(); ; {
		l, err := b.conns.take(ctx)
		if err != nil {
			return value, b.wrapError(err)
		}
		reused := l.readyAt.Before(began)
		if value, err = run(ctx, b, l, reused, f); err == nil || !reused || ctx.Err() != nil {
			return value, b.wrapError(err)
		}
	}
}

// run returns when ctx ends, and leaves f the rest of scalers.DefaultTimeout. A
// reply that is only too late for this caller then does not cost the connection.
func run[T any](ctx context.Context, b *Broker, l *brokerConn, reused bool, f func(*brokerConn) (T, error)) (none T, _ error) {
	type result struct {
		value T
		err   error
	}
	done, began := make(chan result, 1), time.Now()
	work, abandon := context.WithCancel(b.cluster.life)
	go func() {
		defer abandon()
		var r result
		r.err = l.use(work, func() (err error) {
			r.value, err = f(l)
			return err
		})
		b.noteThrottle(l)
		if r.err == nil {
			b.conns.put(l)
		} else {
			// A firewall that has forgotten one socket has forgotten those to other brokers too, and each
			// would cost a timeout of its own. A new socket's silence shows only that its broker is slow.
			if silent := work.Err() != nil; silent && reused {
				b.cluster.closeIdle(began)
			}
			b.conns.lose(began)
		}
		done <- r
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		time.AfterFunc(scalers.DefaultTimeout-time.Since(began), abandon)
		return none, NoAnswer(ctx)
	}
}

// noteThrottle extends a connection's throttle to the broker: a quota is the login's, and not one socket's.
func (b *Broker) noteThrottle(l *brokerConn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.mutedUntil.After(b.fetchAt) {
		b.fetchAt = l.mutedUntil
	}
	if l.mutedUntil.After(b.requestAt) && l.mutedBy != kmsg.Fetch {
		b.requestAt = l.mutedUntil
	}
}

func (b *Broker) throttle() (fetchAt, requestAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fetchAt, b.requestAt
}

// wrapError names the broker in err. An ErrLogin stops every trigger of the client,
// so a refusal is an ordinary error unless all brokers refuse.
func (b *Broker) wrapError(err error) error {
	if err == nil {
		return nil
	}
	b.Lagging.Store(true)
	if errors.Is(err, scalers.ErrLogin) && !b.cluster.allRefuse() {
		err = kit.Confine(err)
	}
	return fmt.Errorf("broker %s: %w", b.Address, err)
}
