package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// patience is how long one broker may hold up work that others could do.
const patience = 250 * time.Millisecond

var errClosed = errors.New("the client is closed")

// A cluster is the brokers behind one Connection, and what they said of their topics.
type cluster struct {
	seeds  []string
	dialer dialer
	log    *slog.Logger
	// life ends when the client is closed.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	mu        sync.Mutex
	byAddress map[string]*broker
	byID      map[int32]*broker // replaced, never changed
	topics    map[string]*topicEntry
	// refreshAt is when the topics are next loaded in the background.
	refreshAt time.Time
	// roundTrip is the shortest that a new link has measured.
	roundTrip time.Duration
}

func newCluster(seeds []string, d dialer, log *slog.Logger) *cluster {
	c := &cluster{seeds: seeds, dialer: d, log: log, byAddress: map[string]*broker{}, topics: map[string]*topicEntry{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *cluster) close() {
	c.mu.Lock()
	c.end(errClosed)
	for _, b := range c.byAddress {
		b.links.retire()
	}
	c.mu.Unlock()
	c.workers.Wait()
}

// within returns a context that also ends when the client is closed.
func (c *cluster) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(errClosed)
	}
	stop := context.AfterFunc(c.life, func() { cancel(errClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// background runs f in a guarded goroutine that close waits for, unless the
// client is closed already. f returns when its context ends.
func (c *cluster) background(f func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return
	}
	c.workers.Go(func() {
		if err := scalers.Guard(func() error { f(c.life); return nil }); err != nil {
			c.log.Error("background work failed", "error", err)
		}
	})
}

// brokers returns the live brokers by id, as the latest metadata lists them.
func (c *cluster) brokers() map[int32]*broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID
}

// allRefuse reports whether no known broker takes the login.
func (c *cluster) allRefuse() bool {
	for _, b := range c.brokers() {
		if !b.links.refused() {
			return false
		}
	}
	return true
}

func (c *cluster) brokerAt(address string) *broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokerAtLocked(address)
}

func (c *cluster) brokerAtLocked(address string) *broker {
	b := c.byAddress[address]
	if b == nil {
		b = newBroker(c, address)
		c.byAddress[address] = b
	}
	return b
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func (c *cluster) noteRoundTrip(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roundTrip == 0 || took < c.roundTrip {
		c.roundTrip = took
	}
}

// hedgeDelay is how long a broker may take over a question about so many items before another is asked.
func (c *cluster) hedgeDelay(items int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return patience + min(c.roundTrip, time.Second) + time.Duration(items)*50*time.Microsecond
}

// setBrokersLocked takes a new list of brokers, and lets go of every other address.
func (c *cluster) setBrokersLocked(list []kmsg.MetadataResponseBroker) {
	c.byID = make(map[int32]*broker, len(list))
	listed := make(map[*broker]bool, len(list))
	for _, item := range list {
		b := c.brokerAtLocked(joinAddress(item.Host, item.Port))
		c.byID[item.NodeID], listed[b] = b, true
	}
	for address, b := range c.byAddress {
		if !listed[b] {
			b.links.retire()
			delete(c.byAddress, address)
		}
	}
}

// candidates lists whom to ask about the cluster, the likeliest to answer first.
// The order varies, so that one broker's outdated view or refusal does not last.
func (c *cluster) candidates() []*broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Collect(maps.Values(c.byID))
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, i := range rand.Perm(len(c.seeds)) {
		if b := c.brokerAtLocked(c.seeds[i]); !slices.Contains(all, b) {
			all = append(all, b)
		}
	}
	var ready, unconnected, lagging []*broker
	for _, b := range all {
		switch {
		case b.lagging.Load():
			lagging = append(lagging, b)
		case b.links.connected():
			ready = append(ready, b)
		default:
			// No question waits for a login that it can do without. This broker's turn is the next.
			if len(ready)+len(unconnected) == 0 {
				b.links.prepare()
			}
			unconnected = append(unconnected, b)
		}
	}
	return slices.Concat(ready, unconnected, lagging)
}

// askAny returns the first answer to a question that every broker can answer.
// It turns to the next broker when one fails or is slow for a question about so
// many items, and stops at an ErrLogin.
func askAny[T any](ctx context.Context, c *cluster, items int, question func(*link) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	waiting := c.candidates()
	results := make(chan result, len(waiting))
	var first result
	for asked := 0; len(waiting)+asked > 0; {
		var tooSlow <-chan time.Time
		if len(waiting) > 0 {
			go func(b *broker) {
				value, err := ask(ctx, b, question)
				results <- result{value, err}
			}(waiting[0])
			waiting, asked = waiting[1:], asked+1
			tooSlow = time.After(c.hedgeDelay(items))
		}
		select {
		case <-tooSlow:
		case r := <-results:
			if r.err == nil || errors.Is(r.err, scalers.ErrLogin) {
				return r.value, r.err
			}
			if asked--; first.err == nil {
				first = r
			}
		}
	}
	return first.value, first.err
}
