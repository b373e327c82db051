// Package cluster keeps the connections to one Kafka cluster, and makes every request.
// No other package knows the protocol's types. It knows nothing of triggers.
package cluster

import (
	"context"
	"crypto/tls"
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
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// SlowBrokerAfter is how long one broker may hold up work that others could do.
const SlowBrokerAfter = 250 * time.Millisecond

// ErrClosed ends the requests of a Cluster that is closed.
var ErrClosed = errors.New("the client is closed")

// A Cluster is the brokers behind one Connection, and what they said of their topics.
type Cluster struct {
	seeds  []string
	dialer dialer
	Log    *slog.Logger
	// life ends when the client is closed.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	mu        sync.Mutex
	byAddress map[string]*Broker
	byID      map[int32]*Broker // replaced, never changed
	topics    map[string]*topicEntry
	// refreshAt is when the topics are next loaded in the background.
	refreshAt time.Time
	listed    listingEntry
	// roundTrip is the shortest that a new connection has measured.
	roundTrip time.Duration
}

// New returns a Cluster, which connects on first use. tokens is for sasl: oauthbearer.
func New(seeds []string, config *tls.Config, sasl SASL, tokens TokenFunc, log *slog.Logger) *Cluster {
	c := &Cluster{seeds: seeds, dialer: dialer{config, sasl, tokens}, Log: log, byAddress: map[string]*Broker{}, topics: map[string]*topicEntry{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Twin returns the same cluster with connections of its own.
func (c *Cluster) Twin() *Cluster {
	return New(c.seeds, c.dialer.tls, c.dialer.sasl, c.dialer.tokens, c.Log)
}

// Close ends every request, and waits for the background work.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.end(ErrClosed)
	for _, b := range c.byAddress {
		b.conns.retire()
	}
	c.mu.Unlock()
	c.workers.Wait()
}

// within returns a context that also ends when the client is closed.
func (c *Cluster) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// Background runs f in a guarded goroutine that Close waits for, unless the
// client is closed already. f returns when its context ends.
func (c *Cluster) Background(f func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return
	}
	c.workers.Go(func() {
		if err := scalers.Guard(func() error { f(c.life); return nil }); err != nil {
			c.Log.Error("background work failed", "error", err)
		}
	})
}

// Brokers returns the live brokers by id, as the latest metadata lists them.
func (c *Cluster) Brokers() map[int32]*Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID
}

// allRefuse reports whether no known broker takes the login.
func (c *Cluster) allRefuse() bool {
	for _, b := range c.Brokers() {
		if !b.conns.refused() {
			return false
		}
	}
	return true
}

// closeIdle closes every broker's connections that have been idle since a time, or longer.
func (c *Cluster) closeIdle(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.byAddress {
		b.conns.closeIdle(since)
	}
}

// BrokerAt returns the broker at an address, whether or not the metadata lists it.
func (c *Cluster) BrokerAt(address string) *Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokerAtLocked(address)
}

func (c *Cluster) brokerAtLocked(address string) *Broker {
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

func (c *Cluster) noteRoundTrip(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roundTrip == 0 || took < c.roundTrip {
		c.roundTrip = took
	}
}

// hedgeDelay is how long a broker may take over a question about so many items before another is asked.
func (c *Cluster) hedgeDelay(items int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return SlowBrokerAfter + min(c.roundTrip, time.Second) + time.Duration(items)*50*time.Microsecond
}

// setBrokersLocked takes a new list of brokers, and lets go of every other address.
func (c *Cluster) setBrokersLocked(list []kmsg.MetadataResponseBroker) {
	c.byID = make(map[int32]*Broker, len(list))
	listed := make(map[*Broker]bool, len(list))
	for _, item := range list {
		b := c.brokerAtLocked(joinAddress(item.Host, item.Port))
		c.byID[item.NodeID], listed[b] = b, true
	}
	for address, b := range c.byAddress {
		if !listed[b] {
			b.conns.retire()
			delete(c.byAddress, address)
		}
	}
}

// candidates lists whom to ask about the cluster, the likeliest to answer first.
// The order varies, so that one broker's outdated view or refusal does not last.
func (c *Cluster) candidates() []*Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Collect(maps.Values(c.byID))
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, i := range rand.Perm(len(c.seeds)) {
		if b := c.brokerAtLocked(c.seeds[i]); !slices.Contains(all, b) {
			all = append(all, b)
		}
	}
	var ready, unconnected, lagging []*Broker
	for _, b := range all {
		switch {
		case b.Lagging.Load():
			lagging = append(lagging, b)
		case b.conns.connected():
			ready = append(ready, b)
		default:
			// No question waits for a login that it can do without. This broker's turn is the next.
			if len(ready)+len(unconnected) == 0 {
				b.Prepare()
			}
			unconnected = append(unconnected, b)
		}
	}
	return slices.Concat(ready, unconnected, lagging)
}

// askAny returns the first answer to a question that every broker can answer.
// It turns to the next broker when one fails or is slow for a question about so
// many items, and stops at an ErrLogin.
func askAny[T any](ctx context.Context, c *Cluster, items int, question func(*brokerConn) (T, error)) (T, error) {
	return kit.First(ctx, c.candidates(), c.hedgeDelay(items), func(ctx context.Context, b *Broker) (T, error) { return ask(ctx, b, question) }, nil)
}
