package servicebus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// A finished listing serves all patterns for shareFor, and a failed one for shareFailure.
	shareFor     = 5 * time.Second
	shareFailure = time.Second
	// A listing that took over slowListing would outlast KEDA's call. It goes on
	// serving, with its age, while the next is made, until it is oldestListing old.
	slowListing   = 2 * time.Second
	oldestListing = 2 * time.Minute
	listTimeout   = time.Minute
	// mostUnawaited bounds the listings that no read waits for, so that they cannot take the sockets of quick reads.
	mostUnawaited = scalers.DefaultMaxReads / 8
)

// listings shares each listing between all the patterns that ask for it. The key
// is a topic's name, or "" for the queues.
type listings struct {
	list    func(ctx context.Context, topic string) ([]entity, error)
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	latest    map[string]*listing // finished
	next      map[string]*listing // under way
	unawaited int
}

// A listing does not change once done is closed.
type listing struct {
	done         chan struct{}
	began, ended time.Time
	entities     []entity
	err          error
	// earlier is why the listing before this one failed, if it did.
	earlier error

	// readers, which listings.mu guards, counts the reads that wait for it.
	readers   int
	unawaited bool
	cancel    context.CancelFunc
}

func newListings(list func(context.Context, string) ([]entity, error)) *listings {
	life, end := context.WithCancel(context.Background())
	return &listings{list: list, life: life, end: end, latest: map[string]*listing{}, next: map[string]*listing{}}
}

func (l *listing) fresh() bool {
	share := shareFor
	if throttled, ok := errors.AsType[*scalers.ThrottledError](l.err); ok {
		share = min(throttled.RetryAfter, oldestListing) // its readers may have given up, and told the server nothing
	} else if l.err != nil {
		share = shareFailure
	}
	return time.Since(l.ended) < share
}

func (l *listing) standsIn() bool {
	return l.err == nil && l.ended.Sub(l.began) > slowListing && time.Since(l.began) < oldestListing
}

// get returns a listing, and how old it already was when the call began.
func (ls *listings) get(ctx context.Context, topic string) ([]entity, time.Duration, error) {
	asked := time.Now()
	l, err := ls.choose(topic)
	if err != nil {
		return nil, 0, err
	}
	select {
	case <-l.done:
		return l.entities, max(asked.Sub(l.began), 0), l.err
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			ls.leave(topic, l)
		}
		err := fmt.Errorf("the listing is still under way: %w", context.Cause(ctx))
		if l.earlier != nil {
			err = fmt.Errorf("%w; the last one failed: %s", err, l.earlier.Error())
		}
		return nil, 0, err
	}
}

// choose returns the listing to answer from, and starts a new one if that is due.
func (ls *listings) choose(topic string) (*listing, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if err := ls.life.Err(); err != nil {
		return nil, fmt.Errorf("the client is closed: %w", err)
	}
	latest := ls.latest[topic]
	if latest != nil && latest.fresh() {
		return latest, nil
	}
	standsIn := latest != nil && latest.standsIn()
	if ls.next[topic] == nil && (!standsIn || ls.unawaited < mostUnawaited) {
		ctx, cancel := context.WithTimeout(ls.life, listTimeout)
		l := &listing{done: make(chan struct{}), began: time.Now(), unawaited: standsIn, cancel: cancel}
		if latest != nil {
			l.earlier = latest.err
		}
		if l.unawaited {
			ls.unawaited++
		}
		ls.next[topic] = l
		ls.running.Go(func() { ls.run(ctx, topic, l) })
	}
	if standsIn {
		return latest, nil
	}
	ls.next[topic].readers++
	return ls.next[topic], nil
}

// leave gives up a listing with its last reader, which the server has cancelled to free its socket.
func (ls *listings) leave(topic string, l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.readers--; l.readers == 0 && !l.unawaited && ls.next[topic] == l {
		l.cancel()
		delete(ls.next, topic)
	}
}

// run makes a listing apart from any one reader's deadline.
func (ls *listings) run(ctx context.Context, topic string, l *listing) {
	defer l.cancel()
	l.err = scalers.Guard(func() (err error) {
		l.entities, err = ls.list(ctx, topic)
		return err
	})
	l.ended = time.Now()

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.unawaited {
		ls.unawaited--
	}
	if ls.next[topic] != l {
		return
	}
	for key, old := range ls.latest {
		if !old.fresh() && !old.standsIn() {
			delete(ls.latest, key)
		}
	}
	ls.latest[topic] = l
	delete(ls.next, topic)
	close(l.done)
}

func (ls *listings) close() {
	ls.mu.Lock()
	ls.end()
	ls.mu.Unlock()
	ls.running.Wait()
}
