package solace

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func probe(t *testing.T, urls string, more keys) *scalertest.Probe {
	return scalertest.NewProbe(t, Scalers()[0], keysAt(urls, more))
}

func TestThreeTargetsCostTwoRequests(t *testing.T) {
	b := newBroker(t)
	b.set("jobs", 25, object{
		"txUnackedMsgCount": 4, "msgSpoolUsage": 750 << 20, "averageRxMsgRate": 90, "txFlows": object{"count": 2},
	})
	p := probe(t, b.url, keys{"messageSpoolUsageTarget": "100", "messageReceiveRateTarget": "20"})
	got := p.MustRead()
	assert.Equal(t, 2, b.count())
	assert.True(t, p.Parsed.OnDemand)
	assert.InDelta(t, 25, got.Value, 0, "depth, not the lifetime total")
	assert.Equal(t, 8, got.Replicas, "the spool target asks for most")
	assert.InDelta(t, 90, p.Parsed.Metrics[2].Measure(got.Sample).Value, 0)
	assert.Equal(t, scalers.Known(4.0), got.Sample.InFlight)
	assert.Equal(t, scalers.Known(90_025.0), got.Sample.Arrived)
	assert.Equal(t, scalers.Known(2), got.Sample.Consumers)
	assert.Equal(t, []string{"The queue uses 750.0 MiB of its 1500 MiB spool quota (50%)."}, got.Sample.Notes)
}

func TestOnlyMetricsWithATargetActivate(t *testing.T) {
	const count, spool, rate = "messageCountTarget", "messageSpoolUsageTarget", "messageReceiveRateTarget"
	b := newBroker(t)
	for _, c := range []struct {
		name        string
		depth, rate int
		keys        keys
		want        bool
	}{
		{"spool use without a target", 5, 0, keys{"activationMessageCountTarget": "100"}, false},
		{"count above activation", 101, 0, keys{"activationMessageCountTarget": "100"}, true},
		{"spool below activation", 5000, 0, keys{count: "0", spool: "10", "activationMessageSpoolUsageTarget": "1"}, false},
		{"spool above activation", 20_000, 0, keys{count: "", spool: "10", "activationMessageSpoolUsageTarget": "1"}, true},
		{"rate at activation", 0, 5, keys{count: "", rate: "10", "activationMessageReceiveRateTarget": "5"}, false},
		{"rate above activation", 0, 6, keys{count: "", rate: "10", "activationMessageReceiveRateTarget": "5"}, true},
		{"a rate target alone strands nothing", 5, 0, keys{count: "", rate: "10"}, true},
		{"unless told that a few may wait", 5, 0, keys{count: "", rate: "10", "activationMessageCountTarget": "5"}, false},
	} {
		b.set("jobs", c.depth, object{"averageRxMsgRate": c.rate})
		assert.Equal(t, c.want, probe(t, b.url, c.keys).MustRead().Active, c.name)
	}
}

func TestOnlyReplicasThatCanReceive(t *testing.T) {
	b := newBroker(t)
	for _, c := range []struct {
		queue object
		want  int
	}{
		{nil, 100},
		{object{"partitionCount": 0}, 100},
		{object{"accessType": "exclusive", "partitionCount": 12}, 1},
		{object{"partitionCount": 12}, 12},
		{object{"partitionCount": 12, "maxBindCount": 5}, 5},
		{object{"egressEnabled": false}, 1},
	} {
		b.set("jobs", 1000, c.queue)
		assert.Equal(t, c.want, probe(t, b.url, nil).MustRead().Replicas, c.queue)
	}
	b.set("jobs", 1000, object{"accessType": "exclusive", "averageRxMsgRate": 500})
	assert.Equal(t, 1, probe(t, b.url, keys{"messageReceiveRateTarget": "1"}).MustRead().Replicas, "the cap holds for every target")
}

func TestNamesStayText(t *testing.T) {
	b := newBroker(t)
	const name = "a+b c/d?e#f,g*h:@&=$é"
	b.set(name, 3, nil)
	assert.InDelta(t, 3, probe(t, b.url+"/SEMP/v2/config/", keys{"queueName": name}).MustRead().Value, 0)
	b.with(func() {
		assert.Contains(t, b.requests[1], "/queues/a%2Bb%20c%2Fd%3Fe%23f%2Cg%2Ah%3A%40%26%3D%24%C3%A9?")
	})
}

func TestAbsentFieldsAreErrors(t *testing.T) {
	b := newBroker(t)
	for want, changes := range map[string]object{
		"no collections.msgs.count": {"msgs": object{}},
		"no msgSpoolUsage":          {"msgSpoolUsage": nil},
		"no averageRxMsgRate":       {"averageRxMsgRate": nil},
		"not SEMP's":                {"msgs": object{"count": -1}},
	} {
		b.set("jobs", 7, changes)
		_, err := probe(t, b.url, nil).Read()
		assert.ErrorContains(t, err, want)
	}
	b.set("jobs", 7, object{"txUnackedMsgCount": nil, "maxMsgSpoolUsage": 0})
	got := probe(t, b.url, nil).MustRead()
	assert.InDelta(t, 7, got.Value, 0)
	assert.False(t, got.Sample.InFlight.Known)
	assert.Empty(t, got.Sample.Notes, "a quota of 0 is no quota")
}

