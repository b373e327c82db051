package kit

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestBackoffDoublesUntilALoginIsAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Backoff
		for _, want := range []time.Duration{2, 4, 8, 16, 32, 50, 50} {
			require.NoError(t, b.Err())
			require.Equal(t, want*time.Second, b.Refused(scalers.ErrLogin))
			time.Sleep(want*time.Second - 1)
			require.ErrorIs(t, b.Err(), scalers.ErrLogin)
			time.Sleep(time.Nanosecond)
		}
		b.Accepted()
		assert.Equal(t, 2*time.Second, b.Refused(scalers.ErrLogin))
		assert.Equal(t, LongestPause, (&Backoff{First: LongestPause}).Refused(scalers.ErrLogin))
	})
}

func TestConfineKeepsTheWords(t *testing.T) {
	err := Confine(fmt.Errorf("node: %w", scalers.ErrLogin))
	assert.EqualError(t, err, "node: login refused")
	assert.NotErrorIs(t, err, scalers.ErrLogin)
	assert.ErrorIs(t, Confine(io.EOF), io.EOF)
}

func TestASharedRequestOutlastsItsReadersAndKeepsTheLastGoodValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[int]
		calls := 0
		request := func() (int, error) {
			time.Sleep(time.Second)
			if calls++; calls == 2 {
				panic("a bad reply")
			}
			return calls, nil
		}
		first := shared.Refresh(time.Minute, request)
		_, err := first.WaitUpTo(t.Context(), time.Millisecond)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Same(t, first, shared.Refresh(0, request), "one is under way")
		<-first.Done()
		require.Same(t, first, shared.Refresh(time.Minute, request))

		_, err = shared.Refresh(0, request).Wait(t.Context())
		require.ErrorContains(t, err, "a bad reply")
		third := shared.Refresh(time.Minute, request)
		assert.Equal(t, 1, third.Previous)
		assert.Equal(t, err, third.PreviousErr)
		<-third.Done()
	})
}

func TestAStuckRequestIsOvertakenOnceUnlessALoginWasRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := Shared[int]{StuckAfter: time.Second}
		refused := func() (int, error) {
			time.Sleep(time.Minute)
			return 0, scalers.ErrLogin
		}
		first := shared.Refresh(0, refused)
		time.Sleep(time.Second)
		second := shared.Refresh(0, refused)
		require.NotSame(t, first, second)
		require.Same(t, second, shared.Refresh(0, refused))
		<-second.Done()

		third := shared.Refresh(0, refused)
		time.Sleep(2 * time.Second)
		require.Same(t, third, shared.Refresh(0, refused))
		<-third.Done()
	})
}
