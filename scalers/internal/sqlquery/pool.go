package sqlquery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// The pool doubles once jobs have waited for a round trip and growthStep, and again
	// after each further step. So quick queries to a near database share one connection.
	growthStep = 100 * time.Millisecond
	// A login that fails beside open connections may have met the database's limit, and
	// the application needs some too. The pool then halves, down to smallPool, for ceilingTime.
	// A smaller one tries again after crampedTime, as one locked table can hold it all, and
	// the login may only have met a broken link.
	smallPool   = 4
	ceilingTime = time.Minute
	crampedTime = 5 * time.Second
	// All connections but one are closed when they go unused. Distant ones last between
	// rare polls too, as a call cannot wait for their login.
	idleTime        = 2 * time.Minute
	distantIdleTime = 30 * time.Minute
	sweepEvery      = 15 * time.Second
	// A connection is replaced after lifetime, to follow a failover by DNS.
	lifetime = 5 * time.Minute
)

// A pool is a client's connections. The client's mutex guards it, and the methods
// in this file need that held.
type pool struct {
	// idle is a stack, so that connections beyond the need go unused and expire.
	idle []*connection
	// open counts the idle and the busy, and opening the logins under way.
	open, opening int
	roundTrip     time.Duration
	growth        *time.Timer // while jobs wait for a connection
	renewing      bool
	lastLogin     time.Time // when it began

	ceiling      int
	ceilingUntil time.Time
}

func (c *client) capacity() capacity {
	size := c.database.MaxConnections
	if time.Now().Before(c.ceilingUntil) {
		size = c.ceiling
	}
	return capacity{size: size, distant: c.roundTrip >= Distant, pipelines: c.database.Pipelines}
}

func (c *client) acquire() *connection {
	conn := c.idle[len(c.idle)-1]
	conn.lastRun = time.Now()
	c.removeIdle(conn)
	return conn
}

func (c *client) removeIdle(conn *connection) bool {
	at := slices.Index(c.idle, conn)
	if at >= 0 {
		c.idle = slices.Delete(c.idle, at, at+1)
	}
	return at >= 0
}

func (c *client) release(conn *connection) {
	if conn.retired || c.ctx.Err() != nil {
		c.discard(conn)
		return
	}
	c.idle, c.roundTrip = append(c.idle, conn), conn.RoundTrip()
}

func (c *client) retire(conn *connection) {
	if conn.retired = true; c.removeIdle(conn) {
		c.discard(conn)
	}
}

func (c *client) discard(conn *connection) {
	c.open--
	c.workers.Go(conn.close)
}

func (c *client) discardIdle() {
	for len(c.idle) > 0 {
		c.discard(c.acquire())
	}
}

// shrink closes the idle connections that have gone unused, or are over the pool's size.
func (c *client) shrink() {
	limits, keep := c.capacity(), idleTime
	if limits.distant {
		keep = distantIdleTime
	}
	for _, conn := range slices.Clone(c.idle) {
		if c.open > limits.size || c.open > 1 && time.Since(conn.lastRun) > keep {
			c.retire(conn)
		}
	}
}

// sweep lets connections expire while no read comes. It takes the mutex itself.
func (c *client) sweep() {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			c.mu.Lock()
			c.dispatch()
			c.mu.Unlock()
		}
	}
}

// replenish starts the logins that are due, and times how long jobs have been waiting.
func (c *client) replenish() {
	switch _, _, starved := c.queue.next(c.capacity()); {
	case !starved:
		if c.growth != nil {
			c.growth.Stop()
			c.growth = nil
		}
		c.renew()
	case c.open+c.opening == 0:
		c.login(nil)
	case c.growth == nil:
		c.growAfter(c.roundTrip + growthStep)
	}
}

func (c *client) growAfter(wait time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.growth != timer {
			return
		}
		limits, total := c.capacity(), c.open+c.opening
		demand := c.queue.demand(limits, limits.size)
		if c.growth = nil; demand > 0 {
			c.growAfter(growthStep)
		}
		logins := 0
		if c.open > 0 { // with none open, the first login shows whether the others could succeed
			logins = min(demand-c.opening, total)
		}
		if demand > 0 && time.Since(c.lastLogin) > silenceTimeout { // those under way seem stuck
			logins = max(logins, 1)
		}
		for range min(logins, limits.size-total) {
			c.login(nil)
		}
	})
	c.growth = timer
}

// renew replaces old connections one by one. Each serves until the next has logged in,
// if the pool has room for both, as a distant login takes longer than a call waits.
func (c *client) renew() {
	at := slices.IndexFunc(c.idle, func(conn *connection) bool { return time.Since(conn.began) > lifetime })
	if at < 0 || c.renewing {
		return
	}
	old := c.idle[at]
	if c.renewing = true; c.open+c.opening >= c.capacity().size {
		c.retire(old)
	}
	c.login(old)
}

// login adds a connection, in place of old if that is not nil.
func (c *client) login(old *connection) {
	c.opening, c.lastLogin = c.opening+1, time.Now()
	c.workers.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, scalers.LoginTimeout)
		defer cancel()
		conn, err := connect(ctx, c.database)

		c.mu.Lock()
		defer c.mu.Unlock()
		c.opening--
		switch others := c.open + c.opening; {
		case err == nil:
			if c.open++; old != nil {
				conn.lastRun = old.lastRun
			}
			c.release(conn)
		case others == 0, errors.Is(err, scalers.ErrLogin):
			c.ceilingUntil = time.Time{}
			c.failWaiting(err)
		case ctx.Err() != nil: // a login that got no answer says nothing of the database's limit
		case others < smallPool:
			c.ceiling, c.ceilingUntil = others, time.Now().Add(crampedTime)
		case time.Now().Before(c.ceilingUntil): // halving again could leave only the connections that slow queries hold
			c.ceiling = min(c.ceiling, others)
		default:
			c.ceiling, c.ceilingUntil = max(others/2, smallPool), time.Now().Add(ceilingTime)
		}
		if old != nil {
			c.renewing = false
			c.retire(old)
		}
		c.dispatch()
	})
}
