package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// poolSize is the most sockets to one server for reads. Listeners have their own.
const poolSize = 3

// overdueAfter is how much longer than usual a reply takes before its socket may be dead.
const overdueAfter = time.Second

// A pool lends out the sockets to one server. The library's own pool cannot charge
// a socket's replies to the caller that holds it.
type pool struct {
	open  func() *socket
	turns chan struct{} // one for each socket that is lent

	mu         sync.Mutex
	idle, lent []*socket
	closed     bool
}

func newPool(l login, address string) *pool {
	return &pool{open: func() *socket { return l.newSocket(address, silentAfter) }, turns: make(chan struct{}, poolSize)}
}

// borrow returns the socket that was used last, or a new one.
func (p *pool) borrow(ctx context.Context) (*socket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		<-p.turns
		return nil, errPoolClosed
	}
	// If every socket is dead, each idle one would cost another read its whole time.
	for _, s := range p.lent {
		if s.took > 0 && time.Since(s.lastUsed) > overdueAfter+2*s.took {
			p.closeIdleSince(s.lastUsed)
		}
	}
	if len(p.idle) == 0 {
		p.idle = append(p.idle, p.open())
	}
	s := p.idle[len(p.idle)-1]
	p.idle, p.lent, s.lastUsed = p.idle[:len(p.idle)-1], append(p.lent, s), time.Now()
	return s, nil
}

// giveBack ends a loan. A socket that was lost takes with it those that have been
// idle since before its request, as whatever ended it has probably ended them.
func (p *pool) giveBack(s *socket, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	<-p.turns
	p.lent = slices.DeleteFunc(p.lent, func(other *socket) bool { return other == s })
	if p.idle = append(p.idle, s); !lost {
		s.took, s.lastUsed = time.Since(s.lastUsed), time.Now()
		return
	}
	p.closeIdleSince(s.lastUsed)
}

// closeIdleSince needs p.mu.
func (p *pool) closeIdleSince(at time.Time) {
	p.idle = slices.DeleteFunc(p.idle, func(other *socket) bool {
		stale := !other.lastUsed.After(at)
		if stale {
			_ = other.Close() // nothing was written that could be lost
		}
		return stale
	})
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, s := range slices.Concat(p.idle, p.lent) {
		_ = s.Close() // nothing was written that could be lost
	}
}

// exchange runs requests on a socket. It returns when ctx ends, while the socket goes
// on to its replies. The caller runs release once it is done with the outcomes.
func (p *pool) exchange(ctx context.Context, requests [][]any) (outcomes []outcome, release func(), err error) {
	s, err := p.borrow(ctx)
	if err != nil {
		return nil, func() {}, err
	}
	type result struct {
		outcomes []outcome
		err      error
	}
	memory, results := new(scalers.Reply), make(chan result)
	go func() {
		outcomes, err := s.exchange(requests, memory)
		p.giveBack(s, err != nil && !tooLarge(err))
		select {
		case results <- result{outcomes, err}:
		case <-ctx.Done():
			memory.Release()
		}
	}()
	select {
	case r := <-results:
		return r.outcomes, memory.Release, r.err
	case <-ctx.Done():
		return nil, func() {}, ctx.Err()
	}
}
