package sqlquery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	poolSize = 16
	// callWait is how long one of KEDA's calls waits for a read.
	callWait     = 2500 * time.Millisecond
	pollInterval = 15 * time.Second
)

// A fakeDB answers a query such as "2s 7" after that time, with that value. It answers
// "locked 7" at once, unless its table is locked.
type fakeDB struct {
	roundTrip time.Duration
	pipelines bool
	// limit is the most sessions that it admits, if not 0.
	limit int

	locked, refusing atomic.Bool
	// A session is dead after a restart, and silent after a vanishing.
	restarts, vanishings atomic.Int32
	running, stops       atomic.Int32
	// stuckLogins is how many of the next logins get no answer.
	stuckLogins atomic.Int32

	mu                 sync.Mutex
	logins, open, peak int
}

type fakeSession struct {
	db                   *fakeDB
	restarts, vanishings int32
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (db *fakeDB) login(ctx context.Context, _ Dial) (Session, error) {
	if db.stuckLogins.Add(-1) >= 0 {
		return nil, sleep(ctx, time.Hour)
	}
	if err := sleep(ctx, 7*db.roundTrip+10*time.Millisecond); err != nil {
		return nil, err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.logins++; db.refusing.Load() {
		return nil, scalers.ErrLogin
	} else if db.limit > 0 && db.open >= db.limit {
		return nil, errors.New("too many connections")
	}
	db.open++
	db.peak = max(db.peak, db.open)
	return fakeSession{db, db.restarts.Load(), db.vanishings.Load()}, nil
}

func (db *fakeDB) counts() (logins, open, peak int) {
	synctest.Wait()
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.logins, db.open, db.peak
}

func (s fakeSession) RoundTrip() time.Duration { return s.db.roundTrip }

func (s fakeSession) Close() {
	s.db.mu.Lock()
	defer s.db.mu.Unlock()
	s.db.open--
}

func (s fakeSession) Run(ctx context.Context, queries []Query) (results []Result, err error) {
	s.db.running.Add(1)
	defer s.db.running.Add(-1)
	switch {
	case s.restarts != s.db.restarts.Load():
		return nil, io.EOF
	case s.vanishings != s.db.vanishings.Load():
		return nil, sleep(ctx, time.Hour)
	case len(queries) > 1 && !s.db.pipelines:
		panic("several queries")
	}
	for _, query := range queries {
		var needs, value string
		_, _ = fmt.Sscan(query.Text, &needs, &value)
		took, _ := time.ParseDuration(needs)
		if needs == "panic" {
			panic("a malformed reply")
		} else if needs == "locked" && s.db.locked.Load() {
			took = time.Hour
		}
		result := valued(value)
		if result.Took, result.Stopped = min(took, query.Limit), took > query.Limit; result.Stopped {
			s.db.stops.Add(1)
		}
		if err := sleep(ctx, result.Took); err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, sleep(ctx, s.db.roundTrip)
}

func (db *fakeDB) test(t *testing.T, test func(t *testing.T, c scalers.Client)) {
	// Go 1.26's race detector can crash when threads run a bubble's timers at once.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		c, err := Open(t.Context(), Database{Pool: Pool{MaxConnections: poolSize}, Login: db.login, Pipelines: db.pipelines})
		require.NoError(t, err)
		test(t, c)
		require.NoError(t, c.Close())
		_, open, peak := db.counts()
		assert.Zero(t, open)
		assert.LessOrEqual(t, peak, poolSize)
	})
}

func query(text string) scalers.Source {
	return Keys{Query: text, Timeout: scalers.DefaultTimeout}.Describe(scalers.Metric{}).Source
}

func queries(n int, text string) (sources []scalers.Source) {
	for range n {
		sources = append(sources, query(text))
	}
	return sources
}

// poll reads the sources in order, gap apart, and waits out the interval. It says which
// of them gave 7 in time for a call.
func poll(t *testing.T, c scalers.Client, gap time.Duration, sources ...scalers.Source) []bool {
	next, answered := time.After(pollInterval), make([]bool, len(sources))
	var readers sync.WaitGroup
	for i, source := range sources {
		readers.Go(func() {
			began := time.Now()
			sample, err := c.Read(t.Context(), source)
			answered[i] = err == nil && sample.Waiting == 7 && time.Since(began) <= callWait
		})
		synctest.Wait()
		time.Sleep(gap)
	}
	readers.Wait()
	<-next
	return answered
}

func TestQuickQueriesShareOneConnection(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		assert.NotContains(t, poll(t, c, 0, queries(50, "1ms 7")...), false)
		logins, _, _ := db.counts()
		assert.Equal(t, 1, logins)
	})
}

