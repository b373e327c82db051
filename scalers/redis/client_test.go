package redis

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func clientOf(t *testing.T, p *scalertest.Probe) *client {
	t.Helper()
	c, err := p.Client(t.Context())
	require.NoError(t, err)
	return c.(*client)
}

func readBatch(t *testing.T, p *scalertest.Probe, sources ...scalers.Source) (backlogs []float64, errs []error) {
	t.Helper()
	backlogs, errs = make([]float64, len(sources)), make([]error, len(sources))
	clientOf(t, p).ReadBatch(t.Context(), sources, func(i int, s scalers.Sample, err error) { backlogs[i], errs[i] = s.Backlog(), err })
	return backlogs, errs
}

func awaitValue(t *testing.T, p *scalertest.Probe, want float64) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		answer, err := p.Read()
		require.NoError(c, err)
		require.Equal(c, want, answer.Value)
	}, patience, 10*tick)
}

// faulty is a source with a bug.
type faulty struct{ list }

func (*faulty) read(*reader) (scalers.Sample, error) { panic("bug") }

func TestABatchSharesRoundTripsButNotFailures(t *testing.T) {
	f := startFake(t)
	f.set("text", "not a list")
	sources := []scalers.Source{&list{name: "text"}, &faulty{}}
	for i := range 2500 {
		f.set(fmt.Sprint(i), fakeList(i))
		sources = append(sources, &list{name: fmt.Sprint(i)})
	}
	backlogs, errs := readBatch(t, f.probe(t, "redis", keys{"listName": "any"}), sources...)
	require.ErrorContains(t, errs[0], "is a string")
	require.ErrorContains(t, errs[1], "bug")
	for i := range 2500 {
		require.NoError(t, errs[2+i])
		require.EqualValues(t, i, backlogs[2+i])
	}
	assert.Less(t, f.count(func() int { return f.roundTrips }), 25)
	assert.LessOrEqual(t, f.count(func() int { return f.sockets }), poolSize)
}

func TestAUserWithoutAPasswordStillLogsIn(t *testing.T) {
	f := startFake(t)
	f.probe(t, "redis", keys{"listName": "jobs", "username": "reader", "databaseIndex": "2"}).MustRead()
	assert.Equal(t, []int{1, 1}, []int{f.calls("AUTH"), f.calls("SELECT")})
}

func TestSlots(t *testing.T) {
	// 0x31C3 is the check value of CRC-16/XMODEM.
	assert.EqualValues(t, 0x31C3, slotOf("123456789"))
	for key, hashed := range map[string]string{"a{b}c{d}": "b", "a{{b}}": "{b", "}{b}": "b"} {
		assert.Equal(t, slotOf(hashed), slotOf(key), key)
	}
	assert.NotEqual(t, slotOf("b"), slotOf("a{}{b}"))
}

// The keys "b" and "a" are in the lower and upper halves of the slots.
func startHalves(t *testing.T) (lower, upper *fake) {
	lower, upper = startFake(t), startFake(t)
	lower.answer("CLUSTER", []any{upper.slots(8192, 16383), lower.slots(0, 8191)})
	upper.answer("CLUSTER", failure("LOADING Redis is loading"))
	return lower, upper
}

func TestClusterRedirections(t *testing.T) {
	lower, upper := startHalves(t)
	upper.set("a", fakeList(1))
	lower.set("a", fakeList(2))
	p := lower.probe(t, "redis-cluster", keys{"listName": "a"})
	assert.EqualValues(t, 1, p.MustRead().Value)

	upper.answer("LLEN", failure("ASK 15495 "+lower.address))
	assert.EqualValues(t, 2, p.MustRead().Value)
	assert.Equal(t, 1, lower.calls("ASKING"))

	upper.answer("LLEN", failure("MOVED 15495 "+lower.address[len("127.0.0.1"):]))
	lower.answer("CLUSTER", []any{lower.slots(0, 16383)})
	require.Eventually(t, func() bool {
		answer, err := p.Read()
		return assert.NoError(t, err) && assert.EqualValues(t, 2, answer.Value) && upper.count(func() int { return upper.sockets }) == 0
	}, patience, 10*tick, "the map is read again, and the old node let go")

	lower.answer("LLEN", failure("MOVED 15495 "+lower.address))
	_, err := p.Read()
	require.ErrorContains(t, err, "MOVED", "a loop ends")
	_, err = lower.probe(t, "redis", keys{"listName": "a"}).Read()
	require.ErrorContains(t, err, "use redis-cluster")
}

func TestASlotWithoutAMasterIsAnError(t *testing.T) {
	f := startFake(t)
	f.answer("CLUSTER", []any{f.slots(8192, 16383)})
	_, errs := readBatch(t, f.probe(t, "redis-cluster", keys{"listName": "a"}), &list{name: "a"}, &list{name: "b"})
	require.NoError(t, errs[0])
	require.ErrorIs(t, errs[1], errNoMaster)
}

