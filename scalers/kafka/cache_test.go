package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/internal/listen"
	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func parseCacheKeys(pairs ...string) (scalers.Parsed, error) {
	keys := map[string]string{"bootstrapServers": "kafka:9092", "consumerGroup": "g"}
	for i := 0; i < len(pairs); i += 2 {
		keys[pairs[i]] = pairs[i+1]
	}
	return kafka.Scalers()[0].Parse(scalers.Input{Metadata: keys})
}

func TestCacheKeys(t *testing.T) {
	for text, want := range map[string]kafka.ByteSize{
		"24Gi": 24 << 30, " 24 GiB\n": 24 << 30, "1.5Ti": 3 << 39, "500M": 500e6, "8GB": 8e9, "2.5e+10": 25e9, "1048576": 1 << 20,
	} {
		parsed, err := parseCacheKeys("pageCacheBytes", text)
		require.NoError(t, err, text)
		assert.Equal(t, want, parsed.Connection.(kafka.Connection).PageCacheBytes, text)
	}

	parsed, err := parseCacheKeys("pageCacheAgent", "0 = a:1, 2=[::1]:2,", "evictionMargin", "0", "maxCatchUpBytesPerSecond", "100Mi")
	require.NoError(t, err)
	assert.Equal(t, map[int32]string{0: "a:1", 2: "[::1]:2"}, parsed.Connection.(kafka.Connection).PageCacheAgent.ByBroker)

	for _, c := range [][]string{
		{"at least 1Mi", "pageCacheBytes", "24"},
		{"must be a size", "pageCacheBytes", "24m"},
		{"must be a size", "pageCacheBytes", "-1Gi"},
		{"too large", "pageCacheBytes", "1e999"},
		{"must be a port", "pageCacheAgent", "agent:9190"},
		{"must be a port", "pageCacheAgent", "70000"},
		{"names broker 1 twice", "pageCacheAgent", "1=a:1,1=b:1"},
		{"need pageCacheBytes, pageCacheQuery or pageCacheAgent", "maxCatchUpBytesPerSecond", "1Mi"},
		{"milliseconds", "pageCacheBytes", "1Gi", "evictionMargin", "120"},
		{"at least 1", "pageCacheBytes", "1Gi", "diskLagWeight", "0.5"},
		{"pageCachePrometheus: must be an http", "pageCacheQuery", "up"},
		{"need pageCacheQuery", "pageCachePrometheus", "http://prometheus:9090"},
		{"not a valid HTTP header", "pageCacheQuery", "up", "pageCachePrometheus", "http://prometheus:9090", "pageCachePrometheusHeaders", "a b=c"},
		{"pageCachePrometheusCA", "pageCacheQuery", "up", "pageCachePrometheus", "https://prometheus:9090", "pageCachePrometheusCA", "/ca.pem"},
		{"need pageCacheAgent", "pageCacheAgentTLS", "enable"},
		{"set it to enable", "pageCacheAgent", "9190", "pageCacheAgentCA", "text"},
		{"no PEM certificate", "pageCacheAgent", "9190", "pageCacheAgentTLS", "enable", "pageCacheAgentCA", "/ca.pem"},
	} {
		_, err := parseCacheKeys(c[1:]...)
		assert.ErrorContains(t, err, c[0])
	}
}

func FuzzCacheKeys(f *testing.F) {
	f.Add("1.5 GiB")
	f.Add("0=a:1,1=[::1]:2")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := parseCacheKeys("pageCacheBytes", text, "pageCacheAgent", "1"); err == nil {
			size := parsed.Connection.(kafka.Connection).PageCacheBytes
			require.True(t, size == 0 || size >= 1<<20, size)
		}
		if parsed, err := parseCacheKeys("pageCacheAgent", text); err == nil {
			for _, address := range parsed.Connection.(kafka.Connection).PageCacheAgent.ByBroker {
				_, _, err := net.SplitHostPort(address)
				require.NoError(t, err)
			}
		}
	})
}

