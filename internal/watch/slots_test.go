package watch_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/watch"
)

// answersFor requires that a call every half second gets a good sample in time.
func answersFor(t *testing.T, s feed, d time.Duration) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); sleep(500 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), watch.CallWait)
		require.Equal(t, 7, waiting(t, s.Fresh(ctx)))
		cancel()
	}
}

func TestSlowSourcesDoNotDelayAQuickOne(t *testing.T) {
	for _, onDemand := range []string{"true", "false"} {
		each(t, polled, func(t *testing.T, f fixture) {
			f.Set("quick", 7)
			var slow []feed
			for i := range 300 {
				slow = append(slow, f.subscribe(fmt.Sprint(memq.Slow, i)))
				slow[i].Begin()
			}
			answersFor(t, f.subscribe("quick", "onDemand", onDemand), 3*time.Minute)
			for _, s := range slow {
				require.NotNil(t, s.Latest(), "each slow source has had its turn")
				assert.ErrorContains(t, s.Latest().Err, "did not answer within 4s")
			}
		})
	}
}

func TestSourcesThatAllTurnSlowDoNotDelayAQuickOneAndRecover(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		var locked []feed
		for i := range 300 {
			f.Set(fmt.Sprint("locked", i), 1)
			locked = append(locked, f.subscribe(fmt.Sprint("locked", i)))
			locked[i].Begin()
		}
		f.Set("quick", 7)
		quick := f.subscribe("quick")
		answersFor(t, quick, 10*time.Second)
		f.Stall("locked")
		answersFor(t, quick, 2*time.Minute)
		f.Stall(memq.Slow)
		sleep(10 * time.Second)
		for _, s := range locked {
			require.Equal(t, 1, waiting(t, s.Latest()))
		}
	})
}

func TestDistanceAloneRepeatsNoReadOnceItIsKnown(t *testing.T) {
	each(t, []string{"plain"}, func(t *testing.T, f fixture) {
		f.OnRequest(func() { time.Sleep(500 * time.Millisecond) })
		feeds := f.many(150)
		sleep(8900 * time.Millisecond)
		assert.InDelta(t, 150*20, f.requestsIn(90*time.Second), 32)
		for i, s := range feeds {
			require.Equal(t, i, waiting(t, s.Fresh(t.Context())))
		}
		f.OnRequest(nil)
		sleep(5 * time.Second)
	})
}