func TestASilentNodeHoldsUpOnlyItsOwnKeys(t *testing.T) {
	lower, upper := startHalves(t)
	upper.answer("LLEN", silence{})
	c := clientOf(t, lower.probe(t, "redis-cluster", keys{"listName": "a"}))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	results := make(chan error, 2)
	go c.ReadBatch(ctx, []scalers.Source{&list{name: "a"}, &list{name: "b"}}, func(_ int, _ scalers.Sample, err error) { results <- err })
	require.NoError(t, <-results)
	assert.Empty(t, results)
	require.NoError(t, c.Close())
	require.Error(t, <-results)
}

func TestAQueueThatSpansNodesDoesNotBringASilentOneToItsNeighbours(t *testing.T) {
	for name, c := range map[string]struct {
		keys  keys
		moved string
	}{
		"Celery":      {keys: keys{"listName": "b", "queueFormat": "celery"}},
		"BullMQ":      {keys: keys{"listName": "b", "queueFormat": "bullmq"}},
		"redirection": {keys: keys{"listName": "{b}moved"}, moved: "LLEN {b}moved"},
	} {
		t.Run(name, func(t *testing.T) {
			lower, upper := startHalves(t)
			upper.answer("", silence{})
			if c.moved != "" {
				lower.answer(c.moved, failure("MOVED 3300 "+upper.address))
			}
			// The set takes three round trips, and the lists fill several batches.
			lower.set("{b}set", fakeSortedSet{1})
			p := lower.probe(t, "redis-cluster", c.keys)
			sources := []scalers.Source{p.Parsed.Source, &list{name: "{b}set"}}
			for range 2 * batchSources {
				sources = append(sources, &list{name: "{b}list"})
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var left atomic.Int64
			left.Store(int64(len(sources) - 1))
			clientOf(t, p).ReadBatch(ctx, sources, func(i int, _ scalers.Sample, err error) {
				if i == 0 {
					assert.ErrorIs(t, err, context.Canceled, "the others end first")
				} else if assert.NoError(t, err); left.Add(-1) == 0 {
					cancel()
				}
			})
		})
	}
}

func TestALoginOutlivesTheReadThatBeganIt(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.with(func() { f.password = "s3cret" })
	p := f.probe(t, "redis", keys{"address": scalertest.Relay(t, f.address, 200*time.Millisecond), "password": "s3cret", "listName": "jobs"})
	c := clientOf(t, p)
	for range 2 { // the first gives up on the login, and the second on a reply
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := c.Read(ctx, p.Parsed.Source)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		pool, err := c.data.pool(c.topology.locate(""))
		require.NoError(t, err)
		require.Eventually(t, func() bool { return len(pool.turns) == 0 }, patience, tick)
	}
	p.MustRead()
	assert.Equal(t, 1, f.calls("AUTH"))
}

func TestANodeThatRefusesTheLoginFailsOnlyItsOwnKeys(t *testing.T) {
	lower, upper := startHalves(t)
	lower.with(func() { lower.password = "s3cret" })
	upper.with(func() { upper.password = "another" })
	p := lower.probe(t, "redis-cluster", keys{"listName": "a", "password": "s3cret"})
	for range 3 {
		_, errs := readBatch(t, p, &list{name: "a"}, &list{name: "b"})
		require.ErrorContains(t, errs[0], "WRONGPASS")
		require.NotErrorIs(t, errs[0], scalers.ErrLogin, "that would close the client")
		require.NoError(t, errs[1])
	}
	assert.Equal(t, 1, upper.calls("AUTH"))

	lower.answer("LLEN", failure("NOAUTH Authentication required."))
	_, errs := readBatch(t, p, &list{name: "b"})
	assert.ErrorIs(t, errs[0], scalers.ErrLogin, "no node is left that takes the login")
}

func TestSentinelsAreFollowedWhileTheOldMasterStillAnswers(t *testing.T) {
	t.Parallel()
	mute, watcher, old, next := startFake(t), startFake(t), startFake(t), startFake(t)
	mute.answer("SENTINEL", silence{})
	watcher.pointTo(old.address)
	old.set("jobs", fakeList(1))
	next.set("jobs", fakeList(2))
	p := watcher.probe(t, "redis-sentinel", keys{"address": mute.address + "," + watcher.address, "sentinelMaster": "main", "listName": "jobs"})
	awaitValue(t, p, 1)
	watcher.pointTo(next.address)
	awaitValue(t, p, 2)

	_, err := watcher.probe(t, "redis-sentinel", keys{"sentinelMaster": "typo", "listName": "jobs"}).Read()
	assert.ErrorContains(t, err, `no master named "typo"`)
}

func TestAReadLeavesASilentMasterWhoseSlotsHaveMoved(t *testing.T) {
	t.Parallel()
	old, next := startFake(t), startFake(t)
	old.set("jobs", fakeList(1))
	next.set("jobs", fakeList(2))
	next.answer("CLUSTER", []any{old.slots(0, slotCount-1)})
	p := next.probe(t, "redis-cluster", keys{"listName": "jobs"})
	require.EqualValues(t, 1, p.MustRead().Sample.Waiting)

	old.answer("", silence{})
	next.answer("CLUSTER", []any{next.slots(0, slotCount-1)})
	assert.EqualValues(t, 2, p.MustRead().Sample.Waiting)
}
