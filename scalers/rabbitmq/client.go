package rabbitmq

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// statsReuse is how long statistics, which move once in statsInterval, serve
	// further reads. statsKept is how long they stand in for newer ones that are late.
	statsReuse = 4 * time.Second
	statsKept  = 15 * time.Second
	// settingsReuse is how long the broker's settings and policies serve.
	settingsReuse = time.Minute
	// hedgeDelay is how long a read waits for one request when another may have an answer.
	hedgeDelay = time.Second

	// Up to fewQueues are asked for by name. So are up to someQueues where that costs
	// the broker less: one request costs it about what listing perRequest queues does.
	fewQueues, someQueues, perRequest = 4, 16, 40
	// listedPerSecond bounds how many queues a second listings make the broker visit,
	// as far as statsReuse allows.
	listedPerSecond = 2000
	// A virtual host of more than largeVhost queues is not listed for the sake of a
	// few, for spareFor, if the statistics can give their lengths.
	largeVhost = 500
	spareFor   = 10 * time.Minute
	// largeIdlePoll has it listed as seldom as keeps the median wake within a second.
	largeIdlePoll = 1700 * time.Millisecond
)

// A standing is how a queue took the last request for it by name.
type standing = int32

const (
	unasked standing = iota
	answered
	timedOut
)

// asksAtOnce is how many queues of each standing are asked by name at once. So queues that
// never answer cannot take the sockets of those that do, or of the listings.
var asksAtOnce = [...]int{unasked: 12, answered: 12, timedOut: 2}

// A pace is how old a batch allows the answers to its two kinds of request to be.
type pace struct{ counts, stats time.Duration }

// A client shares the requests to the management API for one virtual host.
type client struct {
	api  *management
	side *amqpProbe
	// life ends at Close, and with it the requests under way.
	life context.Context
	end  context.CancelFunc

	keepsRates kit.Shared[bool]
	expiring   kit.Shared[map[string]bool]
	roster     kit.Shared[*listing]
	stirrings  stirrings
	// size is the number of queues in the last listing, and listingTook its duration.
	size, listingTook atomic.Int64
	// costlyAt is when a listing last proved large or slow.
	costlyAt atomic.Pointer[time.Time]
	turns    [len(asksAtOnce)]chan struct{}

	mu     sync.Mutex
	scopes map[string]*scope
}

// A scope is the requests for one queue, or for the whole virtual host.
type scope struct {
	used          time.Time
	counts, stats kit.Shared[*listing]
	standing      atomic.Int32
	silence       silence
}

func newClient(parent context.Context, api *management) *client {
	c := &client{api: api, scopes: map[string]*scope{}}
	for i, n := range asksAtOnce {
		c.turns[i] = make(chan struct{}, n)
	}
	c.life, c.end = context.WithCancel(parent)
	context.AfterFunc(c.life, api.http.CloseIdleConnections)
	return c
}

func (c *client) Close() error {
	c.end()
	return nil
}

func (c *client) Read(ctx context.Context, s scalers.Source) (scalers.Sample, error) {
	return scalers.ReadOne(ctx, c, s)
}

func (c *client) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	b := c.start(sources, pace{stats: statsReuse})
	readEach(sources, deliver, func(s *source) (scalers.Sample, error) { return b.sample(ctx, s) })
}

// readEach reads the sources side by side.
func readEach(sources []scalers.Source, deliver func(int, scalers.Sample, error), read func(*source) (scalers.Sample, error)) {
	var readers sync.WaitGroup
	for i, from := range sources {
		readers.Go(func() {
			sample, err := scalers.Guarded(func() (scalers.Sample, error) { return read(from.(*source)) })
			deliver(i, sample, err)
		})
	}
	readers.Wait()
}

// start sends the first requests for a batch: those for the virtual host, or for each queue.
func (c *client) start(sources []scalers.Source, p pace) *batch {
	b := &batch{client: c, began: time.Now(), reuse: max(p.counts, c.listingReuse()), started: map[string]requests{}}
	names, listAll := map[string]bool{}, false
	for _, from := range sources {
		s := from.(*source)
		names[s.name], b.timeout, listAll = true, max(b.timeout, s.timeout), listAll || s.pattern != nil
	}
	c.mu.Lock()
	maps.DeleteFunc(c.scopes, func(_ string, s *scope) bool { return time.Since(s.used) > settingsReuse })
	c.mu.Unlock()

	b.listing = sync.OnceValue(func() *kit.Request[*listing] { return c.list(b.timeout, b.reuse) })
	if listAll || len(names) > min(max(fewQueues, int(c.size.Load())/perRequest), someQueues) {
		b.listed = true
		b.started[wholeVhost] = requests{b.listing(), c.vhostStatistics(b.timeout, p.stats)}
		return b
	}
	for name := range names {
		b.started[name] = requests{c.count(b.timeout, name, p.counts), c.statistics(b.timeout, name, p.stats)}
	}
	return b
}

