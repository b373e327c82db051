package watch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type fixture struct {
	*memq.Broker
	t       *testing.T
	style   string
	watcher *watch.Watcher
}

// each runs a test on a fake clock, once for each style of client.
func each(t *testing.T, styles []string, test func(*testing.T, fixture)) {
	for _, style := range styles {
		t.Run(style, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := fixture{memq.New(t), t, style, watch.New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
				t.Cleanup(func() {
					f.watcher.Wait()
					assert.Zero(t, f.Counts().Open, "clients left open")
					assert.Zero(t, f.Counts().Notifiers, "notifiers left running")
				})
				test(t, f)
			})
		})
	}
}

var (
	polled = []string{"plain", "batch"}
	pushed = []string{"push"}
)

type feed struct {
	*watch.Subscription
	heard *atomic.Pointer[watch.Reading]
}

func (f fixture) subscribe(queue string, more ...string) feed {
	keys := f.Keys(queue, append(more, "style", f.style)...)
	delete(keys, "scalerType")
	parsed, err := memq.Scaler().Parse(scalers.Input{Metadata: keys})
	require.NoError(f.t, err)
	target, err := watch.NewTarget("memq", parsed)
	require.NoError(f.t, err)
	heard := &atomic.Pointer[watch.Reading]{}
	s := f.watcher.Subscribe(target, heard.Store)
	f.t.Cleanup(s.Close)
	return feed{s, heard}
}

// many subscribes to n queues, each holding its own number, and reads all at once.
func (f fixture) many(n int) []feed {
	feeds := make([]feed, n)
	var calls sync.WaitGroup
	for i := range feeds {
		f.Set(fmt.Sprint(i), float64(i))
		feeds[i] = f.subscribe(fmt.Sprint(i))
		calls.Go(func() { feeds[i].Fresh(f.t.Context()) })
	}
	calls.Wait()
	return feeds
}

func (f fixture) requestsIn(d time.Duration) int {
	before := f.Counts().Requests
	sleep(d)
	return f.Counts().Requests - before
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func waiting(t *testing.T, r *watch.Reading) int {
	t.Helper()
	require.NotNil(t, r)
	require.NoError(t, r.Err)
	return int(r.Sample.Waiting)
}

func TestFirstCallSamplesAtOnceAndLaterOnesNeverWait(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		f.Set("q", 3)
		s, start := f.subscribe("q"), time.Now()
		assert.Equal(t, 3, waiting(t, s.Fresh(t.Context())))
		assert.Zero(t, time.Since(start))
		for range 200 {
			sleep(130 * time.Millisecond)
			r := s.Latest()
			require.NotNil(t, r)
			assert.LessOrEqual(t, time.Since(r.At), scalers.DefaultMaxAge)
		}
	})
}

func TestSharing(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		f.Set("q", 3)
		a, b := f.subscribe("q", "target", "1"), f.subscribe("q", "target", "2")
		assert.Same(t, a.Fresh(t.Context()), b.Fresh(t.Context()), "thresholds do not split a sample")
		assert.Equal(t, memq.Counts{Connects: 1, Open: 1, Requests: 1}, f.Counts())

		other := f.subscribe("q", "password", "not the password").Fresh(t.Context())
		require.ErrorIs(t, other.Err, scalers.ErrLogin, "another login must not see the sample")
		assert.NotContains(t, other.Err.Error(), "not the password")

		a.Close()
		f.Set("q", 4)
		sleep(scalers.DefaultMaxAge)
		assert.Equal(t, 4, waiting(t, b.heard.Load()))
		assert.Equal(t, 3, waiting(t, a.heard.Load()), "a closed subscription hears nothing")
	})
}

func TestCostFollowsBrokersNotTriggers(t *testing.T) {
	each(t, []string{"batch"}, func(t *testing.T, f fixture) {
		// A read that took no time would let the scheduler decide how many calls come alone.
		f.OnRequest(func() { time.Sleep(time.Millisecond) })
		feeds := f.many(2000)
		f.OnRequest(nil)
		assert.LessOrEqual(t, f.Counts().Requests, 3, "first calls share batches")
		for i, s := range feeds {
			require.Equal(t, i, waiting(t, s.Latest()))
		}
		assert.InDelta(t, 13, f.requestsIn(time.Minute), 1)
	})
}

