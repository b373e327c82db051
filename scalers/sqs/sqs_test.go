package sqs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

func (f *fake) probe(t *testing.T, more keys) *scalertest.Probe {
	return scalertest.NewProbe(t, Scalers()[0], keysAt(f.url, "jobs", more))
}

func TestWhatCounts(t *testing.T) {
	f := newFake(t)
	f.set("jobs", 1, 20, 300)
	for want, more := range map[float64]keys{
		21:  nil,
		1:   {"scaleOnInFlight": "False"},
		321: {"scaleOnDelayed": "true"},
		301: {"scaleOnDelayed": "true", "scaleOnInFlight": "false"},
	} {
		assert.InDelta(t, want, f.probe(t, more).MustRead().Value, 0)
	}
	got := f.probe(t, nil).MustRead()
	assert.Equal(t, 5, got.Replicas)
	assert.Equal(t, scalers.Known(20.0), got.Sample.InFlight)
	assert.Contains(t, got.Sample.Partitions, scalers.Partition{Name: "delayed", Note: "300 left out, as scaleOnDelayed is false"})
	assert.False(t, f.probe(t, keys{"activationQueueLength": "21"}).MustRead().Active)
}

func TestAnAbsentOrOddCountIsAnError(t *testing.T) {
	f := newFake(t)
	for _, value := range []string{"absent", "", "-1", "many"} {
		f.set("jobs", 1, 2, 3)
		f.with(func() {
			if f.queues["jobs"][string(notVisible)] = value; value == "absent" {
				delete(f.queues["jobs"], string(notVisible))
			}
		})
		_, err := f.probe(t, nil).Read()
		assert.ErrorContains(t, err, string(notVisible), value)
		assert.InDelta(t, 1, f.probe(t, keys{"scaleOnInFlight": "false"}).MustRead().Value, 0)
	}
}

func TestSpellingsOfAQueue(t *testing.T) {
	f := newFake(t)
	f.set("jobs.fifo", 4, 0, 0)
	for _, spelling := range []string{"jobs.fifo", accountURL + "jobs.fifo", " " + accountURL + "jobs.fifo/\n"} {
		p := f.probe(t, keys{"queueURL": spelling})
		assert.InDelta(t, 4, p.MustRead().Value, 0)
		assert.Equal(t, "queue jobs.fifo", p.Parsed.Source.String())
		assert.True(t, p.Parsed.OnDemand, "reads are billed")
	}
	deeper := f.probe(t, keys{"queueURL": "http://localhost:4566/queue/eu-west-1/000000000000/jobs"})
	assert.Equal(t, "queue jobs", deeper.Parsed.Source.String())
}

func TestTemporaryKeysComeFromTheWorkloadsEnvironment(t *testing.T) {
	f := newFake(t)
	f.set("jobs", 0, 0, 0)
	f.probe(t, keys{"awsAccessKeyID": "", "awsAccessKeyIdFromEnv": "good", "awsSessionTokenFromEnv": "session\n"}).MustRead()
	f.with(func() { assert.Equal(t, "session", f.requests[0].Get("X-Amz-Security-Token")) })
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		faults           []fault
		want             string
		login, throttled bool
		requests         int
	}{
		"missing queue":             {faults: []fault{noQueue}, want: "queue jobs does not exist", requests: 1},
		"no right to this queue":    {faults: []fault{accessDenied}, want: "AccessDenied", requests: 1},
		"expired login":             {faults: []fault{expiredToken}, want: "ExpiredToken", login: true, requests: 1},
		"throttling is not retried": {faults: []fault{throttling}, want: "RequestThrottled", throttled: true, requests: 1},
		"an outage is tried twice":  {faults: []fault{unavailable, unavailable, unavailable}, want: "503", requests: 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.set("jobs", 1, 0, 0)
			f.with(func() { f.faults = c.faults })
			_, err := f.probe(t, nil).Read()
			require.ErrorContains(t, err, c.want)
			_, throttled := errors.AsType[*scalers.ThrottledError](err)
			assert.Equal(t, c.throttled, throttled)
			assert.Equal(t, c.login, errors.Is(err, scalers.ErrLogin))
			f.with(func() { assert.Len(t, f.requests, c.requests) })
		})
	}
}

func TestAPassingFaultIsRetried(t *testing.T) {
	f := newFake(t)
	f.set("jobs", 1, 0, 0)
	f.with(func() { f.faults = []fault{unavailable} })
	assert.InDelta(t, 1, f.probe(t, nil).MustRead().Value, 0)
}

