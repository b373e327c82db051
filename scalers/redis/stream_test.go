package redis

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var workers = keys{"stream": "jobs", "consumerGroup": "workers"}

func TestAssess(t *testing.T) {
	// Ten entries, from 11 to 20.
	held := streamInfo{exists: true, length: 10, first: entryID{11, 0}, last: entryID{20, 0}}
	group := func(delivered uint64, lag int64) groupInfo {
		return groupInfo{exists: true, delivered: entryID{delivered, 0}, lag: scalers.Optional[int64]{Value: max(lag, 0), Known: lag >= 0}}
	}
	const null, count = -1, -1
	drifted, _ := assess(streamState{}, held, group(20, 4))
	for name, c := range map[string]struct {
		before streamState
		group  groupInfo
		want   int64
	}{
		"plain lag":                 {group: group(17, 3), want: 3},
		"no group":                  {want: 10},
		"unread entries trimmed":    {group: group(2, 18), want: 10},
		"at the end with a lag":     {group: group(20, 4), want: 0},
		"at the end, null lag":      {group: group(20, null), want: 0},
		"null lag":                  {group: group(17, null), want: count},
		"no lag but entries follow": {group: group(17, 0), want: count},
		"lag above the length":      {group: group(17, 50), want: count},
		"lag that was wrong before": {before: drifted, group: group(17, 7), want: count},
		"counted and unchanged":     {before: streamState{stream: held, group: group(17, null), waiting: 2}, group: group(17, null), want: 2},
		// Entries came between the two commands of the read before.
		"lag that has caught up": {before: streamState{stream: held, group: group(17, 1), waiting: 1}, group: group(17, 3), want: 3},
	} {
		state, sure := assess(c.before, held, c.group)
		if sure != known {
			state.waiting = count
		}
		assert.Equal(t, c.want, state.waiting, name)
	}
}

func TestAGroupCountsUndeliveredAndPending(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis-streams", workers)
	for _, c := range []struct {
		stream fakeStream
		want   float64
	}{
		{fakeStream{length: 1000}, 1000},
		{fakeStream{length: 1000, delivered: 1000, pending: 10}, 10},
		{fakeStream{length: 1000, delivered: 1000}, 0},
		{fakeStream{length: 1005, delivered: 1001, pending: 1}, 5},
		{fakeStream{length: 3000, delivered: 1001, noLag: true}, 1999},
	} {
		f.set("jobs", c.stream)
		sample := p.MustRead().Sample
		assert.Equal(t, c.want, sample.Backlog())
		assert.EqualValues(t, c.stream.length, sample.Arrived.Value)
	}
	assert.EqualValues(t, 3000, f.probe(t, "redis-streams", keys{"stream": "jobs", "consumerGroup": "new"}).MustRead().Value)
	assert.EqualValues(t, 3000, f.probe(t, "redis-streams", keys{"stream": "jobs"}).MustRead().Value)
}

func TestAMissingGroupKeepsAReplicaUntilItIsMade(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis-streams", workers)
	assert.Contains(t, p.MustRead().Sample.KeepAwake, "does not exist")
	assert.Empty(t, f.probe(t, "redis-streams", keys{"stream": "jobs"}).MustRead().Sample.KeepAwake, "without a group")

	f.set("jobs", fakeStream{})
	assert.Empty(t, p.MustRead().Sample.KeepAwake)
	assert.NotEmpty(t, f.probe(t, "redis-streams", keys{"stream": "jobs", "consumerGroup": "new"}).MustRead().Sample.KeepAwake)

	f.set("jobs", nil)
	assert.NotEmpty(t, p.MustRead().Sample.KeepAwake, "after the stream is lost")
}

func TestADriftingLagIsFoundOutAndThenCounted(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis-streams", workers)
	for _, c := range []struct{ length, delivered, want int }{
		{1000, 900, 140}, // too many to tell
		{1000, 997, 3},
		{1200, 1000, 200},
	} {
		f.set("jobs", fakeStream{length: c.length, delivered: c.delivered, drift: 40})
		assert.EqualValues(t, c.want, p.MustRead().Value)
	}
}

