package redis

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// Each shape and release has its own way to get a lag wrong.
func TestCases(t *testing.T) {
	t.Parallel()
	targets := map[string]func(*testing.T) target{
		"cluster": func(t *testing.T) target { return clusterTarget(t, StartCluster(t)) },
		"sentinel": func(t *testing.T) target {
			master, _, sentinels := StartSentinels(t)
			return sentinelTarget(master, sentinels)
		},
	}
	packages := []string{Release()}
	if !harness.Oldest() {
		packages = append(packages, "redis-server=7.0.12", "valkey-server=9.1.0")
	}
	for _, pkg := range packages {
		targets[pkg] = func(t *testing.T) target { return singleTarget(Start(t, pkg)) }
	}
	for name, start := range targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t)
			t.Run("list conformance", func(t *testing.T) { g.conforms(t, false) })
			t.Run("stream conformance", func(t *testing.T) { g.conforms(t, true) })
			t.Run("lists", g.lists)
			t.Run("streams", g.streams)
			t.Run("pending entries", g.pendingEntries)
			t.Run("large entries", g.largeEntries)
			if !harness.Oldest() {
				t.Run("rates", g.rates)
			}
		})
	}
}

func TestRedis6HasNoLagToGoBy(t *testing.T) {
	t.Parallel()
	g := singleTarget(Start(t, oldest))
	g.streams(t)
	g.pendingEntries(t)
	g.largeEntries(t)
}

func (g target) lists(t *testing.T) {
	name := "jobs \"é\"\r\nFLUSHALL " + rand.Text()
	p := g.probe(t, list(name))
	for want, command := range [][]any{
		{"DEL", name}, {"RPUSH", name, 1}, {"SADD", name, 1, 2}, {"HSET", name, 1, 1, 2, 2, 3, 3}, {"ZADD", name, 1, 1, 2, 2, 3, 3, 4, 4},
	} {
		g.do(t, "DEL", name)
		g.do(t, command...)
		assert.EqualValues(t, want, p.MustRead().Value, command)
	}

	for i := range 1000 {
		g.do(t, "ZADD", name, time.Now().Add(24*time.Hour).Unix(), 100+i)
	}
	assert.Equal(t, 1004, g.backlog(t, list(name)))
	assert.Equal(t, 4, g.backlog(t, list(name), keys{"scoreUnit": "seconds"}))

	g.do(t, "SET", name, "text")
	_, err := p.Read()
	assert.ErrorContains(t, err, "is a string")
}