func TestOneBadSourceLeavesTheOthersAlone(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		f.Set("negative", -1)
		f.Set("nan", math.NaN())
		bad := map[string]string{
			"missing": "no queue", "negative": "0 or more", "nan": "finite",
			memq.Panics: "on fire", memq.Slow: "did not answer within 4s",
		}
		if f.style == "plain" {
			bad[memq.Hangs] = "has not returned"
		}
		badFeeds := map[string]feed{}
		for name := range bad {
			badFeeds[name] = f.subscribe(name)
			badFeeds[name].Begin()
		}
		start := time.Now()
		good := f.many(20)
		assert.Less(t, time.Since(start), 300*time.Millisecond)
		for range 30 {
			for i, s := range good {
				require.Equal(t, i, waiting(t, s.Latest()))
			}
			sleep(time.Second)
		}
		for name, words := range bad {
			assert.ErrorContains(t, badFeeds[name].Latest().Err, words, name)
		}
	})
}

func TestAStaleSampleIsNoAnswer(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Nil(t, f.subscribe(memq.Slow).Fresh(ctx))
		f.Set("q", 1)
		s := f.subscribe("q", "onDemand", "true")
		s.Fresh(t.Context())
		sleep(scalers.DefaultMaxAge + time.Millisecond)
		assert.Nil(t, s.Latest())
	})
}

func TestASampleWithAHeadStartExpiresSooner(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		f.SetSample("q", scalers.Sample{HeadStart: 3 * time.Second})
		s := f.subscribe("q", "onDemand", "true")
		s.Fresh(t.Context())
		sleep(scalers.DefaultMaxAge - 3*time.Second - time.Millisecond)
		assert.NotNil(t, s.Latest())
		sleep(2 * time.Millisecond)
		assert.Nil(t, s.Latest())
	})
}

func TestOutageAndRecovery(t *testing.T) {
	for _, fault := range []error{errors.New("down"), fmt.Errorf("down: %w", scalers.ErrDisconnected)} {
		each(t, polled, func(t *testing.T, f fixture) {
			s := f.many(2)[1]
			f.Fail(fault)
			sleep(scalers.DefaultMaxAge)
			require.ErrorContains(t, s.Fresh(t.Context()).Err, "down")
			sleep(time.Minute)
			before := f.Counts().Requests
			for range 600 { // as KEDA retries
				s.Fresh(t.Context())
				sleep(100 * time.Millisecond)
			}
			assert.LessOrEqual(t, f.Counts().Requests-before, 50)
			f.Fail(nil)
			sleep(scalers.DefaultMaxAge)
			assert.Equal(t, 1, waiting(t, s.Latest()))
			assert.Equal(t, errors.Is(fault, scalers.ErrDisconnected), f.Counts().Connects > 1)
		})
	}
}

func TestRefusedLoginsBackOffToAboutOneAMinute(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		feeds := f.many(100)
		f.SetPassword("changed")
		sleep(2 * time.Minute)
		assert.InDelta(t, 4, f.requestsIn(3*time.Minute), 1)
		require.ErrorIs(t, feeds[7].Fresh(t.Context()).Err, scalers.ErrLogin)
		f.SetPassword(memq.Password)
		sleep(time.Minute)
		for i, s := range feeds {
			require.Equal(t, i, waiting(t, s.Latest()))
		}
	})
}

func TestThrottlingIsHonoured(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		feeds := f.many(10)
		f.Fail(&scalers.ThrottledError{RetryAfter: 40 * time.Second, Err: errors.New("slow down")})
		sleep(scalers.DefaultMaxAge)
		f.Fail(nil)
		assert.Zero(t, f.requestsIn(35*time.Second))
		sleep(scalers.DefaultMaxAge)
		assert.Equal(t, 9, waiting(t, feeds[9].Latest()))
		assert.Equal(t, 1, f.Counts().Connects)
	})
}

func TestOnDemandReadsOnlyWhenAsked(t *testing.T) {
	each(t, []string{"plain", "push"}, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		s := f.subscribe("q", "onDemand", "true")
		s.Fresh(t.Context())
		s.SetIdle(true)
		assert.Zero(t, f.requestsIn(time.Minute))
		f.Fail(errors.New("down"))
		for range 3 {
			require.Error(t, s.Fresh(t.Context()).Err)
		}
		assert.Equal(t, 2, f.Counts().Requests, "an immediate retry is answered from memory")
		f.Fail(nil)
		f.Set("q", 2)
		sleep(time.Second)
		assert.Equal(t, 2, waiting(t, s.Fresh(t.Context())))
	})
}

