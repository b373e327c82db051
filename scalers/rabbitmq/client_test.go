package rabbitmq

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

var (
	rateMode = keys{"mode": "MessageRate", "value": "1"}
	regex    = keys{"useRegex": "true"}
)

func (f *fake) read(t *testing.T, queue string, more ...keys) (scalertest.Answer, error) {
	return scalertest.NewProbe(t, scaler, f.trigger(queue, more...)).Read()
}

func (f *fake) mustRead(t *testing.T, queue string, more ...keys) scalertest.Answer {
	t.Helper()
	return scalertest.NewProbe(t, scaler, f.trigger(queue, more...)).MustRead()
}

// hold leaves the requests for counts, or those for statistics, unanswered.
func (f *fake) hold(counts bool) {
	f.change(func() {
		f.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if asksForCounts(r) == counts {
				<-r.Context().Done()
			}
			return asksForCounts(r) == counts
		}
	})
}

func TestCounting(t *testing.T) {
	f := startFake(t)
	f.set("busy", 0, 50)
	f.set("my queue", 1, 0)
	f.set("my+queue", 0, 0, object{"arguments": []int{}, "message_stats": ""})
	f.set("my/queue", 0, 0)
	f.set("my stream", 99, 0, object{"type": "stream"})
	f.set("single", 100, 0, object{"arguments": object{"x-single-active-consumer": true}})
	for _, c := range []struct {
		queue string
		keys  keys
		value float64
	}{
		{"busy", nil, 50},
		{"busy", keys{"excludeUnacknowledged": "true"}, 0},
		{"my queue", nil, 1},
		{"my/queue", nil, 0},
		{"single", nil, 20},
		{"^MY", keys{"useRegex": "true", "operation": "avg"}, 1.0 / 3},
		{"busy|single", keys{"useRegex": "true", "operation": "max"}, 100},
		{"busy|single", regex, 150},
	} {
		answer := f.mustRead(t, c.queue, c.keys)
		assert.InDelta(t, c.value, answer.Value, 1e-9, c.queue)
		assert.Equal(t, c.value > 0, answer.Active, c.queue)
	}
}

func TestUnknownIsNeverZero(t *testing.T) {
	f := startFake(t)
	f.set("uncounted", 0, 0, object{"messages_ready": nil})
	f.set("down", 0, 0, object{"state": "down"})
	f.set("minority", 0, 0, object{"type": "quorum", "members": []string{"a", "b", "c"}, "online": []string{"a"}})
	f.set("stream", 0, 0, object{"type": "stream"})
	f.set("healthy", 1, 0)
	for queue, want := range (keys{"uncounted": "no message count", "down": `state "down"`, "minority": "1 of its 3"}) {
		_, err := f.read(t, queue)
		require.ErrorContains(t, err, want)
		_, err = f.read(t, "healthy|"+queue, regex)
		require.ErrorContains(t, err, want, "half a pattern is no answer")
	}
	_, err := f.read(t, "stream")
	require.ErrorContains(t, err, "is a stream")
	_, err = f.read(t, "nothing", regex)
	require.ErrorContains(t, err, "matches no")
	_, err = f.read(t, "healthy", regex, keys{"vhostName": "other"})
	require.ErrorContains(t, err, `virtual host "other" was not found`)

	for _, body := range []string{"{}", "null", "<html>", `[{"name":"healthy","messages_ready":0`} {
		f.change(func() {
			f.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
				fmt.Fprint(w, body)
				return true
			}
		})
		for _, k := range []keys{nil, regex} {
			_, err = f.read(t, "healthy", k)
			require.ErrorIs(t, err, errNotRabbit, body)
		}
	}
}

func TestAnUnusedQueueIsToldFromStatisticsThatAreOff(t *testing.T) {
	f := startFake(t)
	f.set("q", 0, 0)
	assert.False(t, f.mustRead(t, "q", rateMode).Active)
	for _, overview := range []object{{"disable_stats": true}, {"rates_mode": "none"}} {
		f.change(func() { f.overview = overview })
		_, err := f.read(t, "q", rateMode)
		require.ErrorIs(t, err, errStatsOff)
		assert.False(t, f.mustRead(t, "q").Sample.Arrived.Known)
	}
}

func TestEveryPageIsRead(t *testing.T) {
	f := startFake(t)
	for i := range 1001 {
		f.set(fmt.Sprint("q", i), 1, 0, rates(2, 0))
	}
	assert.InDelta(t, 1001, f.mustRead(t, "q", regex).Value, 0)
	assert.InDelta(t, 2002, f.mustRead(t, "q", regex, rateMode).Value, 0)
}

func TestAPatternFollowsQueuesThatComeAndGo(t *testing.T) {
	f := startFake(t)
	f.set("q1", 1, 0)
	probe := scalertest.NewProbe(t, scaler, f.trigger("q", regex))
	assert.InDelta(t, 1, probe.MustRead().Value, 0)
	f.set("q2", 10, 0)
	f.change(func() { delete(f.queues, "q1") })
	assert.InDelta(t, 10, probe.MustRead().Value, 0)
}

