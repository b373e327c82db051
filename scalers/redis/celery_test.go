package redis

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func held(exchange, key, eta string) string {
	return fmt.Sprintf(`[{"headers":{"eta":%s}},%q,%q]`, eta, exchange, key)
}

func celeryQueue(name string) keys { return keys{"listName": name, "queueFormat": "celery"} }

func TestCelery(t *testing.T) {
	f := startFake(t)
	for _, key := range []string{"mail", "mail\x06\x163", "mail\x06\x166", "mail\x06\x169"} {
		f.set(key, fakeList(1))
	}
	p := f.probe(t, "redis", celeryQueue("mail"))
	assert.EqualValues(t, 4, p.MustRead().Value)

	f.set("unacked", fakeHash{
		"a": held("", "mail", "null"), "b": held("", "mail", `"2001-01-01T00:00:00+00:00"`), "c": held("", "mail", `"2999-01-01T00:00:00.5+01:00"`),
		"d": held("", "video", "null"),
	})
	for range 2 {
		sample := p.MustRead().Sample
		assert.Equal(t, []float64{4, 2, 1}, []float64{sample.Waiting, sample.InFlight.Value, sample.Stuck})
		assert.Empty(t, sample.KeepAwake)
	}
	assert.Equal(t, 1, f.calls("HMGET"), "a payload is fetched once")

	video := f.probe(t, "redis", celeryQueue("video")).Parsed.Source
	before := f.calls("HKEYS")
	backlogs, errs := readBatch(t, p, p.Parsed.Source, video)
	assert.Equal(t, []float64{6, 1}, backlogs, errs)
	assert.Equal(t, before+1, f.calls("HKEYS"), "queues share one look at the hash")

	f.answer("HKEYS", failure("NOPERM no hkeys"))
	assert.Contains(t, p.MustRead().Sample.KeepAwake, "4 tasks")
	f.answer("HLEN", maxHeld+1)
	_, err := p.Read()
	require.ErrorContains(t, err, "past the limit")
	f.answer("HLEN", failure("NOPERM no access to this key"))
	assert.Equal(t, scalers.Optional[float64]{}, p.MustRead().Sample.InFlight)
}

func TestAnEmptyQueueSparesALargeHash(t *testing.T) {
	f := startFake(t)
	f.set("unacked", fakeHash{"a": held("", "video", "null")})
	f.answer("HLEN", largeHash+1)
	p := f.probe(t, "redis", celeryQueue("mail"))
	began := time.Now()
	for range 5 {
		p.MustRead()
	}
	listings := f.calls("HKEYS")
	assert.LessOrEqual(t, listings, 1+int(time.Since(began)/idleCensusAge))

	f.set("mail", fakeList(1))
	p.MustRead()
	f.set("mail", nil)
	f.set("unacked", fakeHash{"b": held("", "mail", "null")})
	assert.EqualValues(t, 1, p.MustRead().Value, "a task that has left the list is not missed")
}

func TestHeldTasksFollowBindings(t *testing.T) {
	f := startFake(t)
	member := func(key, pattern, queue string) string {
		return key + celerySeparator + pattern + celerySeparator + queue
	}
	f.set("_kombu.binding.topics", fakeItems{
		member("video.#", `^video\..*?$`, "media"), member("*.hd", `^[^\.]+\.hd$`, "media"), member("*.hd", `^[^\.]+\.hd$`, "audit"), "junk",
	})
	f.set("_kombu.binding.direct", fakeItems{member("audit", "", "media")})
	for name, c := range map[string]struct {
		payload      string
		media, audit float64
		awake        bool
	}{
		"a pattern":              {payload: held("topics", "video.cut.fast", "null"), media: 1},
		"two queues":             {payload: held("topics", "video.hd", "null"), media: 1, audit: 1},
		"another queue's name":   {payload: held("direct", "audit", "null"), media: 1},
		"no binding for its key": {payload: held("topics", "sound", "null"), awake: true},
		"no bindings left":       {payload: held("gone", "audit", "null"), audit: 1, awake: true},
		"not a task":             {payload: "junk", awake: true},
	} {
		f.set("unacked", fakeHash{"tag": c.payload})
		for queue, want := range map[string]float64{"media": c.media, "audit": c.audit} {
			sample := f.probe(t, "redis", celeryQueue(queue)).MustRead().Sample
			assert.Equal(t, want, sample.InFlight.Value, name)
			assert.Equal(t, c.awake, sample.KeepAwake != "", name)
		}
	}

	f.set("unacked", fakeHash{"tag": held("topics", "video.hd", "null")})
	f.answer("SMEMBERS", failure("NOPERM no smembers"))
	sample := f.probe(t, "redis", celeryQueue("media")).MustRead().Sample
	assert.NotEmpty(t, sample.KeepAwake)
	assert.Contains(t, fmt.Sprint(sample.Notes), "SMEMBERS")
}

func TestAnETAWithoutAZoneIsUTC(t *testing.T) {
	want := time.Date(2031, 2, 3, 4, 5, 0, 0, time.UTC).UnixMilli()
	for _, text := range []string{
		"2031-02-03T04:05:00", "2031-02-03T04:05:00.000123", "2031-02-03 04:05:00", "2031-02-03T04:05",
		"2031-02-03T04:05:00Z", "2031-02-03T05:05:00+01:00", "2031-02-03T05:05:00+0100",
	} {
		assert.Equal(t, want, parseETA(text), text)
	}
	assert.Zero(t, parseETA("soon"))
}

func TestHeldTasksAreCountedWholeOrNotAtAll(t *testing.T) {
	f := startFake(t)
	tasks := fakeHash{}
	for i := range 500 {
		tasks[fmt.Sprint(i)] = held("", "mail", "null")
	}
	f.set("unacked", tasks)
	f.with(func() {
		f.hook = func(args []string) (any, bool) { return silence{}, args[0] == "HMGET" && f.seen["HMGET"] == 3 }
	})
	p := f.probe(t, "redis", celeryQueue("mail"))
	// Each read has a client of its own, as when polls are far apart.
	read := func(ctx context.Context) (scalers.Sample, error) {
		c, err := p.Parsed.Connection.Connect(ctx, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		defer c.Close()
		return c.Read(ctx, p.Parsed.Source)
	}
	sample, err := read(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 500, sample.InFlight.Value)

	f.with(func() { tasks["new"] = held("", "mail", "null") })
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		assert.Eventually(t, func() bool { return f.calls("HMGET") == 3 }, patience, tick)
	}()
	_, err = read(ctx)
	require.ErrorContains(t, err, "501 tasks that workers hold, with 1 to go")

	sample, err = read(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 501, sample.InFlight.Value)
	assert.Equal(t, 4, f.calls("HMGET"), "only the new task is fetched")
}
