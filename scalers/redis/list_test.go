package redis

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestAKeyIsMeasuredWhateverItsType(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis", keys{"listName": "jobs"})
	for want, value := range []any{nil, fakeHash{"a": "1"}, fakeSortedSet{1, 2}, fakeList(3), fakeSortedSet{1, 2, 3, 4}} {
		f.set("jobs", value)
		assert.EqualValues(t, want, p.MustRead().Value)
	}
	lookups := f.calls("TYPE")
	p.MustRead()
	assert.Equal(t, lookups, f.calls("TYPE"), "the type is remembered")

	f.set("jobs", "text")
	_, err := p.Read()
	assert.ErrorContains(t, err, "is a string")
}

func TestScoresAreTimesOnlyIfTheUserSaysSo(t *testing.T) {
	f := startFake(t)
	for unit, length := range scoreUnits {
		score := func(d time.Duration) float64 { return float64(time.Now().Add(d).UnixNano() / int64(length)) }
		f.set("jobs", fakeSortedSet{score(-time.Minute), score(time.Hour), score(24 * time.Hour)})
		assert.EqualValues(t, 3, f.probe(t, "redis", keys{"listName": "jobs"}).MustRead().Value)
		assert.EqualValues(t, 1, f.probe(t, "redis", keys{"listName": "jobs", "scoreUnit": unit}).MustRead().Value)
	}
}

func TestBullMQ(t *testing.T) {
	f := startFake(t)
	at := func(d time.Duration) float64 { return float64(time.Now().Add(d).UnixMilli() << delayShift) }
	day := at(24 * time.Hour)
	p := f.probe(t, "redis", keys{"listName": "mail", "queueFormat": "bullmq", "listLength": "1"})
	require.False(t, p.MustRead().Active)
	for key, value := range map[string]any{
		"wait": fakeList(2), "prioritized": fakeSortedSet{1}, "active": fakeList(1), "id": "10",
		"delayed": fakeSortedSet{at(-time.Second), day, day, day, day, day},
	} {
		f.set("bull:mail:"+key, value)
	}
	answer := p.MustRead()
	assert.Equal(t, 5, answer.Replicas)
	assert.Equal(t, scalers.Known(5.0), answer.Sample.Arrived, "tomorrow's jobs have not arrived")

	f.set("bull:mail:meta", fakeHash{"concurrency": "3"})
	assert.Equal(t, 3, p.MustRead().Replicas)
	f.set("bull:mail:meta", fakeHash{"concurrency": "3", "paused": "1"})
	assert.Equal(t, 1, p.MustRead().Replicas)
	f.answer("LLEN bull:mail:active", failure("NOPERM no access to this key"))
	_, err := p.Read()
	assert.ErrorContains(t, err, "NOPERM", "half a queue is an error")
}

func TestBullMQMarkersAreNotJobs(t *testing.T) {
	f := startFake(t)
	p := f.probe(t, "redis", keys{"listName": "mail", "queueFormat": "bullmq"})
	p.MustRead()
	assert.Zero(t, f.calls("LRANGE"), "empty lists hold no marker")
	for _, state := range []string{"wait", "paused", "active"} {
		for want, items := range []fakeItems{{"0:1798790400000"}, {"1", "0:0"}, {"10", "0:0", "20"}} {
			f.set("bull:mail:"+state, items)
			assert.EqualValues(t, want, p.MustRead().Value, state)
		}
		f.set("bull:mail:"+state, nil)
	}
	f.set("bull:mail:wait", fakeList(1000))
	assert.EqualValues(t, 1000, p.MustRead().Value)
	f.answer("LRANGE", failure("NOPERM no lrange"))
	assert.EqualValues(t, 1000, p.MustRead().Value)
}
