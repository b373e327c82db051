package servicebus

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A lister's listings take a while, and hold one entity named by their number.
type lister struct {
	*listings
	calls atomic.Int32
	down  atomic.Bool
}

func newLister(t *testing.T, takes time.Duration) *lister {
	l := &lister{}
	l.listings = newListings(func(ctx context.Context, _ string) ([]entity, error) {
		name := strconv.Itoa(int(l.calls.Add(1)))
		select {
		case <-time.After(takes):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if l.down.Load() {
			return nil, errors.New("down")
		}
		return []entity{{name: name}}, nil
	})
	t.Cleanup(l.close)
	return l
}

// ask waits as long as a read would, and describes the answer.
func (l *lister) ask(t *testing.T, topic string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	entities, age, err := l.get(ctx, topic)
	if err != nil {
		return err.Error()
	}
	return entities[0].name + " aged " + age.String()
}

func TestAListingIsSharedBrieflyWithItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t, time.Second)
		assert.Equal(t, "1 aged 0s", l.ask(t, ""))
		time.Sleep(3 * time.Second)
		assert.Equal(t, "1 aged 4s", l.ask(t, ""))
		assert.Equal(t, "2 aged 0s", l.ask(t, "events"))
		time.Sleep(time.Second)
		assert.Equal(t, "3 aged 0s", l.ask(t, ""))

		time.Sleep(time.Minute)
		l.ask(t, "")
		synctest.Wait()
		assert.Len(t, l.byTopic, 1, "the topic's listing is no longer asked for")
	})
}

func TestASlowListingServesWhileTheNextIsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t, 10*time.Second)
		assert.Contains(t, l.ask(t, ""), "still under way")
		time.Sleep(26 * time.Second)
		assert.Equal(t, "1 aged 30s", l.ask(t, ""))
		time.Sleep(30 * time.Second)
		l.down.Store(true)
		assert.Equal(t, "2 aged 30s", l.ask(t, ""))
		time.Sleep(30 * time.Second)
		assert.Contains(t, l.ask(t, ""), "still under way: context deadline exceeded; the last one failed: down", "nothing stands in once a listing has failed")

		l.down.Store(false)
		time.Sleep(oldestListing)
		assert.Contains(t, l.ask(t, ""), "still under way", "too old to stand in")
	})
}

func TestAFailureIsSharedForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t, time.Millisecond)
		l.down.Store(true)
		for range 10 {
			assert.Equal(t, "down", l.ask(t, ""))
		}
		l.down.Store(false)
		time.Sleep(shareFailure)
		assert.Equal(t, "2 aged 0s", l.ask(t, ""))
	})
}

func TestNoListingStartsWhileThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &lister{}
		l.listings = newListings(func(context.Context, string) ([]entity, error) {
			l.calls.Add(1)
			return nil, &scalers.ThrottledError{RetryAfter: 10 * time.Second, Err: errors.New("busy")}
		})
		for range 15 {
			assert.Equal(t, "throttled: busy", l.ask(t, ""))
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 2, l.calls.Load())
	})
}

func TestClosingEndsAListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t, 30*time.Second)
		l.ask(t, "")
		before := time.Now()
		l.close()
		require.Zero(t, time.Since(before))
		assert.Contains(t, l.ask(t, ""), "closed")
	})
}

func TestAListingEndsWithItsLastCancelledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLister(t, 3*time.Second)
		cancelledRead := func() {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			_, _, err := l.get(ctx, "")
			assert.ErrorIs(t, err, context.Canceled)
		}
		cancelledRead()
		synctest.Wait()
		assert.Empty(t, l.byTopic, "it neither finished nor failed")

		go cancelledRead()
		assert.Equal(t, "2 aged 0s", l.ask(t, ""), "another reader keeps it going")
	})
}

func TestFewListingsRunWithoutAReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topics = 2 * mostUnawaited
		l := newLister(t, 3*time.Second)
		for topic := range topics {
			l.ask(t, strconv.Itoa(topic))
		}
		for round := 1; round <= 2; round++ {
			time.Sleep(2 * shareFor)
			for topic := range topics {
				assert.Contains(t, l.ask(t, strconv.Itoa(topic)), "aged")
			}
			synctest.Wait()
			assert.EqualValues(t, topics+round*mostUnawaited, l.calls.Load())
		}
	})
}