// Valkey keeps the lag of an entry that was trimmed unread, and drops it when the next one comes.
func TestAnEntryThatLeavesAWrongLagUnchangedCounts(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis-streams", workers)
	f.set("jobs", fakeStream{drift: 1})
	assert.Zero(t, p.MustRead().Value)
	f.set("jobs", fakeStream{length: 1})
	assert.EqualValues(t, 1, p.MustRead().Value)
}

func TestAQuietStreamCostsOneCommand(t *testing.T) {
	f := startFake(t)
	f.set("jobs", fakeStream{length: 5, delivered: 5})
	p := f.probe(t, "redis-streams", workers)
	p.MustRead()
	before := f.calls("XINFO")
	p.MustRead()
	assert.Equal(t, before+1, f.calls("XINFO"))
}

func TestCountingIsBounded(t *testing.T) {
	for name, s := range map[string]fakeStream{
		"many":  {length: 1_000_000, delivered: 7, noLag: true},
		"large": {length: 500, delivered: 7, noLag: true, payload: strings.Repeat("x", 100_000)},
	} {
		f := startFake(t)
		f.set("jobs", s)
		p := f.probe(t, "redis-streams", workers)
		sample := p.MustRead().Sample
		assert.EqualValues(t, s.length-7, sample.Waiting, name)
		assert.Contains(t, strings.Join(sample.Notes, " "), "upper bound", name)
		pages := f.calls("XRANGE")
		assert.LessOrEqual(t, pages, 8, name)
		p.MustRead()
		assert.Equal(t, pages, f.calls("XRANGE"), "an unchanged stream is not counted again")
	}
}

func TestLargeEntriesStayOnTheServer(t *testing.T) {
	f := startFake(t)
	p, payload := f.probe(t, "redis-streams", workers), strings.Repeat("x", 512<<10)
	for _, s := range []fakeStream{{}, {length: 1}, {length: 9, delivered: 2, pending: 1}, {length: 9, delivered: 9}, {length: 12, delivered: 10}} {
		s.payload = payload
		f.set("jobs", s)
		for range 2 {
			sample := p.MustRead().Sample
			assert.EqualValues(t, s.length-s.delivered+s.pending, sample.Backlog())
			assert.Equal(t, scalers.Known(float64(s.length)), sample.Arrived)
		}
	}
	assert.Less(t, f.count(func() int { return f.sent }), 10_000)
	_, err := clientOf(t, p).Push(p.Parsed.Source, func() {}, func(error) {})
	require.ErrorContains(t, err, "large entries")

	f.answer("XLEN", failure("NOPERM no xlen"))
	assert.EqualValues(t, 2, p.MustRead().Value, "the summary serves where XLEN is not allowed")
}

func TestASummaryThatIsTooLargeIsDoneWithout(t *testing.T) {
	f := startFake(t)
	f.set("jobs", fakeStream{length: 5, delivered: 2})
	f.answer("XINFO STREAM", verbatim("*1\r\n$99999999\r\n"))
	assert.EqualValues(t, 3, f.probe(t, "redis-streams", workers).MustRead().Value)
}

func TestAFailedOrPartialReplyIsAnError(t *testing.T) {
	for prefix, replies := range map[string][]any{
		"XINFO GROUPS": {failure("NOPERM no xinfo"), nil, 3, []any{[]any{"name", "workers"}}, []any{7}},
		"XINFO STREAM": {failure("LOADING Redis is loading"), []any{}, []any{"length", 4, "last-generated-id", "4-0"}},
		"XRANGE":       {failure("NOPERM no xrange"), "text"},
	} {
		for _, reply := range replies {
			f := startFake(t)
			f.set("jobs", fakeStream{length: 1000, delivered: 5, noLag: true})
			f.answer(prefix, reply)
			_, err := f.probe(t, "redis-streams", workers).Read()
			require.Error(t, err, "%s: %v", prefix, reply)
			assert.NotErrorIs(t, err, scalers.ErrLogin)
		}
	}
}
