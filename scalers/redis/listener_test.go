package redis

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// watch reads a stream and asks to be notified. Each wake sends its name.
func watch(t *testing.T, c *client, name string, woken chan<- string) (stop func(), err error) {
	t.Helper()
	s := &stream{name: name, group: "workers"}
	_, err = c.Read(t.Context(), s)
	require.NoError(t, err)
	return c.Push(s, func() { woken <- name }, func(err error) { woken <- "lost: " + err.Error() })
}

func next(t *testing.T, woken <-chan string) string {
	t.Helper()
	select {
	case name := <-woken:
		return name
	case <-time.After(patience):
		return "no wake came"
	}
}

func (f *fake) await(t *testing.T, counter *int, want int) {
	t.Helper()
	require.Eventually(t, func() bool { return f.count(func() int { return *counter }) == want }, patience, tick)
}

func TestOneBlockingReadServesEveryStream(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	c, woken := clientOf(t, f.probe(t, "redis-streams", workers)), make(chan string, 10)
	var stops []func()
	for i := range 200 {
		f.set(fmt.Sprint(i), fakeStream{length: 3, delivered: i % 4})
		stop, err := watch(t, c, fmt.Sprint(i), woken)
		require.NoError(t, err)
		stops = append(stops, stop)
	}
	f.await(t, &f.blocks, 1)
	for i, name := range []string{"199", "0", "199"} {
		f.set(name, fakeStream{length: 4 + i/2})
		require.Equal(t, name, next(t, woken))
	}
	f.await(t, &f.sockets, 2)
	assert.Empty(t, woken)
	for _, stop := range stops {
		stop()
	}
	f.await(t, &f.sockets, 1)
}

func TestAnEntryBetweenTheReadAndTheBlockWakes(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	p := f.probe(t, "redis-streams", workers)
	p.MustRead()
	f.set("jobs", fakeStream{length: 1})
	woken := make(chan string, 1)
	_, err := clientOf(t, p).Push(p.Parsed.Source, func() { woken <- "jobs" }, func(error) {})
	require.NoError(t, err)
	assert.Equal(t, "jobs", next(t, woken))
}

func TestStreamsThatKeepJoiningLeaveADistantReadTimeToLogIn(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	far := keys{"address": scalertest.Relay(t, f.address, 500*time.Millisecond), "stream": "jobs", "databaseIndex": "1"}
	c, woken := clientOf(t, f.probe(t, "redis-streams", far)), new(atomic.Bool)
	f.set("jobs", fakeStream{length: 1})
	_, err := c.Push(&stream{name: "jobs"}, func() { woken.Store(true) }, func(error) {})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := c.Push(&stream{name: "other"}, func() {}, func(error) {})
		return assert.NoError(t, err) && woken.Load()
	}, patience, 10*tick)
}

func TestARefusedXREADLosesPush(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.answer("XREAD", failure("NOPERM no xread"))
	c, woken := clientOf(t, f.probe(t, "redis-streams", workers)), make(chan string, 10)
	_, err := watch(t, c, "first", woken)
	require.NoError(t, err)
	assert.Contains(t, next(t, woken), "lost: push is not available: XREAD: NOPERM")
	_, err = watch(t, c, "second", woken)
	require.ErrorContains(t, err, "NOPERM")
	assert.Equal(t, 1, f.calls("XREAD"))
}

func TestAClusterNodeGetsFewBlockingReads(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.answer("CLUSTER", []any{f.slots(0, slotCount-1)})
	c, woken := clientOf(t, f.probe(t, "redis-cluster-streams", workers)), make(chan string, 10)
	for i := range maxListeners + 5 {
		_, err := watch(t, c, fmt.Sprint(i), woken)
		require.Equal(t, i < maxListeners, err == nil, err)
	}
	_, err := watch(t, c, "{0}more", woken)
	require.NoError(t, err)
	f.set("{0}more", fakeStream{length: 1})
	assert.Equal(t, "{0}more", next(t, woken))
	f.await(t, &f.blocks, maxListeners)
}