func (g target) streams(t *testing.T) {
	for name, c := range map[string]struct {
		entries int
		then    func(stream string)
		keys    keys
		want    int
	}{
		"null lag": {5, func(s string) {
			g.take(t, s, 1, true)
			g.do(t, "XDEL", s, "3-0")
		}, nil, 3},
		"null lag over many pages": {3000, func(s string) {
			g.take(t, s, 100, false)
			g.do(t, "XDEL", s, "2000-0", "3000-0")
		}, nil, 2998},
		"pending, by lagCount":                {10, func(s string) { g.take(t, s, 10, false) }, keys{"lagCount": "5"}, 10},
		"undelivered, by pendingEntriesCount": {1000, func(string) {}, keys{"pendingEntriesCount": "5"}, 1000},
		"finished, by streamLength":           {1000, func(s string) { g.take(t, s, 1000, true) }, keys{"streamLength": "5"}, 0},
		"finished, without a group":           {1000, func(s string) { g.take(t, s, 1000, true) }, keys{"consumerGroup": ""}, 1000},
		"no such group":                       {7, func(s string) { g.take(t, s, 7, true) }, keys{"consumerGroup": "new"}, 7},
		"no such stream":                      {7, func(s string) { g.do(t, "DEL", s) }, nil, 0},
		"group made at the end": {7, func(s string) {
			require.NoError(t, g.client.XGroupCreate(t.Context(), s, "late", "$").Err())
			g.add(t, s, 8, 9)
		}, keys{"consumerGroup": "late"}, 2},
		"trimmed before it was read": {100, func(s string) {
			g.take(t, s, 10, true)
			g.do(t, "XTRIM", s, "MAXLEN", 20)
		}, nil, 20},
		"read past a trim": {100, func(s string) {
			g.take(t, s, 10, true)
			g.do(t, "XTRIM", s, "MAXLEN", 20)
			g.take(t, s, 20, true)
		}, nil, 0},
		"part read past a trim": {100, func(s string) {
			g.take(t, s, 10, true)
			g.do(t, "XTRIM", s, "MAXLEN", 80)
			g.take(t, s, 75, true)
		}, nil, 5},
		"deleted when finished": {5, func(s string) {
			g.take(t, s, 2, true)
			g.do(t, "XDEL", s, "1-0", "2-0")
		}, nil, 3},
	} {
		stream := g.newStream(t, c.entries)
		c.then(stream)
		assert.Equal(t, c.want, g.backlog(t, group(stream), c.keys), name)
	}

	// Valkey gives a lag of 1 both before and after the last entry here.
	emptied := g.newStream(t, 1)
	g.take(t, emptied, 1, true)
	g.do(t, "XDEL", emptied, "1-0")
	g.add(t, emptied, 2, 2)
	g.do(t, "XTRIM", emptied, "MAXLEN", 0)
	p := g.probe(t, group(emptied))
	assert.Zero(t, p.MustRead().Value)
	g.add(t, emptied, 3, 3)
	assert.EqualValues(t, 1, p.MustRead().Value, "an entry after a trim")

	huge := g.newStream(t, 30_000)
	g.take(t, huge, 1, true)
	g.do(t, "XDEL", huge, "3-0")
	assert.InDelta(t, 29_998, g.backlog(t, group(huge)), 1, "past the bound on counting")
}

func (g target) rates(t *testing.T) {
	stream := g.newStream(t, 5)
	g.take(t, stream, 5, true)
	p := g.probe(t, group(stream))
	before := p.MustRead().Sample
	g.add(t, stream, 6, 105)
	g.take(t, stream, 100, true)
	g.do(t, "XTRIM", stream, "MAXLEN", 0)
	after := p.MustRead().Sample
	assert.Zero(t, after.Backlog())
	assert.EqualValues(t, 100, after.Arrived.Value-before.Arrived.Value)
}

func (g target) pendingEntries(t *testing.T) {
	ids := func(from, to int) (args []any) {
		for n := from; n <= to; n++ {
			args = append(args, fmt.Sprint(n, "-0"))
		}
		return args
	}
	for name, c := range map[string]struct {
		// The first entries are pending, the next are finished, and the last wait.
		pending, finished, waiting int
		command                    string
		args                       []any
		inFlight                   int
	}{
		"trimmed to nothing":           {50, 0, 0, "XTRIM", []any{"MAXLEN", 0}, 0},
		"trimmed to finished ones":     {50, 100, 0, "XTRIM", []any{"MAXLEN", 60}, 0},
		"trimmed in part":              {50, 100, 7, "XTRIM", []any{"MINID", 31}, 20},
		"trimmed to waiting ones":      {50, 0, 7, "XTRIM", []any{"MAXLEN", 7}, 0},
		"more trimmed than are listed": {12_000, 100, 0, "XTRIM", []any{"MINID", 11_996}, 5},
		"deleted":                      {50, 0, 0, "XDEL", ids(2, 49), 2},
		"deleted before finished ones": {50, 100, 0, "XDEL", ids(11, 40), 20},
	} {
		if c.command == "XDEL" && c.finished > 0 && !g.countsArrivals(t) {
			continue // Redis 6 does not tell that entries were deleted
		}
		stream := g.newStream(t, c.pending+c.finished+c.waiting)
		g.take(t, stream, int64(c.pending), false)
		if c.finished > 0 {
			g.take(t, stream, int64(c.finished), true)
		}
		watching := g.probe(t, group(stream), keys{"lagCount": "1"})
		require.EqualValues(t, c.pending, watching.MustRead().Sample.InFlight.Value, name)
		g.do(t, append([]any{c.command, stream}, c.args...)...)
		for _, p := range []*scalertest.Probe{watching, watching, g.probe(t, group(stream), keys{"lagCount": "1"})} {
			answer := p.MustRead()
			assert.Equal(t, []int{c.waiting, c.inFlight}, []int{int(answer.Sample.Waiting), int(answer.Sample.InFlight.Value)}, name)
			assert.Equal(t, max(1, c.waiting+c.inFlight), answer.Replicas, name)
		}
	}
}