func TestDistantTriggersSettle(t *testing.T) {
	for _, c := range []struct {
		triggers       int
		roundTrip, gap time.Duration
		pipelines      bool
	}{
		{triggers: 1, roundTrip: 500 * time.Millisecond},
		{triggers: 150, roundTrip: 150 * time.Millisecond},
		{triggers: 60, roundTrip: 500 * time.Millisecond},
		{triggers: 150, roundTrip: 500 * time.Millisecond, gap: 100 * time.Millisecond},
		{triggers: 300, roundTrip: 500 * time.Millisecond, pipelines: true},
	} {
		db := &fakeDB{roundTrip: c.roundTrip, pipelines: c.pipelines}
		db.test(t, func(t *testing.T, client scalers.Client) {
			sources := queries(c.triggers, "1ms 7")
			poll(t, client, c.gap, sources...)
			// Each connection is replaced twice in this time.
			for i := range int(5 * lifetime / 2 / pollInterval) {
				require.NotContains(t, poll(t, client, c.gap, sources...), false, "%+v, poll %d", c, i)
			}
			logins, open, _ := db.counts()
			assert.GreaterOrEqual(t, logins, 3*open-2, "%+v", c)
			assert.LessOrEqual(t, logins, 4*poolSize, "%+v", c)
		})
	}
}

func TestQueriesThatAllTurnSlowDoNotStarveTheOthers(t *testing.T) {
	for _, c := range []struct {
		db  *fakeDB
		gap time.Duration
	}{
		{db: &fakeDB{}},
		{db: &fakeDB{}, gap: 40 * time.Millisecond},
		{db: &fakeDB{roundTrip: 150 * time.Millisecond, pipelines: true}},
	} {
		c.db.test(t, func(t *testing.T, client scalers.Client) {
			const slow = 300
			sources := append(queries(slow, "locked 7"), query("300ms 7"), query("1ms 7"))
			for range 2 {
				poll(t, client, c.gap, sources...)
			}
			c.db.locked.Store(true)
			for i := range 20 {
				answered := poll(t, client, c.gap, sources...)
				require.Equal(t, []bool{true, true}, answered[slow:], "poll %d of %+v", i, c)
				require.NotContains(t, answered[:slow], true)
			}
			time.Sleep(scalers.DefaultTimeout)
			if _, open, _ := c.db.counts(); c.db.roundTrip < Distant {
				assert.LessOrEqual(t, open, 6, "the pool shrinks while the lock lasts")
			}
			assert.Zero(t, c.db.running.Load())

			c.db.locked.Store(false)
			poll(t, client, c.gap, sources...)
			assert.NotContains(t, poll(t, client, c.gap, sources...), false)
		})
	}
}

func TestANewQueryOvertakesThoseThatAreStuck(t *testing.T) {
	db := &fakeDB{}
	db.locked.Store(true)
	db.test(t, func(t *testing.T, c scalers.Client) {
		stuck := queries(300, "locked 7")
		for range 40 {
			poll(t, c, 0, stuck...)
		}
		for _, text := range []string{"1ms 7", "100ms 7", "1.5s 7"} {
			sources := append(queries(1, text), stuck...)
			poll(t, c, 0, sources...)
			assert.True(t, poll(t, c, 0, sources...)[0], text)
		}
	})
}

func TestALongQueryIsNotStoppedWhileThereIsRoom(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		sample, err := c.Read(t.Context(), Keys{Query: "6s 7", Timeout: 10 * time.Second}.Describe(scalers.Metric{}).Source)
		require.NoError(t, err)
		assert.InDelta(t, 7, sample.Waiting, 0)
		assert.NotContains(t, poll(t, c, 0, queries(4, "1s 7")...), false)
		assert.Zero(t, db.stops.Load())

		_, err = c.Read(t.Context(), query("6s 7"))
		require.ErrorContains(t, err, "stopped at its deadline, after 3.8s")
	})
}

func TestACancelledReadLeavesNothingRunning(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := c.Read(ctx, query("1h 7"))
		require.ErrorIs(t, err, context.Canceled)
		synctest.Wait()
		assert.Zero(t, db.running.Load())
	})
}

