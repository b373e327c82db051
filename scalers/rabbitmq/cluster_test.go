package rabbitmq

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// pastSilence is a delay that turns a read to the statistics.
const pastSilence = longSilence + 2*hedgeDelay

func ledBy(node string) object {
	return object{"type": "quorum", "leader": node, "node": node, "members": []string{"a", "b", "c"}, "online": []string{"a", "b", "c"}}
}

func TestAQuorumQueueIsReadThroughAFollower(t *testing.T) {
	f := startFake(t)
	f.set("q", 100, 0, ledBy("a"))
	f.change(func() { f.statistics["q"] = object{"messages_ready": 1} })
	assert.InDelta(t, 100, f.mustRead(t, "q").Value, 0)

	f.change(func() { f.overview = object{"disable_stats": true, "enable_queue_totals": true} })
	assert.InDelta(t, 100, f.mustRead(t, "q").Value, 0, "with statistics off")
}

func TestALargeVirtualHostIsNotListedAgainForOneQueue(t *testing.T) {
	f := startFake(t)
	for i := range largeVhost {
		f.set(fmt.Sprint("other", i), 0, 0)
	}
	f.set("q", 100, 0, ledBy("a"))
	probe := scalertest.NewProbe(t, scaler, f.trigger("q"))
	probe.MustRead()
	f.taken()
	assert.InDelta(t, 100, probe.MustRead().Value, 0)
	assert.False(t, slices.ContainsFunc(f.taken(), func(r *http.Request) bool { return !strings.HasSuffix(r.URL.Path, "/q") }))
}

func TestASmallVirtualHostIsListedAgainAfterATimeout(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("q", 100, 0, ledBy("a"))
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", keys{"timeout": "1s"}))
	probe.MustRead()
	abandoned := make(chan struct{})
	f.change(func() {
		f.statistics["q"] = object{"messages_ready": 1}
		f.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if asksForCounts(r) && !strings.HasSuffix(r.URL.Path, "/q") {
				<-r.Context().Done()
				close(abandoned)
			}
			return false
		}
	})
	_, _ = probe.Read()
	<-abandoned
	f.change(func() { f.intercept = nil })
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		read, err := probe.Read()
		require.NoError(t, err)
		assert.InDelta(t, 100, read.Value, 0)
	}, 10*time.Second, 100*time.Millisecond)
}

func TestAPatternCountsWhatTheListingLeavesOut(t *testing.T) {
	for _, overview := range []object{{"rates_mode": "basic"}, {"disable_stats": true, "enable_queue_totals": true}} {
		f := startFake(t)
		f.set("q1", 1, 0)
		f.set("q2", 10, 0)
		f.change(func() { f.overview, f.leftOut["q2"] = overview, true })
		assert.InDelta(t, 11, f.mustRead(t, "q", regex).Value, 0, overview)

		f.set("q2", 0, 0, object{"state": "down"})
		_, err := f.read(t, "q", regex)
		require.ErrorContains(t, err, `queue "q2" is in the state "down"`, overview)
		var partial *scalers.PartialError
		require.ErrorAs(t, err, &partial)
		assert.InDelta(t, 1, partial.Backlog, 0, "the other queue's message can wake the workload")
	}
}

func TestALengthFromBeforeTheListingDoesNotStandInForALostQueue(t *testing.T) {
	f := startFake(t)
	f.set("q", 10, 0)
	f.change(func() { f.leftOut["q"] = true })
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
	require.InDelta(t, 10, probe.MustRead().Value, 0)

	f.set("q", 0, 0, object{"state": "down"})
	_, err := probe.Read()
	require.ErrorContains(t, err, `is in the state "down"`)

	f.taken()
	_, err = probe.Read()
	require.Error(t, err)
	assert.False(t, slices.ContainsFunc(f.taken(), func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/q") }), "that it is down is not asked at each read")
}

func TestFiguresAreDoubtedAfterALeaderMoves(t *testing.T) {
	f := startFake(t)
	f.set("q", 100, 0, ledBy("a"))
	f.set("q-idle", 0, 0, ledBy("a"))
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
	probe.MustRead()

	f.set("q", 0, 0, ledBy("b"))
	f.set("q-idle", 0, 0, ledBy("b"))
	_, err := probe.Read()
	require.ErrorIs(t, err, errNewLeader, "the new leader has not reported")

	f.set("q", 100, 0, ledBy("b"))
	assert.InDelta(t, 100, probe.MustRead().Value, 0, "an empty queue's move fails nothing")

	f.change(func() { f.leftOut["q"] = true })
	_, err = probe.Read()
	require.ErrorIs(t, err, errLeftOut)
}

func TestAFirstZeroThatTheStatisticsContradictIsDoubted(t *testing.T) {
	f := startFake(t)
	f.set("q", 0, 0, ledBy("a"))
	assert.Zero(t, f.mustRead(t, "q").Value)
	f.change(func() { f.statistics["q"] = object{"messages_ready": 60} })
	_, err := f.read(t, "q")
	require.ErrorIs(t, err, errNewLeader)
}

func TestHowLongDoubtLasts(t *testing.T) {
	var h history
	now := time.Now()
	on := func(node string, ready float64, ago time.Duration, fromStats bool) error {
		q := &queue{Type: quorumType, Leader: lenient[*string]{&node}}
		return h.admit(queueState{queue: q, ready: ready, at: now.Add(-ago), fromStats: fromStats})
	}
	require.NoError(t, on("a", 5, time.Minute, true))
	require.ErrorIs(t, on("b", 0, time.Minute+time.Second, false), errNewLeader, "a listing that was held up")
	require.ErrorIs(t, on("b", 10, time.Minute-firstReport, true), errNewLeader, "the statistics count the queue twice")
	require.NoError(t, on("b", 0, time.Minute-firstReport, false))

	h = history{}
	require.ErrorIs(t, on("a", 5, 0, true), errNewLeader, "a new source has no listing to check the statistics against")
}

func TestStatisticsStandInForABusyQueueOnlyToShowWork(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("stuck-full", 3, 0)
	f.set("stuck-empty", 0, 0)
	for _, k := range []keys{nil, regex} {
		probe := scalertest.NewProbe(t, scaler, f.trigger("stuck-full", k, keys{"timeout": "6s"}))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			answer, err := probe.Read()
			require.NoError(c, err)
			assert.InDelta(c, 3, answer.Value, 0)
			assert.GreaterOrEqual(c, answer.Sample.Delay, statsDelay)
		}, time.Minute, time.Millisecond)
	}
	_, err := f.read(t, "stuck-empty", keys{"timeout": "2s"})
	require.ErrorContains(t, err, "deadline exceeded")
}

