package bearer

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// issuer numbers its tokens, which take a while to make and live an hour.
type issuer struct {
	calls atomic.Int32
	down  atomic.Bool
	delay time.Duration
}

func (i *issuer) fetch(context.Context) (string, time.Time, error) {
	n := i.calls.Add(1)
	time.Sleep(i.delay)
	if i.down.Load() {
		return "", time.Time{}, errors.New("down")
	}
	return strconv.Itoa(int(n)), time.Now().Add(time.Hour), nil
}

func mustToken(t *testing.T, s *Source) string {
	token, err := s.Token(t.Context())
	assert.NoError(t, err)
	return token
}

func TestReadersShareOneLoginAndRenewItEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{delay: time.Second}
		s := New(i.fetch)
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() { assert.Equal(t, "1", mustToken(t, s)) })
		}
		readers.Wait()
		time.Sleep(58 * time.Minute)
		assert.Equal(t, "1", mustToken(t, s), "the old token serves while the new one is fetched")
		time.Sleep(2 * time.Second)
		assert.Equal(t, "2", mustToken(t, s))
		assert.EqualValues(t, 2, i.calls.Load())
	})
}

func TestAnOutageMattersOnlyOnceTheTokenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		s := New(i.fetch)
		mustToken(t, s)
		i.down.Store(true)
		time.Sleep(59 * time.Minute)
		assert.Equal(t, "1", mustToken(t, s))
		time.Sleep(time.Minute)
		_, err := s.Token(t.Context())
		require.ErrorContains(t, err, "down")
	})
}

func TestASlowLoginServesTheNextRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New((&issuer{delay: 6 * time.Second}).fetch)
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		_, err := s.Token(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "1", mustToken(t, s))
	})
}

func TestAShortLivedTokenServesHalfItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		s := New(func(context.Context) (string, time.Time, error) {
			calls.Add(1)
			return "t", time.Now().Add(time.Minute), nil
		})
		for range 60 {
			mustToken(t, s)
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 2, calls.Load())
	})
}

func TestAPanicIsAnError(t *testing.T) {
	_, err := New(func(context.Context) (string, time.Time, error) { panic("odd reply") }).Token(t.Context())
	require.ErrorContains(t, err, "odd reply")
}

func TestAFailedRenewalIsNotRepeatedForEachReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		s := New(i.fetch)
		mustToken(t, s)
		i.down.Store(true)
		time.Sleep(58 * time.Minute)
		for range 600 {
			mustToken(t, s)
			time.Sleep(100 * time.Millisecond)
		}
		assert.InDelta(t, 5, i.calls.Load(), 1)
	})
}