// cacheFixture is one partition of 100 unread records, a second apart, on one
// broker. 1Mi holds the last 32 of them.
func cacheFixture(t *testing.T) (*kafkatest.Fake, *kafkatest.Fixture) {
	c := kafkatest.StartFake(t, kfake.NumBrokers(1))
	f := c.NewFixture(t, 1)
	producer := c.Client(t)
	for i := range 100 {
		record := &kgo.Record{Topic: f.Topic, Value: make([]byte, 32<<10), Timestamp: time.Now().Add(time.Duration(i-100) * time.Second)}
		_, _ = rand.Read(record.Value)
		require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	f.Commit(0)
	return c, f
}

func awaitSplit(p kafkatest.Probe, origin pagecache.Origin, diskLag float64, degraded string) scalertest.Answer {
	return p.Await(func(t assert.TestingT, a scalertest.Answer) {
		assert.Equal(t, 100.0, a.Sample.Waiting)
		assert.Equal(t, origin, kafkatest.Split(a.Sample).Origin)
		assert.InDelta(t, diskLag, kafkatest.Split(a.Sample).DiskLag, 2)
		assert.Equal(t, degraded == "", kafkatest.Split(a.Sample).Degraded == "", kafkatest.Split(a.Sample).Degraded)
		assert.Contains(t, kafkatest.Split(a.Sample).Degraded, degraded)
	})
}

func TestCacheModel(t *testing.T) {
	t.Parallel()
	_, f := cacheFixture(t)
	a := awaitSplit(f.Probe("pageCacheBytes", "1Mi", "lagThreshold", "1000"), pagecache.FromModel, 68, "")
	assert.Equal(t, 100+kafkatest.Split(a.Sample).DiskLag, a.Value)
	assert.InEpsilon(t, 68<<15, kafkatest.Split(a.Sample).DiskBytes, 0.05)
	assert.Greater(t, a.Sample.OldestAge.Value, time.Minute)
	assert.Zero(t, kafkatest.Split(f.Probe().Next().Sample))
}

func TestCacheSizeFromPrometheus(t *testing.T) {
	t.Parallel()
	_, f := cacheFixture(t)
	series := func(labels string, age time.Duration, value string) string {
		return fmt.Sprintf(`{"metric":{%s},"value":[%d,%q]}`, labels, time.Now().Add(-age).Unix(), value)
	}
	for result, degraded := range map[string]string{
		series(`"broker":"0"`, 0, "2097152") + "," + series(`"broker":"1"`, 0, "1e12"): "",
		series(`"job":"node"`, 0, "2097152"):                                           "",
		"":                                                                             `0 series with broker="0"`,
		series(`"broker":"1"`, 0, "2097152"):                                           `0 series with broker="0"`,
		series(`"broker":"0"`, 0, "1e7") + "," + series(`"broker":"0"`, 0, "1e7"): `2 series with broker="0"`,
		series("", time.Hour, "2097152"):                                          "s old",
		series("", 0, "NaN"):                                                      "no cache's size",
		series("", 0, "24"):                                                       "no cache's size",
	} {
		prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user, _, _ := r.BasicAuth()
			assert.Equal(t, []string{"/api/v1/query", "a + b & c", "team", "ann"}, []string{r.URL.Path, r.FormValue("query"), r.Header.Get("X-Scope-OrgID"), user})
			fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, result)
		}))
		t.Cleanup(prometheus.Close)
		keys := []string{
			"pageCacheQuery", "a + b & c", "pageCachePrometheusHeaders", "X-Scope-OrgID=team",
			"pageCachePrometheus", strings.Replace(prometheus.URL, "//", "//ann:s3cret@", 1),
		}
		if degraded == "" {
			awaitSplit(f.Probe(keys...), pagecache.FromModel, 36, "")
		} else {
			awaitSplit(f.Probe(keys...), pagecache.Unknown, 0, degraded)
			awaitSplit(f.Probe(append(keys, "pageCacheBytes", "1Mi")...), pagecache.FromModel, 68, degraded)
		}
	}
}

func TestCacheModelWithoutPermission(t *testing.T) {
	t.Parallel()
	c, f := cacheFixture(t)
	c.Brokers.ControlKey(int16(kmsg.DescribeLogDirs), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Brokers.KeepControl()
		reply := request.ResponseKind().(*kmsg.DescribeLogDirsResponse)
		reply.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return reply, nil, true
	})
	a := awaitSplit(f.Probe("pageCacheBytes", "1Mi", "lagThreshold", "1000"), pagecache.Unknown, 0, "lacks the Describe permission on the cluster")
	assert.Equal(t, 100.0, a.Value)
}

func TestLagDoesNotWaitForASilentSurvey(t *testing.T) {
	t.Parallel()
	c, f := cacheFixture(t)
	c.Brokers.ControlKey(int16(kmsg.DescribeLogDirs), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.Brokers.KeepControl()
		return nil, nil, true
	})
	// The survey is still under way after all these reads, so none waited it out.
	p := f.Probe("pageCacheBytes", "1Mi")
	for range 12 {
		a := p.Next()
		assert.Equal(t, 100.0, a.Sample.Waiting)
		assert.Equal(t, pagecache.Split{Origin: pagecache.Unknown, Degraded: "the brokers' caches are still being measured"}, kafkatest.Split(a.Sample))
	}
}

func TestCacheRequestsDoNotFollowTriggers(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 3)
	f.Produce(5, 5, 5)
	var sources []scalers.Source
	for i := range 200 {
		keys := f.Keys("pageCacheBytes", "1Gi", "consumerGroup", fmt.Sprint("group-", i), "offsetResetPolicy", "earliest")
		sources = append(sources, scalertest.NewProbe(t, kafka.Scalers()[0], keys).Parsed.Source)
	}
	client, err := f.Probe("pageCacheBytes", "1Gi").Client(t.Context())
	require.NoError(t, err)
	began := time.Now()
	kafkatest.Eventually(t, func() error {
		errs := make([]error, len(sources))
		client.(scalers.Batcher).ReadBatch(t.Context(), sources, func(i int, s scalers.Sample, err error) {
			if errs[i] = err; err == nil && kafkatest.Split(s).TailLag != 15 {
				errs[i] = fmt.Errorf("%+v", kafkatest.Split(s))
			}
		})
		return errors.Join(errs...)
	})
	requests, _ := c.TakeRequests()
	surveys := 1 + int(time.Since(began)/(4*time.Second))
	for _, key := range []kmsg.Key{kmsg.DescribeLogDirs, kmsg.ListGroups} {
		assert.Positive(t, requests[key], key.Name())
		assert.LessOrEqual(t, requests[key], 3*surveys, key.Name())
	}
}