func TestARefusedRoleIsARefusedLogin(t *testing.T) {
	var attempts atomic.Int32
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		attempts.Add(1)
		http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
	}))
	t.Cleanup(sts.Close)
	c, source := assumingRole(t, newFake(t), sts.URL)
	_, err := c.Read(t.Context(), source)
	assert.ErrorIs(t, err, scalers.ErrLogin)
	assert.EqualValues(t, 1, attempts.Load())
}

func TestWrongKeys(t *testing.T) {
	noKeys := func(key, value string) keys {
		return keys{"awsAccessKeyID": "", "awsSecretAccessKeyFromEnv": "", key: value}
	}
	for want, more := range map[string]keys{
		"queueLength: is -5":                    {"queueLength": "-5"},
		`identityOwner: "Pod" is not one of`:    {"identityOwner": "Pod"},
		"identityOwner: operator means":         {"identityOwner": "operator"},
		"serverIdentity: uses the server's own": noKeys("serverIdentity", "true"),
		"awsSecretAccessKey: give both":         noKeys("awsRoleArn", "arn:aws:iam::123456789012:role/admin"),
		"awsStsEndpoint: uses the server's own": {"awsStsEndpoint": "http://127.0.0.1:1"},
		"awsRegion: required":                   {"awsRegion": ""},
		"not the name of a region":              {"awsRegion": "example.com/"},
		"queueURL: must be a queue's name":      {"queueURL": "arn:aws:sqs:eu-west-1:123456789012:jobs"},
		"is in eu-west-1, but awsRegion is us":  {"awsRegion": "us-east-1", "awsEndpoint": ""},
		"awsEndpoint: must be an http":          {"awsEndpoint": "localhost:4566"},
		"awsEndpoint is an http URL":            {"tls": "enable"},
	} {
		_, err := Scalers()[0].Parse(scalers.Input{Metadata: keysAt("http://127.0.0.1:1", "jobs", more)})
		assert.ErrorContains(t, err, want)
	}
}

func TestATriggerMayAddOnlyARegionToTheServersIdentity(t *testing.T) {
	parse := func(key, value string) error {
		_, err := Scalers()[0].Parse(scalers.Input{
			Named:    keys{"serverIdentity": "true"},
			Metadata: keys{"queueURL": "jobs", "awsRegion": "eu-west-1", key: value},
		})
		return err
	}
	require.NoError(t, parse("queueLength", "1"))
	assert.ErrorContains(t, parse("awsEndpoint", "http://127.0.0.1:1"), "belongs to the named connection")
	assert.ErrorContains(t, parse("awsRoleArn", "arn:aws:iam::123456789012:role/admin"), "belongs to the named connection")
}

func TestAFIFOQueueSaysWhatCapsIt(t *testing.T) {
	f := newFake(t)
	f.set("jobs", 620, 0, 0)
	f.set("jobs.fifo", 620, 0, 0)
	assert.Empty(t, f.probe(t, nil).MustRead().Sample.Notes)
	assert.Contains(t, f.probe(t, keys{"queueURL": "jobs.fifo"}).MustRead().Sample.Notes[0], "message group")
}

func TestAFloodIsRefusedEarly(t *testing.T) {
	_, err := newFake(t).probe(t, keys{"queueURL": floodQueue}).Read()
	assert.ErrorContains(t, err, "over the limit of 64 KiB")
}

func TestSQSIsReachedThroughTheProxy(t *testing.T) {
	f := newFake(t)
	f.set("jobs", 3, 0, 0)
	assert.InDelta(t, 3, f.probe(t, keys{"awsEndpoint": proxytest.Start(t).Serve(t, "sqs", f.url)}).MustRead().Value, 0)
}

func TestADistantTokenExchangeOutlivesTheReadThatBeganIt(t *testing.T) {
	var exchanges atomic.Int32
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		exchanges.Add(1)
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>good</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(sts.Close)
	f := newFake(t)
	f.set("jobs", 3, 0, 0)
	c, source := assumingRole(t, f, "http://"+scalertest.Relay(t, sts.Listener.Addr().String(), 500*time.Millisecond))
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		defer cancel()
		_, err := c.Read(ctx, source)
		assert.NoError(collect, err)
	}, time.Minute, 10*time.Millisecond)
	assert.EqualValues(t, 1, exchanges.Load())
}

func assumingRole(t *testing.T, f *fake, stsURL string) (scalers.Client, scalers.Source) {
	parsed, err := Scalers()[0].Parse(scalers.Input{
		Named: keysAt(f.url, "jobs", keys{"awsRoleArn": "arn:aws:iam::123456789012:role/reader", "awsStsEndpoint": stsURL}),
	})
	require.NoError(t, err)
	c, err := parsed.Connection.Connect(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c, parsed.Source
}
