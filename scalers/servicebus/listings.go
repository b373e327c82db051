package servicebus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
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
	list      func(ctx context.Context, topic string) ([]entity, error)
	life      context.Context
	close     context.CancelFunc
	unawaited atomic.Int32

	mu      sync.Mutex
	byTopic map[string]*topicListings
}

type listing = kit.Request[[]entity]

// topicListings is guarded by listings.mu.
type topicListings struct {
	kit.Shared[[]entity]
	cancel context.CancelFunc
	life   context.Context
	// latest may be under way, and finished is then the one before it.
	latest, finished *listing
	// readers counts the reads that have waited for latest, and were not cancelled.
	readers int
}

func newListings(list func(context.Context, string) ([]entity, error)) *listings {
	life, end := context.WithCancel(context.Background())
	return &listings{list: list, life: life, close: end, byTopic: map[string]*topicListings{}}
}

func fresh(l *listing) bool {
	share := shareFor
	if throttled, ok := errors.AsType[*scalers.ThrottledError](l.Err); ok {
		share = min(throttled.RetryAfter, oldestListing) // its readers may have given up, and told the server nothing
	} else if l.Err != nil {
		share = shareFailure
	}
	return time.Since(l.Ended) < share
}

func standsIn(l *listing) bool {
	return l != nil && l.Err == nil && l.Ended.Sub(l.Began) > slowListing && l.Age() < oldestListing
}

// get returns a listing, and how old it already was when the call began.
func (ls *listings) get(ctx context.Context, topic string) ([]entity, time.Duration, error) {
	if err := ls.life.Err(); err != nil {
		return nil, 0, fmt.Errorf("the client is closed: %w", err)
	}
	asked, l := time.Now(), ls.choose(topic)
	if _, _ = l.Wait(ctx); l.Finished() {
		return l.Value, max(asked.Sub(l.Began), 0), l.Err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		ls.leave(topic, l)
	}
	err := fmt.Errorf("the listing is still under way: %w", context.Cause(ctx))
	if l.PreviousErr != nil {
		err = fmt.Errorf("%w; the last one failed: %s", err, l.PreviousErr.Error())
	}
	return nil, 0, err
}

// choose returns the listing to answer from, and starts a new one if that is due.
func (ls *listings) choose(topic string) *listing {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	t := ls.byTopic[topic]
	if t == nil {
		t = &topicListings{}
		t.life, t.cancel = context.WithCancel(ls.life)
		ls.byTopic[topic] = t
	}
	unawaited, before := int32(0), t.latest
	t.latest = t.Renew(func(last *listing) bool {
		if t.finished, t.readers = last, 0; fresh(last) || standsIn(last) && ls.unawaited.Load() >= mostUnawaited {
			return true
		}
		if standsIn(last) {
			unawaited = 1
		}
		ls.unawaited.Add(unawaited)
		return false
	}, func() ([]entity, error) {
		defer ls.unawaited.Add(-unawaited)
		ctx, cancel := context.WithTimeout(t.life, listTimeout)
		defer cancel()
		return ls.list(ctx, topic)
	})
	if t.latest != before {
		for other, old := range ls.byTopic {
			if l := old.latest; old != t && l.Finished() && !fresh(l) && !standsIn(l) {
				ls.drop(other)
			}
		}
	}
	if t.readers++; standsIn(t.finished) {
		return t.finished
	}
	return t.latest
}

// leave gives up a listing with its last reader, which the server has cancelled to free its socket.
func (ls *listings) leave(topic string, l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if t := ls.byTopic[topic]; t != nil && t.latest == l {
		if t.readers--; t.readers == 0 {
			ls.drop(topic)
		}
	}
}

func (ls *listings) drop(topic string) {
	ls.byTopic[topic].cancel()
	delete(ls.byTopic, topic)
}
