package pubsub

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type points = map[time.Duration]any

const minute = time.Minute

func (m *monitoring) probe(t *testing.T, more keys) *scalertest.Probe {
	return scalertest.NewProbe(t, Scalers()[0], m.keys(more))
}

func TestTheNewestPointCountsWithItsTrueAge(t *testing.T) {
	m := newMonitoring(t, stream{metric: backlog, points: points{150 * time.Second: 42, 210 * time.Second: 7}})
	p := m.probe(t, nil)
	got := p.MustRead()
	assert.InDelta(t, 42, got.Value, 0)
	assert.Equal(t, 5, got.Replicas)
	assert.Equal(t, 150*time.Second, got.Sample.Delay)
	assert.True(t, p.Parsed.OnDemand, "reads are billed")
	m.with(func() { assert.Equal(t, 1, m.requests) })

	_, err := m.probe(t, keys{"timeHorizon": "2m"}).Read()
	assert.ErrorContains(t, err, "from the last 2m0s")
}

func TestAGapIsNotAnEmptyQueue(t *testing.T) {
	for name, streams := range map[string][]stream{
		"a misspelt name":         {{name: "jbos", metric: backlog, points: points{minute: 9}}},
		"late data":               {{metric: backlog, points: points{390 * time.Second: 9}}},
		"a series with no points": {{metric: backlog}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMonitoring(t, streams...)
			_, err := m.probe(t, nil).Read()
			assert.ErrorContains(t, err, "has no num_undelivered_messages of subscription jobs in project shop")

			got := m.probe(t, keys{"valueIfNull": "3"}).MustRead()
			assert.InDelta(t, 3, got.Value, 0)
			assert.Contains(t, got.Sample.Notes[0], "valueIfNull (3) stands in")
		})
	}
}

func TestEverySeriesOnEveryPageCounts(t *testing.T) {
	const unacked, age = "subscription/num_unacked_messages_by_region", "subscription/oldest_unacked_message_age_by_region"
	var streams []stream
	for _, name := range []string{unacked, age} {
		streams = append(streams,
			stream{metric: name, region: "east", points: points{2 * minute: 10, 3 * minute: 9000, 4 * minute: 9000}},
			stream{metric: name, region: "west", points: points{3 * minute: 500, 4 * minute: 9000}},
			stream{metric: name, region: "gone", points: points{390 * time.Second: 9000}})
	}
	m := newMonitoring(t, streams...)
	for _, size := range []int{1, 2, 100} {
		m.with(func() { m.pageSize = size })
		got := m.probe(t, keys{"mode": "NumUnackedMessagesByRegion"}).MustRead()
		assert.InDelta(t, 510, got.Value, 0)
		assert.Equal(t, 3*minute, got.Sample.Delay, "the age of the older part")
		assert.Equal(t, []scalers.Partition{{Name: "region=east", Backlog: 10}, {Name: "region=west", Backlog: 500}}, got.Sample.Partitions)
	}
	assert.InDelta(t, 500, m.probe(t, keys{"mode": "OldestUnackedMessageAgeByRegion"}).MustRead().Value, 0, "ages do not add up")
}

func TestCountsOfEventsAddUpOverTheirSpan(t *testing.T) {
	const sent = "topic/send_request_count"
	m := newMonitoring(t,
		stream{metric: sent, delta: true, region: "east", points: points{4 * minute: 1, 5 * minute: 10, 6 * minute: 100, 7 * minute: 9000}},
		stream{metric: sent, delta: true, region: "west", points: points{5 * minute: 0.5}})
	read := func(aggregation string) scalertest.Answer {
		return m.probe(t, keys{"subscriptionName": "", "topicName": "jobs", "mode": "SendRequestCount", "aggregation": aggregation}).MustRead()
	}
	assert.InDelta(t, 1, read("").Value, 0)
	assert.InDelta(t, 111.5, read("sum").Value, 0)
	assert.Equal(t, 4*minute, read("sum").Sample.Delay)
}