func TestRefusalsAreNamed(t *testing.T) {
	b := newBroker(t)
	for want, more := range map[string]keys{
		"queue jobs in Message VPN shop was not found": nil,
		"Message VPN shpo was not found":               {"messageVpn": "shpo"},
		"may not read Message VPN private":             {"messageVpn": "private"},
	} {
		_, err := probe(t, b.url, more).Read()
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, scalers.ErrLogin)
	}
}

func replying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestOddReplies(t *testing.T) {
	b := newBroker(t)
	read := func(status int, body string) error {
		b.with(func() { b.override = replying(status, body) })
		_, err := probe(t, b.url, nil).Read()
		return err
	}
	assert.ErrorContains(t, read(400, `{"meta":{"responseCode":400,"error":{"code":412,"description":"spool data not available"}}}`), "412: \"spool data")
	assert.ErrorContains(t, read(502, "<html>"), "HTTP 502")
	for _, body := range []string{"null", "{}", "<html>", `{"meta":{"responseCode":200},"data":{"sta`} {
		assert.ErrorContains(t, read(200, body), "not SEMP's")
	}
	var throttled *scalers.ThrottledError
	require.ErrorAs(t, read(429, ""), &throttled)
	assert.Equal(t, 7*time.Second, throttled.RetryAfter)
}

func TestHTTPSWithAPrivateCA(t *testing.T) {
	b := newBroker(t)
	b.set("jobs", 3, nil)
	address, ca := proxytest.Secure(t, b.url)
	assert.InDelta(t, 3, probe(t, "https://"+address, keys{"ca": ca}).MustRead().Value, 0)
	_, err := probe(t, "https://"+address, nil).Read()
	assert.ErrorContains(t, err, "certificate")
}

func TestWrongKeys(t *testing.T) {
	for want, more := range map[string]keys{
		"give at least one of":              {"messageCountTarget": "0"},
		"messageSpoolUsageTarget: is -1":    {"messageSpoolUsageTarget": "-1"},
		"needs messageSpoolUsageTarget":     {"activationMessageSpoolUsageTarget": "1"},
		"needs messageReceiveRateTarget":    {"activationMessageReceiveRateTarget": "1"},
		"needs messageCountTarget":          {"messageCountTarget": "", "messageSpoolUsageTarget": "1", "activationMessageCountTarget": "1"},
		"item 2 must look like":             {"solaceSempBaseURL": "http://a:8080, b:8080"},
		"item 1 must look like":             {"solaceSempBaseURL": "http://admin:the-password@a:8080"},
		"with no login or query":            {"solaceSempBaseURL": "http://a:8080/other?x="},
		"solaceSempBaseURL has an http URL": {"tls": "enable"},
		"cannot be . or ..":                 {"queueName": ".."},
		"password: required, but missing":   {"passwordFromEnv": ""},
	} {
		_, err := Scalers()[0].Parse(scalers.Input{Metadata: keysAt("http://127.0.0.1:1", more)})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "the-password")
	}
}

func TestDrainTimeModeSeesArrivals(t *testing.T) {
	b := newBroker(t)
	b.set("jobs", 0, object{"averageRxMsgRate": 90, "spooledMsgCount": nil})
	p := probe(t, b.url, keys{"targetDrainTime": "60s", "replicaRate": "10"})
	p.MustRead()
	assert.Equal(t, 10, p.MustRead().Replicas, "90 a second at 10 for each replica, 90% busy")
}

func TestATemporaryQueueKeepsAReplica(t *testing.T) {
	b := newBroker(t)
	for durable, want := range map[bool]int{true: 0, false: 1} {
		b.set("jobs", 0, object{"durable": durable})
		assert.Equal(t, want, probe(t, b.url, nil).MustRead().Replicas)
		assert.Equal(t, want, probe(t, b.url, keys{"messageCountTarget": "", "messageSpoolUsageTarget": "1"}).MustRead().Replicas)
	}
}

func TestAFloodIsRefusedEarly(t *testing.T) {
	_, err := probe(t, newBroker(t).url, keys{"queueName": floodQueue}).Read()
	assert.ErrorContains(t, err, "over the limit of 256 KiB")
}

func TestSEMPIsReachedThroughTheProxy(t *testing.T) {
	b := newBroker(t)
	b.set("jobs", 3, nil)
	assert.InDelta(t, 3, probe(t, proxytest.Start(t).Serve(t, "semp", b.url), nil).MustRead().Value, 0)
}