func TestPendingEntriesCanBeLeftOut(t *testing.T) {
	t.Parallel()
	g := singleTarget(Start(t, Release()))
	stream := g.newStream(t, 5)
	g.take(t, stream, 2, false)
	assert.EqualValues(t, 3, g.waitingOnly(t, group(stream)))
	g.take(t, stream, 3, false)
	assert.Zero(t, g.waitingOnly(t, group(stream)))
}

// Counting every page would take longer than a read may.
func TestADistantCountEndsInTime(t *testing.T) {
	t.Parallel()
	g := singleTarget(Start(t, Release()))
	stream := g.newStream(t, 9500)
	g.take(t, stream, 10, false)
	g.do(t, "XDEL", stream, "1-0", "9000-0")
	awaitBacklog(t, g.probe(t, group(stream), g.distant(t)), 9498)
}

// countsArrivals reports whether the server is Redis 7 or later.
func (g target) countsArrivals(t *testing.T) bool {
	return g.probe(t, group(g.newStream(t, 1))).MustRead().Sample.Arrived.Known
}

// largeEntries follows a stream whose entries are too large to fetch at each read.
func (g target) largeEntries(t *testing.T) {
	stream, payload := g.newStream(t, 0), strings.Repeat("x", 64<<10)
	add := func(n int) {
		for range n {
			g.do(t, "XADD", stream, "*", "job", payload)
		}
	}
	p := g.probe(t, group(stream))
	for i, step := range []struct {
		do   func()
		want float64
	}{
		{func() {}, 0},
		{func() { add(5) }, 5},
		{func() { g.take(t, stream, 2, true) }, 3},
		{func() { add(1); g.do(t, "XTRIM", stream, "MAXLEN", 5) }, 4},
		{func() { g.take(t, stream, 4, true) }, 0},
		{func() { add(1); g.do(t, "XTRIM", stream, "MAXLEN", 5) }, 1},
		{func() { add(9); g.do(t, "XTRIM", stream, "MAXLEN", 5) }, 5},
		{func() { g.take(t, stream, 5, false) }, 5},
		{func() { g.do(t, "XTRIM", stream, "MAXLEN", 0) }, 0},
	} {
		step.do()
		for _, p := range []*scalertest.Probe{p, p, g.probe(t, group(stream))} {
			assert.Equal(t, step.want, p.MustRead().Sample.Backlog(), "step %d", i)
		}
	}
}

func TestTrafficDoesNotFollowTheSizeOfEntries(t *testing.T) {
	t.Parallel()
	const streams, entryBytes = 300, 512 << 10
	server := Start(t, Release())
	g, payload := singleTarget(server), strings.Repeat("x", entryBytes)
	var sources []scalers.Source
	for i := range streams {
		name := g.newStream(t, 0)
		g.do(t, "XADD", name, "*", "job", payload)
		k := group(name)
		if i%3 == 0 {
			k = keys{"stream": name}
		}
		sources = append(sources, g.probe(t, k).Parsed.Source)
	}
	client, err := g.probe(t, group("any")).Client(t.Context())
	require.NoError(t, err)
	before := server.Stat(t, "total_net_output_bytes")
	for range 5 {
		client.(scalers.Batcher).ReadBatch(t.Context(), sources, func(_ int, s scalers.Sample, err error) {
			assert.NoError(t, err)
			assert.EqualValues(t, 1, s.Backlog())
		})
	}
	sent := server.Stat(t, "total_net_output_bytes") - before
	t.Logf("five reads of %d streams took %d bytes", streams, sent)
	assert.Less(t, sent, entryBytes)
}