func TestProjects(t *testing.T) {
	m := newMonitoring(t,
		stream{metric: backlog, points: points{minute: 1}},
		stream{project: "example.com:other", metric: backlog, points: points{minute: 20}})
	for name, want := range map[string]float64{
		"jobs": 1, "projects/shop/subscriptions/jobs": 1, "projects/123456/subscriptions/jobs": 1, "projects/example.com:other/subscriptions/jobs": 20,
	} {
		assert.InDelta(t, want, m.probe(t, keys{"subscriptionName": name}).MustRead().Value, 0, name)
	}
	key, _ := gcpauthtest.Key(t, "")
	_, err := m.probe(t, keys{"credentialsFromEnv": key}).Read()
	assert.ErrorContains(t, err, "name no project")
}

func TestServerIdentity(t *testing.T) {
	gcpauthtest.GiveServerIdentity(t, serverToken, "home")
	m := newMonitoring(t, stream{project: "home", metric: backlog, points: points{minute: 4}})
	named := m.keys(keys{"serverIdentity": "true", "credentialsFromEnv": "", "subscriptionName": ""})
	parsed, err := Scalers()[0].Parse(scalers.Input{Metadata: keys{"subscriptionName": "jobs"}, Named: named})
	require.NoError(t, err)
	c, err := parsed.Connection.Connect(t.Context(), nil)
	require.NoError(t, err)
	defer c.Close()
	sample, err := c.Read(t.Context(), parsed.Source)
	require.NoError(t, err)
	assert.InDelta(t, 4, sample.Backlog(), 0)
}

func TestPartOfAnAnswerIsAnError(t *testing.T) {
	many := points{}
	for i := range mostPages + 1 {
		many[minute+time.Duration(i)*time.Second] = 1
	}
	m := newMonitoring(t, stream{metric: backlog, points: many}, stream{name: "blank", metric: backlog, points: points{minute: nil}})
	read := func(name string) error {
		_, err := m.probe(t, keys{"subscriptionName": name, "valueIfNull": "0"}).Read()
		return err
	}
	assert.ErrorContains(t, read("blank"), "holds no number")
	m.with(func() { m.pageSize = 1 })
	assert.ErrorContains(t, read("jobs"), "over the limit of 100 pages")
	m.with(func() { m.pageSize, m.incomplete = 60, true })
	assert.ErrorContains(t, read("jobs"), "a region did not answer")
	assert.ErrorContains(t, read("missing"), "may be incomplete")
}

func TestFaults(t *testing.T) {
	toldToWait, err := status.New(codes.ResourceExhausted, "Quota exceeded").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(7 * time.Second)})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		fault    *status.Status
		login    bool
		wait     time.Duration
		requests int
	}{
		"quota":                    {fault: status.New(codes.ResourceExhausted, "Quota exceeded"), wait: quotaWait, requests: 1},
		"told how long to wait":    {fault: toldToWait, wait: 7 * time.Second, requests: 1},
		"expired login":            {fault: status.New(codes.Unauthenticated, "Token expired"), login: true, requests: 1},
		"no role in this project":  {fault: status.New(codes.PermissionDenied, "Permission denied"), requests: 1},
		"no such metric":           {fault: status.New(codes.NotFound, "Cannot find metric"), requests: 1},
		"an outage is tried twice": {fault: status.New(codes.Unavailable, "Try later"), requests: 2},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMonitoring(t)
			m.with(func() { m.faults = []error{c.fault.Err(), c.fault.Err(), c.fault.Err()} })
			_, err := m.probe(t, keys{"valueIfNull": "0"}).Read()
			require.ErrorContains(t, err, c.fault.Message())
			assert.Equal(t, c.login, errors.Is(err, scalers.ErrLogin))
			var wait time.Duration
			if throttled, ok := errors.AsType[*scalers.ThrottledError](err); ok {
				wait = throttled.RetryAfter
			}
			assert.Equal(t, c.wait, wait)
			m.with(func() { assert.Equal(t, c.requests, m.requests) })
		})
	}
}

