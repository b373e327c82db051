package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// connsPerBroker is how many requests may be under way at one broker, so that a
// wake need not queue behind a read of every trigger. Links open only on need.
const connsPerBroker = 2

// A pool is the connections to one broker. A login belongs to the pool and not to the
// read that began it, so one that outlasts that read serves the next.
type pool struct {
	cluster *Cluster
	address string

	mu   sync.Mutex
	idle []*brokerConn
	// open counts the connections that are idle, in use or logging in, and logins the last of those.
	open, logins int
	loginBegan   time.Time
	// waiters are in take. changed is closed, and replaced, when a connection is returned or lost.
	waiters int
	changed chan struct{}
	retired bool

	// failures counts the dials that failed, and failure is the last one's error.
	failures int
	failure  error
	// refusing is set from a refused login until one succeeds.
	refusing bool
	backoff  kit.Backoff
}

// take returns the first connection to be free, be it new or another caller's. The
// caller gives it to put, or reports with lose that it is closed.
func (p *pool) take(ctx context.Context) (*brokerConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters++
	defer func() {
		p.waiters--
		p.tidyLocked()
	}()
	for failures := p.failures; ctx.Err() == nil; {
		if l := p.popLocked(); l != nil {
			return l, nil
		}
		if p.failures == failures && p.backoff.Err() == nil {
			p.growLocked()
		} else if p.open == p.logins {
			return nil, p.failure
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return nil, NoAnswer(ctx)
}

// Prepare starts to open a connection if there is none, for a request that will follow.
func (b *Broker) Prepare() {
	p := &b.conns
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == 0 && !p.retired && p.backoff.Err() == nil {
		p.growLocked()
	}
}

// popLocked returns an idle connection, and renews the logins of those that need it.
func (p *pool) popLocked() *brokerConn {
	for len(p.idle) > 0 {
		l := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; !l.needsLogin() {
			return l
		}
		p.logins, p.loginBegan = p.logins+1, time.Now()
		go p.renew(l)
	}
	return nil
}

// growLocked dials if there is room. A login under way is waited for, unless it seems stuck.
func (p *pool) growLocked() {
	if p.open < connsPerBroker && (p.logins == 0 || time.Since(p.loginBegan) > scalers.DefaultTimeout) {
		p.open, p.logins, p.loginBegan = p.open+1, p.logins+1, time.Now()
		go p.dial()
	}
}

// dial backs off from a broker that refuses the login.
func (p *pool) dial() {
	l, err := p.cluster.dialer.dial(p.cluster.life, p.address)
	if err == nil {
		p.cluster.noteRoundTrip(l.roundTrip)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.refusing = false
		p.backoff.Accepted()
	} else if p.failures, p.failure = p.failures+1, err; errors.Is(err, scalers.ErrLogin) {
		p.refusing = true
		p.backoff.Refused(err)
	}
	p.logins--
	p.settleLocked(l)
}

// renew leaves the verdict on a failure to the dial that follows: the socket may only have been closed.
func (p *pool) renew(l *brokerConn) {
	if p.cluster.dialer.logIn(p.cluster.life, l) != nil {
		l = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.logins--
	p.settleLocked(l)
}

// put takes a connection back. One that the broker has muted is out of use until that ends.
func (p *pool) put(l *brokerConn) {
	free := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.settleLocked(l)
	}
	if time.Now().After(l.mutedUntil) {
		free()
		return
	}
	go func() {
		kit.Sleep(p.cluster.life, time.Until(l.mutedUntil))
		free()
	}()
}

// lose accounts for a connection that was taken at a time, and is now closed. What closed or
// silenced it has probably met the others too, so those that have lain idle since then go with it.
func (p *pool) lose(taken time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeIdleLocked(taken)
	p.settleLocked(nil)
}

// settleLocked makes a connection idle, or for nil counts one as lost.
func (p *pool) settleLocked(l *brokerConn) {
	if l == nil {
		p.open--
	} else {
		l.idleSince = time.Now()
		p.idle = append(p.idle, l)
	}
	p.tidyLocked()
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *pool) tidyLocked() {
	if p.retired && p.waiters == 0 {
		p.closeIdleLocked(time.Now())
	}
}

// closeIdle closes the connections that have been idle since a time, or longer.
func (p *pool) closeIdle(since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeIdleLocked(since)
}

func (p *pool) closeIdleLocked(since time.Time) {
	for len(p.idle) > 0 && !p.idle[0].idleSince.After(since) {
		go p.idle[0].close() // TLS writes as it closes, and the mutex must not wait for that
		p.idle, p.open = p.idle[1:], p.open-1
	}
}

// retire keeps no connection open from now on. Requests still work.
func (p *pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
	p.tidyLocked()
}

// connected reports whether a request can do without a login.
func (p *pool) connected() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open > p.logins
}

func (p *pool) refused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refusing
}