// A scriptedAgent answers as its function says.
type scriptedAgent struct {
	agentv1.UnimplementedAgentServiceServer
	answer func(context.Context) (*agentv1.GetResidencyResponse, error)
}

func (a scriptedAgent) GetResidency(ctx context.Context, _ *agentv1.GetResidencyRequest) (*agentv1.GetResidencyResponse, error) {
	return a.answer(ctx)
}

func (a scriptedAgent) serve(t *testing.T, security listen.Security) (*grpc.Server, string) {
	server, listener, err := security.GRPC("127.0.0.1:0", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	agentv1.RegisterAgentServiceServer(server, a)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

// tenCold is an agent that finds ten records cold, after change has had its way.
func tenCold(topic string, change func(context.Context, *agentv1.GetResidencyResponse) error) scriptedAgent {
	return scriptedAgent{answer: func(ctx context.Context) (*agentv1.GetResidencyResponse, error) {
		reply := &agentv1.GetResidencyResponse{FreeBytes: 1 << 30, Logs: []*agentv1.Log{{
			Topic: topic, SizeBytes: 100 << 15, CachedBytes: 90 << 15,
			Cold: []*agentv1.ColdRange{{FirstOffset: 20, EndOffset: 30, Records: 10, Bytes: 10 << 15}},
		}}}
		if change == nil {
			return reply, nil
		}
		return reply, change(ctx, reply)
	}}
}

func TestAgentOverridesTheModelWhileItIsUp(t *testing.T) {
	t.Parallel()
	_, f := cacheFixture(t)
	server, address := tenCold(f.Topic, nil).serve(t, listen.Security{})
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	both, alone := f.Probe("pageCacheAgent", port, "pageCacheBytes", "1Mi"), f.Probe("pageCacheAgent", "0="+address)
	awaitSplit(both, pagecache.FromAgent, 10, "")
	awaitSplit(alone, pagecache.FromAgent, 10, "")
	server.Stop()
	awaitSplit(both, pagecache.FromModel, 68, "gave no report")
	awaitSplit(alone, pagecache.Unknown, 0, "no pageCacheBytes to fall back on")
}

func TestUnsoundAgentsLeaveTheModel(t *testing.T) {
	t.Parallel()
	_, f := cacheFixture(t)
	type reply = agentv1.GetResidencyResponse
	probes := map[string]kafkatest.Probe{"lists no agent for broker 0": f.Probe("pageCacheAgent", "5=127.0.0.1:1", "pageCacheBytes", "1Mi")}
	for degraded, change := range map[string]func(context.Context, *reply) error{
		"not the owner":      func(context.Context, *reply) error { return status.Error(codes.FailedPrecondition, "not the owner") },
		"gave no report":     func(ctx context.Context, _ *reply) error { <-ctx.Done(); return ctx.Err() },
		"watches broker 4":   func(_ context.Context, r *reply) error { r.BrokerId = 4; return nil },
		"another cluster":    func(_ context.Context, r *reply) error { r.ClusterId = "other"; return nil },
		"impossible figures": func(_ context.Context, r *reply) error { r.Logs[0].Cold[0].Records = -1; return nil },
	} {
		_, address := tenCold(f.Topic, change).serve(t, listen.Security{})
		probes[degraded] = f.Probe("pageCacheAgent", "0="+address, "pageCacheBytes", "1Mi")
		assert.Equal(t, 100.0, probes[degraded].Next().Sample.Waiting)
	}
	for degraded, p := range probes {
		awaitSplit(p, pagecache.FromModel, 68, degraded)
	}
}

func TestAgentOverMutualTLS(t *testing.T) {
	t.Parallel()
	_, f := cacheFixture(t)
	ca, dir := testcert.NewCA(t), t.TempDir()
	var security listen.Security
	security.TLSClientCA, _ = ca.Write(t, dir, "ca")
	security.TLSCert, security.TLSKey = ca.Issue(t, "agent").Write(t, dir, "agent")
	_, address := tenCold(f.Topic, nil).serve(t, security)

	keys, client := []string{"pageCacheAgent", "0=" + address, "pageCacheAgentTLS", "enable", "pageCacheAgentCA", ca.CertPEM}, ca.Issue(t, "scaler")
	awaitSplit(f.Probe(keys...), pagecache.Unknown, 0, "gave no report")
	awaitSplit(f.Probe(append(keys, "pageCacheAgentCert", client.CertPEM, "pageCacheAgentKey", client.KeyPEM)...), pagecache.FromAgent, 10, "")
}