func TestIdleSourcesArePolledEachSecondWithoutPush(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		s := f.many(1)[0]
		s.SetIdle(true)
		sleep(10 * time.Millisecond)
		f.Set("0", 1)
		sleep(time.Second)
		assert.Equal(t, 1, waiting(t, s.heard.Load()))
		s.SetIdle(false)
		assert.InDelta(t, 13, f.requestsIn(time.Minute), 1)
	})
}

func TestPush(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		s := f.many(1)[0]
		for round := 1; round < 20; round++ {
			s.SetIdle(true)
			sleep(time.Second)
			f.Set("0", float64(round))
			synctest.Wait()
			require.Equal(t, round, waiting(t, s.heard.Load()), "no time passes between a message and its sample")
			s.SetIdle(false)
			synctest.Wait()
			require.Zero(t, f.Counts().Notifiers)
		}
		s.SetIdle(true)
		assert.InDelta(t, 13, f.requestsIn(time.Minute), 1, "push replaces the fast poll")
	})
}

func TestALostPushIsPolledForAndTriedAgain(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		s := f.many(1)[0]
		s.SetIdle(true)
		sleep(time.Second)
		f.LosePush(io.EOF)
		synctest.Wait()
		assert.Zero(t, f.Counts().Notifiers)
		sleep(2 * time.Second)
		assert.Equal(t, 1, f.Counts().Notifiers, "a passing failure costs a poll or two")

		f.LosePush(scalers.ErrNoPush)
		assert.InDelta(t, 55, f.requestsIn(50*time.Second), 2, "a refusal is polled for")
		assert.Zero(t, f.Counts().Notifiers)
		sleep(12 * time.Second)
		assert.Equal(t, 1, f.Counts().Notifiers)
	})
}

func TestPushReturnsAfterAReconnect(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		s := f.many(1)[0]
		s.SetIdle(true)
		f.Fail(scalers.ErrDisconnected)
		sleep(10 * time.Second)
		assert.Zero(t, f.Counts().Notifiers)
		f.Fail(nil)
		sleep(10 * time.Second)
		f.Set("0", 5)
		synctest.Wait()
		assert.Equal(t, 5, waiting(t, s.heard.Load()))
	})
}

func TestFalseAlarmsCostFewReads(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		f.many(1)[0].SetIdle(true)
		for range 6000 {
			f.Set("0", 0)
			sleep(10 * time.Millisecond)
		}
		assert.LessOrEqual(t, f.Counts().Requests, 25)
	})
}

func TestAReadThatNeverReturnsStarvesNoOther(t *testing.T) {
	each(t, []string{"plain"}, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		good, hung := f.subscribe("q"), f.subscribe(memq.Hangs)
		good.Begin()
		assert.ErrorContains(t, hung.Fresh(t.Context()).Err, "did not answer within 4s")
		sleep(10 * time.Minute)
		assert.Equal(t, 1, waiting(t, good.Latest()))
		assert.Error(t, hung.Latest().Err)
		good.Close()
		assert.Zero(t, f.requestsIn(time.Minute), "stuck goroutines do not pile up")
	})
}

func TestAProbeThatNeverReturnsStarvesNoOther(t *testing.T) {
	each(t, []string{"plain"}, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		f.Fail(&scalers.ThrottledError{Err: errors.New("slow down")})
		good := f.subscribe("q", "onDemand", "true")
		require.Error(t, good.Fresh(t.Context()).Err)
		f.Fail(nil)
		sleep(time.Minute)
		f.subscribe(memq.Hangs, "onDemand", "true").Begin()
		sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, 1, waiting(t, good.Fresh(ctx)))
	})
}

func TestThrottlingNeedsNoCause(t *testing.T) {
	each(t, polled, func(t *testing.T, f fixture) {
		s := f.many(2)[1]
		f.Fail(&scalers.ThrottledError{RetryAfter: time.Second})
		sleep(scalers.DefaultMaxAge)
		f.Fail(nil)
		sleep(time.Minute)
		assert.Equal(t, 1, waiting(t, s.Latest()))
	})
}

func TestSourcesShareBatchesAgainAfterAPanic(t *testing.T) {
	each(t, []string{"batch"}, func(t *testing.T, f fixture) {
		feeds := f.many(20)
		f.OnRequest(func() { panic("an odd reply") })
		sleep(scalers.DefaultMaxAge)
		require.ErrorContains(t, feeds[7].Latest().Err, "an odd reply")
		f.OnRequest(nil)
		sleep(time.Minute)
		assert.InDelta(t, 13, f.requestsIn(time.Minute), 1)
	})
}