func (c *client) scope(name string) *scope {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scopes[name] == nil {
		c.scopes[name] = &scope{}
	}
	c.scopes[name].used = time.Now()
	return c.scopes[name]
}

func (c *client) listingReuse() time.Duration {
	if size := c.size.Load(); size > listedPerSecond {
		return min(time.Duration(size)*time.Second/listedPerSecond, statsReuse)
	}
	return 0
}

// list asks for every queue's length.
func (c *client) list(timeout, reuse time.Duration) *kit.Request[*listing] {
	all := c.scope(wholeVhost)
	return all.counts.Refresh(reuse, func() (*listing, error) {
		l, err := all.silence.watch(func() (*listing, error) { return c.api.counts(c.life, timeout, wholeVhost) })
		if err == nil {
			c.endSilences(l)
			c.stirrings.noteCounts(l)
			c.size.Store(int64(len(l.queues)))
			c.listingTook.Store(int64(time.Since(l.at)))
		}
		// A virtual host that is known to be small times out because of a node, and not of its size.
		slow := errors.Is(err, context.DeadlineExceeded) && c.size.Load() == 0
		if now := time.Now(); c.isLarge() || errors.Is(err, errUnread) || slow {
			c.costlyAt.Store(&now)
		}
		return l, err
	})
}

// endSilences takes a listing as an answer from each queue in it.
func (c *client) endSilences(l *listing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.scopes {
		if l.queue(name) != nil {
			s.silence.end()
		}
	}
}

func (c *client) isLarge() bool { return c.size.Load() > largeVhost }

func (c *client) listingIsCostly() bool {
	at := c.costlyAt.Load()
	return at != nil && time.Since(*at) < spareFor
}

// count asks for one queue's length. An answer that has none only sends the read
// elsewhere, so it serves for longer.
func (c *client) count(timeout time.Duration, name string, reuse time.Duration) *kit.Request[*listing] {
	return c.scope(name).counts.Renew(func(last *kit.Request[*listing]) bool {
		q := last.Value.queue(name)
		return q != nil && (last.Age() < reuse || !q.counted() && q.check() == nil && last.Age() < settingsReuse)
	}, func() (*listing, error) { return c.ask(timeout, name) })
}

// countApart is count for a queue that a listing has not given, which may be many at once. Its
// node may have failed just before that listing, so an older answer serves only if it is a failure too.
func (c *client) countApart(name string, leftOutAt time.Time) *kit.Request[*listing] {
	return c.scope(name).counts.Renew(func(last *kit.Request[*listing]) bool {
		q := last.Value.queue(name)
		return last.Err == nil && last.Age() < statsReuse && (last.Began.After(leftOutAt) || q != nil && q.check() != nil)
	}, func() (*listing, error) { return c.ask(2*hedgeDelay, name) })
}

func (c *client) ask(timeout time.Duration, name string) (*listing, error) {
	own := c.scope(name)
	l, err := own.silence.watch(func() (*listing, error) {
		turns := c.turns[own.standing.Load()]
		turns <- struct{}{}
		defer func() { <-turns }()
		return c.api.counts(c.life, timeout, name)
	})
	if own.standing.Store(answered); errors.Is(err, context.DeadlineExceeded) {
		own.standing.Store(timedOut)
	}
	return l, err
}

// askAgain returns a queue's length, or nil if that does not come at once. Unless the queue has timed
// out before, it may be silent only because its request took a dead socket, so this takes a new one.
func (c *client) askAgain(ctx context.Context, name string) *listing {
	own := c.scope(name)
	if own.standing.Load() == timedOut {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, hedgeDelay/4)
	defer cancel()
	select {
	case c.turns[timedOut] <- struct{}{}:
		defer func() { <-c.turns[timedOut] }()
	case <-ctx.Done():
		return nil
	}
	c.api.http.CloseIdleConnections()
	l, err := c.api.counts(ctx, hedgeDelay, name)
	if err == nil {
		own.silence.end()
	}
	return l
}

// statistics also settles whether queues without counters are unused or uncounted.
func (c *client) statistics(timeout time.Duration, name string, reuse time.Duration) *kit.Request[*listing] {
	return c.scope(name).stats.Refresh(reuse, func() (*listing, error) {
		l, err := c.api.statistics(c.life, timeout, name)
		if err != nil {
			return nil, err
		}
		for _, q := range l.queues {
			if q.Stats.value != nil {
				return l, nil
			}
		}
		kept, err := c.keepsRates.Refresh(settingsReuse, func() (bool, error) { return c.api.keepsRates(c.life, timeout) }).Wait(c.life)
		if l.noRates = err; err == nil && !kept {
			l.noRates = errStatsOff
		}
		return l, nil
	})
}