func TestANewTriggerWaitsForALateListingOfAQuorumQueue(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("q", 60, 0, ledBy("a"))
	f.change(func() { f.statistics["q"] = object{"messages_ready": 120} }) // an earlier leader's are added
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
	probe.MustRead()
	f.delayCounts(pastSilence)
	assert.InDelta(t, 60, probe.MustRead().Value, 0)
}

// The replies are those of RabbitMQ as a leader that had been frozen for a while comes back.
func TestStatisticsThatAgreedDuringAnUpsetAreNotTrustedAfterIt(t *testing.T) {
	t.Parallel()
	for what, during := range map[string]struct{ listing, statistics object }{
		"a member offline": {listing: object{"online": []string{"a", "b"}}},
		"two leaders":      {statistics: object{"node": "c"}},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := startFake(t)
			f.set("q", 100, 0, ledBy("a"), during.listing)
			f.change(func() { f.statistics["q"] = during.statistics })
			probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
			require.InDelta(t, 100, probe.MustRead().Value, 0)

			f.set("q", 100, 0, ledBy("a"))
			f.change(func() { f.statistics["q"] = object{"messages_ready": 200} })
			f.delayCounts(pastSilence)
			assert.InDelta(t, 100, probe.MustRead().Value, 0)
		})
	}
}

func TestALateListingIsUsedWhenNothingElseAnswers(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("q", 4, 0, ledBy("a"))
	f.change(func() { f.statistics["q"] = object{"messages_ready": nil} })
	f.delayCounts(pastSilence)
	assert.InDelta(t, 4, f.mustRead(t, "q", regex).Value, 0)
}

func TestASlowReplyIsAwaitedThoughTheStatisticsComeAtOnce(t *testing.T) {
	t.Parallel()
	for what, c := range map[string]struct {
		keys   keys
		queues int
		kind   object
	}{
		"by name":         {queues: 1},
		"a pattern":       {keys: regex, queues: 1},
		"a large pattern": {keys: regex, queues: someQueues + 1},
		"a quorum queue":  {keys: regex, queues: 1, kind: ledBy("a")},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := startFake(t)
			fill := func(ready int) {
				for i := range c.queues {
					name := fmt.Sprint("q", strings.Repeat("+", i))
					f.set(name, ready, 0, c.kind)
					f.change(func() { f.statistics[name] = object{"messages_ready": 5} })
				}
			}
			fill(5)
			probe := scalertest.NewProbe(t, scaler, f.trigger("q", c.keys))
			probe.MustRead()
			fill(9)
			f.delayCounts(3 * hedgeDelay)
			for range 2 { // together they outlast longSilence
				assert.InDelta(t, 9*c.queues, probe.MustRead().Value, 0)
			}
		})
	}
}

func TestALostRequestIsRepeatedBeforeOldStatisticsStandIn(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("jobs", 5, 0)
	var lost atomic.Bool
	f.change(func() {
		f.statistics["jobs"] = object{"messages_ready": 9}
		f.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			first := asksForCounts(r) && !lost.Swap(true)
			if first {
				<-r.Context().Done()
			}
			return first
		}
	})
	answer, err := scalertest.NewProbe(t, scaler, f.trigger("jobs")).Read()
	require.NoError(t, err)
	assert.EqualValues(t, 5, answer.Value)
}

func TestAReadThatJoinsAnEarlierListingSaysHowOldItIs(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("q", 4, 0, ledBy("a"))
	f.change(func() { f.statistics["q"] = object{"messages_ready": nil} })
	f.delayCounts(2 * hedgeDelay)
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
	client, err := probe.Client(t.Context())
	require.NoError(t, err)
	const head = 500 * time.Millisecond
	early, cancel := context.WithTimeout(t.Context(), head)
	defer cancel()
	_, err = client.Read(early, probe.Parsed.Source)
	require.Error(t, err, "it leaves its listing under way")
	assert.Greater(t, probe.MustRead().Sample.HeadStart, head/2)
	assert.Zero(t, probe.MustRead().Sample.HeadStart, "with a listing of its own")
}