func TestWrongKeys(t *testing.T) {
	m := newMonitoring(t)
	key := m.login["credentialsFromEnv"]
	for _, spelling := range []string{"credentials", "GoogleApplicationCredentials"} {
		_, err := Scalers()[0].Parse(scalers.Input{Metadata: m.keys(keys{"credentialsFromEnv": "", spelling: key})})
		require.NoError(t, err)
	}
	for want, more := range map[string]keys{
		"credentialsFromEnvFile: not supported":  {"credentialsFromEnvFile": "KEY_PATH"},
		"subscriptionSize: not supported":        {"subscriptionSize": "5"},
		"credentials: give a service account":    {"credentialsFromEnv": ""},
		"only give a service_account":            {"credentialsFromEnv": `{"type":"external_account"}`},
		"serverIdentity: uses the server's own":  {"credentialsFromEnv": "", "serverIdentity": "true"},
		"exactly one of":                         {"topicName": "events"},
		"subscriptionName: must be":              {"subscriptionName": `jobs" OR a = "b`},
		"or projects/PROJECT/subscriptions/NAME": {"subscriptionName": "projects/shop/topics/jobs"},
		"mode: must be the name":                 {"mode": `a" OR "b`},
		"mode: only a subscription":              {"subscriptionName": "", "topicName": "events"},
		"or percentile0 to percentile100":        {"aggregation": "percentile101"},
		"timeHorizon: is 5ms":                    {"timeHorizon": "5"},
		"valueIfNull: is -1":                     {"valueIfNull": "-1"},
		"monitoringEndpoint: must be host:port":  {"monitoringEndpoint": "unix:///socket"},
	} {
		_, err := Scalers()[0].Parse(scalers.Input{Metadata: m.keys(more)})
		assert.ErrorContains(t, err, want)
	}
}

func TestAnUnreachableRegionIsAnError(t *testing.T) {
	m := newMonitoring(t, stream{metric: backlog, points: points{minute: 10}})
	read := func(name string, number protowire.Number, text string) error {
		m.with(func() {
			m.unknown = protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), text)
		})
		_, err := m.probe(t, keys{"subscriptionName": name, "valueIfNull": "0"}).Read()
		return err
	}
	assert.ErrorContains(t, read("jobs", 7, "us-east1"), "the region us-east1 is unreachable")
	assert.ErrorContains(t, read("all-in-that-region", 6, "locations/europe-west4"), "europe-west4 is unreachable", "it is no gap")
	assert.NoError(t, read("jobs", 9, "\x08\x01"), "Google may add other fields")
}

func TestAFloodIsRefusedBeforeItIsDecoded(t *testing.T) {
	m := newMonitoring(t)
	_, err := m.probe(t, keys{"subscriptionName": floodName}).Read()
	assert.ErrorContains(t, err, "over the limit of 64 MiB")
}

func TestADayOfPointsFromEveryRegionIsNoFlood(t *testing.T) {
	day := points{}
	for i := range 24 * 60 {
		day[time.Duration(i)*minute] = 1
	}
	streams := make([]stream, 45)
	for i := range streams {
		streams[i] = stream{metric: backlog, region: strconv.Itoa(i), points: day}
	}
	m := newMonitoring(t, streams...)
	m.with(func() { m.pageSize = pagePoints })
	p := m.probe(t, keys{"timeHorizon": "24h"})
	p.Parsed.Timeout = time.Minute // the fake is slow at this
	assert.InDelta(t, 45, p.MustRead().Value, 0)
}

func TestCloudMonitoringIsReachedThroughTheProxy(t *testing.T) {
	m, proxy := newMonitoring(t, stream{metric: backlog, points: points{minute: 3}}), proxytest.Start(t)
	endpoint := proxy.Tunnel("monitoring", m.login["monitoringEndpoint"])
	assert.InDelta(t, 3, m.probe(t, keys{"monitoringEndpoint": endpoint, "tlsSkipVerify": "true"}).MustRead().Value, 0)

	for endpoint, want := range map[string]string{
		endpoint:                              "certificate",
		"blocked" + proxytest.Domain + ":443": "it answered HTTP 403",
		"ambiguous.cloud.test.1:443":          "a trigger may not reach",
	} {
		_, err := m.probe(t, keys{"monitoringEndpoint": endpoint}).Read()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "proxy-password")
	}
	assert.Equal(t, []string{"blocked", "monitoring"}, proxy.Asked())
}