func TestTooManyMatches(t *testing.T) {
	queues := make([]queue, scalers.MaxMatches+1)
	for i := range queues {
		queues[i].Name = fmt.Sprint(i)
	}
	p, err := newPattern(".", 1)
	require.NoError(t, err)
	_, err = p.match(newListing(time.Time{}, queues), &listing{}, nil)
	assert.ErrorContains(t, err, "over the limit")
}

func TestOneListingServesAllTriggers(t *testing.T) {
	f := startFake(t)
	var probe *scalertest.Probe
	var sources []scalers.Source
	for i := range 200 {
		f.set(fmt.Sprint("q", i), i, 0, rates(0, 0))
		probe = scalertest.NewProbe(t, scaler, f.trigger(fmt.Sprint("q", i)))
		sources = append(sources, probe.Parsed.Source)
	}
	f.change(func() { delete(f.queues, "q7") })
	c, err := probe.Client(t.Context())
	require.NoError(t, err)
	c.(scalers.Batcher).ReadBatch(t.Context(), sources, func(i int, s scalers.Sample, err error) {
		assert.Equal(t, i == 7, err != nil)
		assert.True(t, i == 7 || s.Waiting == float64(i))
	})
	assert.LessOrEqual(t, len(f.taken()), 2)

	probe.MustRead()
	requests := f.taken()
	assert.Equal(t, "/api/queues/%2F/q199", requests[slices.IndexFunc(requests, asksForCounts)].URL.EscapedPath(), "one queue is asked for by name")
}

func TestSlowStatisticsDoNotHoldUpALength(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	f.set("q", 3, 0)
	f.hold(false)
	answer := f.mustRead(t, "q")
	assert.InDelta(t, 3, answer.Value, 0)
	assert.False(t, answer.Sample.Arrived.Known)
}

func TestAQuorumQueueIsReadWithoutItsAMQPLink(t *testing.T) {
	f := startFake(t)
	f.set("q", 0, 0, object{"type": "quorum"})
	// The fake does not speak AMQP.
	sample := f.mustRead(t, "q", keys{"amqpHost": "amqp" + f.url[len("http"):]}).Sample
	assert.Contains(t, fmt.Sprint(sample.Notes), "amqpHost gave no answer")
	assert.GreaterOrEqual(t, sample.Delay, statsInterval)
}

func TestTokenLogins(t *testing.T) {
	oauthtest.GiveAzureIdentity(t)
	for want, named := range map[string]keys{
		"Bearer token for read":                  {"oauthTokenURI": oauthtest.Start(t), "clientID": "app", "clientSecret": oauthtest.Secret, "scopes": "read"},
		"Bearer token for api://rabbit/.default": {"serverIdentity": "true", "workloadIdentityResource": "api://rabbit"},
	} {
		f := startFake(t)
		f.set("q", 1, 0)
		named["host"] = f.url
		parsed, err := scaler.Parse(scalers.Input{Named: named, Metadata: keys{"queueName": "q"}})
		require.NoError(t, err)
		c, err := parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		_, err = c.Read(t.Context(), parsed.Source)
		require.NoError(t, err)
		require.NoError(t, c.Close())
		assert.Equal(t, want, f.taken()[0].Header.Get("Authorization"))
	}
}

func TestQueuesThatTheBrokerDeletesKeepAReplica(t *testing.T) {
	f := startFake(t)
	f.change(func() {
		f.policies = []object{{"name": "brief", "definition": object{"expires": 1}}, {"name": "capped", "definition": object{"max-length": 1}}}
		f.statistics["operator"] = object{"effective_policy_definition": object{"expires": 1}}
	})
	for name, fields := range map[string]object{
		"auto": {"auto_delete": true}, "exclusive": {"exclusive": true}, "argument": {"arguments": object{"x-expires": 1}},
		"policy": {"policy": "brief"}, "operator": nil, "lasting": {"policy": "capped"},
	} {
		f.set(name, 0, 0, fields)
		assert.Equal(t, name != "lasting", f.mustRead(t, name).Replicas == 1, name)
	}
}

func TestAnOldBrokerGivesLengthsOnlyInItsListing(t *testing.T) {
	f := startFake(t)
	f.set("q", 7, 0)
	f.change(func() {
		f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			byName := strings.HasSuffix(r.URL.Path, "/q")
			if byName {
				fmt.Fprint(w, `{"name":"q","type":"classic","state":"live"}`)
			}
			return byName
		}
	})
	assert.InDelta(t, 7, f.mustRead(t, "q").Value, 0)
}

func TestDecodingStopsAtTheLimit(t *testing.T) {
	f := startFake(t)
	f.flood()
	_, err := f.read(t, "q", regex)
	assert.ErrorContains(t, err, "more than the limit")
}
