package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A broker is an address in a cluster, and the links to it.
type broker struct {
	address string
	cluster *cluster
	links   pool
	// lagging is set while the broker fails, or answers well after the others.
	// Nothing that could go on without it waits for it.
	lagging atomic.Bool
	// scanning is held for a marker scan's Fetch. Only one runs at a time, so a
	// quota on bytes mutes at most one link and leaves the other to reads of lag.
	scanning chan struct{}

	mu sync.Mutex
	// A quota allows no Fetch before fetchAt, and no request at all before requestAt.
	fetchAt, requestAt time.Time
}

func newBroker(c *cluster, address string) *broker {
	return &broker{
		address: address, cluster: c, scanning: make(chan struct{}, 1),
		links: pool{cluster: c, address: address, changed: make(chan struct{}), retired: c.life.Err() != nil},
	}
}

// ask runs f on a link to b that no one else is using. f makes requests and returns
// their errors; an error code inside a reply is not one, as it costs the link.
// f runs again if the broker had closed a link that was lying idle. It may go on
// after ask has returned, so it changes nothing of its caller's.
func ask[T any](ctx context.Context, b *broker, f func(*link) (T, error)) (value T, err error) {
	ctx, cancel := b.cluster.within(ctx)
	defer cancel()
	if _, at := b.throttle(); !sleepUntil(ctx, at) {
		return value, b.blame(fmt.Errorf("it throttles the login's requests for a quota: %w", context.Cause(ctx)))
	}
	for began := time.Now(); ; {
		l, err := b.links.take(ctx)
		if err != nil {
			return value, b.blame(err)
		}
		reused := l.readyAt.Before(began)
		if value, err = run(ctx, b, l, f); err == nil || !reused || ctx.Err() != nil {
			return value, b.blame(err)
		}
	}
}

// run returns when ctx ends, and leaves f the rest of scalers.DefaultTimeout. A
// reply that is only too late for this caller then does not cost the link.
func run[T any](ctx context.Context, b *broker, l *link, f func(*link) (T, error)) (none T, _ error) {
	type result struct {
		value T
		err   error
	}
	done, limit := make(chan result, 1), time.Now().Add(scalers.DefaultTimeout)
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
			b.links.put(l)
		} else {
			// A broker that hangs up has probably done so on every link. One that is slow has not.
			b.links.lose(work.Err() == nil)
		}
		done <- r
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		time.AfterFunc(time.Until(limit), abandon)
		return none, noAnswer(ctx)
	}
}

// noteThrottle extends a link's throttle to the broker: a quota is the login's, and not one socket's.
func (b *broker) noteThrottle(l *link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.mutedUntil.After(b.fetchAt) {
		b.fetchAt = l.mutedUntil
	}
	if l.mutedUntil.After(b.requestAt) && l.mutedBy != kmsg.Fetch {
		b.requestAt = l.mutedUntil
	}
}

func (b *broker) throttle() (fetchAt, requestAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fetchAt, b.requestAt
}

// blame names the broker in err. An ErrLogin stops every trigger of the client,
// so a refusal is an ordinary error unless all brokers refuse.
func (b *broker) blame(err error) error {
	if err == nil {
		return nil
	}
	b.lagging.Store(true)
	if errors.Is(err, scalers.ErrLogin) && !b.cluster.allRefuse() {
		err = errors.New(err.Error())
	}
	return fmt.Errorf("broker %s: %w", b.address, err)
}
