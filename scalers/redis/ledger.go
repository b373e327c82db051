package redis

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// maxHeld is the most held tasks whose tags fit in one reply with room to spare.
const maxHeld = 250_000

var errTooManyHeld = fmt.Errorf("the tasks that workers hold are past the limit of %d", maxHeld)

// A celeryApp is the options that Celery queues must share to share their held tasks.
type celeryApp struct{ prefix, separator string }

// ledgers finds the ledger that a client's Celery queues share. A ledger goes with the
// last of its queues.
type ledgers struct {
	mu    sync.Mutex
	byApp map[celeryApp]weak.Pointer[ledger]
}

// of returns the queue's ledger. A new client adopts the one that the queue brings.
func (all *ledgers) of(q *celery) *ledger {
	all.mu.Lock()
	defer all.mu.Unlock()
	app := celeryApp{q.prefix, q.separator}
	l := all.byApp[app].Value()
	if l == nil {
		if l = q.ledger.Load(); l == nil {
			l = &ledger{unacked: unacked{celeryApp: app}}
		}
		if all.byApp == nil {
			all.byApp = map[celeryApp]weak.Pointer[ledger]{}
		}
		maps.DeleteFunc(all.byApp, func(_ celeryApp, other weak.Pointer[ledger]) bool { return other.Value() == nil })
		all.byApp[app] = weak.Make(l)
	}
	q.ledger.Store(l)
	return l
}

// A ledger runs one census of an app's held tasks at a time, for all of its queues. A
// census outlives the read that began it, as the first must fetch every payload.
type ledger struct {
	// unacked belongs to the census that is under way.
	unacked unacked
	// unread is the payloads that it has yet to fetch.
	unread atomic.Int64

	mu     sync.Mutex
	census kit.Shared[heldTasks]
	latest *kit.Request[heldTasks]
}

// held returns a whole count or an error, for a hash of total tasks. The census begins no
// earlier than at: one from before the lists were read could miss a task that has just left them.
func (l *ledger) held(r *reader, total int, at time.Time) (heldTasks, error) {
	if total == 0 {
		l.forget()
		return heldTasks{}, nil
	}
	if total > maxHeld {
		return heldTasks{}, errTooManyHeld
	}
	for {
		c := l.join(r.client, at)
		if !r.await(c.Done()) {
			return heldTasks{}, fmt.Errorf("still reading the %d tasks that workers hold, with %d to go", total, l.unread.Load())
		}
		if !c.Began.Before(at) {
			return c.Value, c.Err
		}
	}
}

// join returns the census that is under way or has begun since at, or begins one.
func (l *ledger) join(client *client, at time.Time) *kit.Request[heldTasks] {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = l.census.Renew(func(last *kit.Request[heldTasks]) bool { return !last.Began.Before(at) }, func() (held heldTasks, err error) {
		client.run(client.life, func(r *reader) {
			held, err = scalers.Guarded(func() (heldTasks, error) { return l.unacked.count(r, &l.unread) })
		})
		return held, err
	})
	return l.latest
}

// forget frees the tasks of a hash that has emptied.
func (l *ledger) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest != nil && l.latest.Finished() {
		l.census.Forget()
		l.unacked.tasks, l.latest = nil, nil
	}
}