func TestALoginOutlivesItsRead(t *testing.T) {
	db := &fakeDB{roundTrip: time.Second}
	db.test(t, func(t *testing.T, c scalers.Client) {
		db.restarts.Add(1)
		time.Sleep(pollInterval)
		assert.Equal(t, []bool{false}, poll(t, c, 0, query("1ms 7")))
		assert.Equal(t, []bool{true}, poll(t, c, 0, query("1ms 7")))
	})
}

func TestThePoolLeavesRoomUnderTheDatabasesLimit(t *testing.T) {
	for limit, want := range map[int]int{2: 2, 4: 4, 12: 8} {
		db := &fakeDB{limit: limit}
		db.locked.Store(true)
		db.test(t, func(t *testing.T, c scalers.Client) {
			assert.True(t, poll(t, c, 0, append(queries(30, "locked 7"), query("1ms 7"))...)[30], limit)
			poll(t, c, 0, queries(300, "locked 7")...)
			_, open, _ := db.counts()
			assert.LessOrEqual(t, open, want, limit)
		})
	}
}

// A broken link fails a login as the database's limit does.
func TestAPoolOfOneGrowsSoonAfterAFailedLogin(t *testing.T) {
	db := &fakeDB{limit: 1}
	db.test(t, func(t *testing.T, c scalers.Client) {
		poll(t, c, 0, queries(10, "40ms 7")...)
		db.mu.Lock()
		db.limit = 0
		db.mu.Unlock()

		db.locked.Store(true)
		assert.Equal(t, []bool{false, true}, poll(t, c, 0, query("locked 7"), query("1ms 7")))
	})
}

func TestDeadConnectionsCostAtMostOnePoll(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		poll(t, c, 0, queries(100, "40ms 7")...)
		db.restarts.Add(1)
		assert.Equal(t, []bool{true}, poll(t, c, 0, query("1ms 7")))

		poll(t, c, 0, queries(100, "40ms 7")...)
		db.vanishings.Add(1)
		assert.Equal(t, []bool{false}, poll(t, c, 0, query("1ms 7")))
		assert.Equal(t, []bool{true}, poll(t, c, 0, query("1ms 7")))
	})
}

func TestAStuckLoginIsOvertakenAndLeavesThePoolItsSize(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		poll(t, c, 0, query("1ms 7"))
		db.restarts.Add(1)
		db.stuckLogins.Store(1)
		_, err := c.Read(t.Context(), query("1ms 7"))
		require.ErrorContains(t, err, "waiting for a connection")
		assert.Equal(t, []bool{true}, poll(t, c, 0, query("1ms 7")))
		assert.NotContains(t, poll(t, c, 0, queries(4, "1s 7")...), false)
	})
}

func TestAQueryThatBreaksItsSessionFailsAlone(t *testing.T) {
	db := &fakeDB{roundTrip: Distant, pipelines: true}
	db.test(t, func(t *testing.T, c scalers.Client) {
		answered := poll(t, c, 0, query("1ms 7"), query("panic 7"), query("1ms 7"), query("1ms 7"))
		assert.Equal(t, []bool{true, false, true, true}, answered)
	})
}

func TestConnectionsLastBetweenRarePolls(t *testing.T) {
	for triggers, gap := range map[int]time.Duration{1: 2 * time.Hour, 30: 20 * time.Minute} {
		db := &fakeDB{roundTrip: 500 * time.Millisecond}
		db.test(t, func(t *testing.T, c scalers.Client) {
			sources := queries(triggers, "1ms 7")
			poll(t, c, 0, sources...)
			for range 3 {
				time.Sleep(gap)
				require.NotContains(t, poll(t, c, 0, sources...), false, gap)
			}
			time.Sleep(distantIdleTime + time.Minute)
			_, open, _ := db.counts()
			assert.Equal(t, 1, open)
		})
	}
}

func TestALaterRefusalIsARefusedLogin(t *testing.T) {
	db := &fakeDB{}
	db.test(t, func(t *testing.T, c scalers.Client) {
		db.refusing.Store(true)
		time.Sleep(lifetime + time.Minute)
		_, err := c.Read(t.Context(), query("1ms 7"))
		require.ErrorIs(t, err, scalers.ErrLogin)
	})
}
