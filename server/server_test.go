package server_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	explainv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/server"
)

type running struct {
	*server.Server
	pb.ExternalScalerClient
	broker *memq.Broker
	conn   *grpc.ClientConn
	stop   func()
}

func loopbackConfig() server.Config {
	config := server.DefaultConfig()
	config.Listen, config.AdminListen = "127.0.0.1:0", "127.0.0.1:0"
	return config
}

func serve(t testing.TB, config server.Config) running {
	return serveAndLog(t, config, slog.NewTextHandler(t.Output(), nil))
}

func serveAndLog(t testing.TB, config server.Config, log slog.Handler) running {
	s, err := server.New(config, slog.New(log), memq.Scaler())
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, s.Serve(ctx)) })
	conn, err := grpc.NewClient(s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	r := running{s, pb.NewExternalScalerClient(conn), memq.New(t), conn, func() { cancel(); serving.Wait() }}
	t.Cleanup(func() {
		assert.NoError(t, conn.Close())
		r.stop()
	})
	return r
}

func (r running) ref(queue string, more ...string) *pb.ScaledObjectRef {
	return &pb.ScaledObjectRef{Namespace: "shop", Name: "worker", ScalerMetadata: r.broker.Keys(queue, more...)}
}

func (r running) get(t *testing.T, path, host string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.AdminAddr()+path, nil)
	require.NoError(t, err)
	request.Host, request.Close = host, true
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(body)
}

func TestAnEvaluation(t *testing.T) {
	r := serve(t, loopbackConfig())
	r.broker.SetSample("q", scalers.Sample{Waiting: 0.25, Figures: map[string]float64{"bytes": 70}})
	ref := r.ref("q", "target", "0.5", "figure", "bytes")

	specs, err := r.GetMetricSpec(t.Context(), ref)
	require.NoError(t, err)
	require.Len(t, specs.GetMetricSpecs(), 2)
	assert.InDelta(t, 0.5, specs.GetMetricSpecs()[0].GetTargetSizeFloat(), 0)
	assert.EqualValues(t, 1, specs.GetMetricSpecs()[0].GetTargetSize())

	for name, want := range map[string][2]float64{"memq": {0.25, 1}, "bytes": {70, 70}} {
		metrics, err := r.GetMetrics(t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: ref, MetricName: name})
		require.NoError(t, err)
		require.Len(t, metrics.GetMetricValues(), 1)
		got := metrics.GetMetricValues()[0]
		assert.Equal(t, name, got.GetMetricName())
		assert.Equal(t, want, [2]float64{got.GetMetricValueFloat(), float64(got.GetMetricValue())})
	}
	active, err := r.IsActive(t.Context(), ref)
	require.NoError(t, err)
	assert.True(t, active.GetResult())

	_, err = r.GetMetrics(t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: r.ref("q"), MetricName: "refused"})
	assert.Equal(t, codes.NotFound, status.Code(err), "an HPA that still has the stand-in must not scale on its target")
}

func TestErrorCodes(t *testing.T) {
	r := serve(t, loopbackConfig())
	r.broker.Set("q", 1)
	for want, refs := range map[codes.Code][]*pb.ScaledObjectRef{
		codes.InvalidArgument:   {nil, r.ref("q", "target", "0")},
		codes.Unavailable:       {r.ref("missing"), r.ref(memq.Panics), r.ref("q", "address", "nowhere")},
		codes.PermissionDenied:  {r.ref("q", "connectionRef", "main")},
		codes.ResourceExhausted: {r.ref(string(make([]byte, 200_000))), r.ref(string(make([]byte, 2<<20)))},
		codes.NotFound:          {r.ref("q", "figure", "bytes")},
		codes.OK:                {r.ref("q")},
	} {
		for _, ref := range refs {
			_, err := r.GetMetrics(t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: ref})
			assert.Equal(t, want, status.Code(err), "%v", err)
		}
	}
}

func TestARefusedTriggerKeepsItsMetricAndFailsItsValue(t *testing.T) {
	r := serve(t, loopbackConfig())
	for _, c := range []struct {
		ref            *pb.ScaledObjectRef
		metric, reason string
		target         int64
	}{
		{r.ref("q", "target", "7", "activaton", "1"), "memq", `"activaton"`, 7},
		{r.ref("q", "target", "7", "address", "", "connectionRef", "main"), "memq", "--config", 7},
		{r.ref("q", "target", "7", "scalerAddress", string(make([]byte, 200_000))), "memq", "--max-metadata-bytes", 7},
		{r.ref("q", "target", "seven"), "refused", "target:", 1},
		{r.ref("q", "scalerType", "memk"), "refused", "scalerType:", 1},
		{nil, "refused", "scalerType:", 1},
	} {
		specs, err := r.GetMetricSpec(t.Context(), c.ref)
		require.NoError(t, err)
		require.Len(t, specs.GetMetricSpecs(), 1)
		assert.Equal(t, c.metric, specs.GetMetricSpecs()[0].GetMetricName())
		assert.Equal(t, c.target, specs.GetMetricSpecs()[0].GetTargetSize())
		_, err = r.GetMetrics(t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: c.ref, MetricName: c.metric})
		assert.ErrorContains(t, err, c.reason)
	}
}

func TestShutdownEndsStreamsWithOKAndLeavesNothing(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	r := serve(t, loopbackConfig())
	r.broker.Set("q", 0)
	ref := r.ref("q", "style", "push")

	specs, err := r.StreamMetricSpec(t.Context(), ref)
	require.NoError(t, err)
	streamed, err := specs.Recv()
	require.NoError(t, err)
	asked, err := r.GetMetricSpec(t.Context(), ref)
	require.NoError(t, err)
	assert.Equal(t, asked.String(), streamed.String())

	activity, err := r.StreamIsActive(t.Context(), ref)
	require.NoError(t, err)
	_, err = r.IsActive(t.Context(), ref)
	require.NoError(t, err)
	r.broker.Set("q", 1)
	first, err := activity.Recv()
	require.NoError(t, err)
	assert.True(t, first.GetResult(), "only true is pushed")

	r.stop()
	_, err = activity.Recv()
	assert.Equal(t, io.EOF, err)
	_, err = specs.Recv()
	assert.Equal(t, io.EOF, err)
	assert.Zero(t, r.broker.Counts().Open)
}

func TestShutdownDelayTurnsUnreadyAndKeepsAnswering(t *testing.T) {
	config := loopbackConfig()
	config.ShutdownDelay = 3 * time.Second
	r := serve(t, config)
	code, _ := r.get(t, "/readyz", "")
	require.Equal(t, http.StatusOK, code)
	go r.stop()
	for code == http.StatusOK {
		code, _ = r.get(t, "/readyz", "")
	}
	assert.Equal(t, http.StatusServiceUnavailable, code)
	_, err := r.GetMetricSpec(t.Context(), r.ref("q"))
	assert.NoError(t, err)
}

func TestHealthAndReflection(t *testing.T) {
	r := serve(t, loopbackConfig())
	health, err := grpc_health_v1.NewHealthClient(r.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())

	stream, err := grpc_reflection_v1.NewServerReflectionClient(r.conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "externalscaler.ExternalScaler"},
	}))
	reply, err := stream.Recv()
	require.NoError(t, err)
	assert.NotEmpty(t, reply.GetFileDescriptorResponse().GetFileDescriptorProto())
}

func TestAdminPortShowsNoSecretAndOnlyThePageNamesQueues(t *testing.T) {
	r := serve(t, loopbackConfig())
	r.broker.Set("payroll", 12)
	_, err := r.IsActive(t.Context(), r.ref("payroll"))
	require.NoError(t, err)
	_, err = r.IsActive(t.Context(), r.ref("payroll", "password", "wrong horse"))
	require.ErrorContains(t, err, "login refused")
	assert.NotContains(t, err.Error(), "wrong horse")

	_, metrics := r.get(t, "/metrics", "")
	assert.Contains(t, metrics, `backlog_scaler_trigger_backlog{object="worker",object_namespace="shop",scaler_type="memq",trigger="0"} 12`)
	assert.Contains(t, metrics, `grpc_server_handled_total{grpc_code="Unavailable",grpc_method="IsActive"`)
	assert.NotContains(t, metrics, "payroll")
	_, page := r.get(t, "/", "localhost:8080")
	assert.Contains(t, page, "payroll")
	for _, secret := range []string{memq.Password, "wrong horse"} {
		assert.NotContains(t, metrics+page, secret)
	}
}

func TestWhoSeesTheStatusPage(t *testing.T) {
	for mode, want := range map[string]int{"local": http.StatusForbidden, "all": http.StatusOK, "off": http.StatusNotFound} {
		config := loopbackConfig()
		config.StatusPage = mode
		r := serve(t, config)
		code, _ := r.get(t, "/", "backlog-scaler.keda:9091")
		assert.Equal(t, want, code, mode)
		code, _ = r.get(t, "/healthz", "backlog-scaler.keda:9091")
		assert.Equal(t, http.StatusOK, code)
	}
}

func TestExplainFindsATriggerWhoseEnvironmentOnlyKEDAKnows(t *testing.T) {
	r := serve(t, loopbackConfig())
	r.broker.Set("q", 25)
	explain := func(namespace string) (*explainv1.ExplainResponse, error) {
		return explainv1.NewExplainServiceClient(r.conn).Explain(t.Context(), &explainv1.ExplainRequest{
			Namespace: namespace, Name: "worker", Metadata: r.broker.Keys("q", "password", "", "passwordFromEnv", "BROKER_PASSWORD"),
		})
	}
	_, err := explain("shop")
	assert.Equal(t, codes.NotFound, status.Code(err))

	_, err = r.IsActive(t.Context(), r.ref("q", "password", "", "passwordFromEnv", memq.Password))
	require.NoError(t, err)
	reply, err := explain("shop")
	require.NoError(t, err)
	assert.EqualValues(t, 3, reply.GetExplanation().GetReplicas())
	_, err = explain("another")
	assert.Equal(t, codes.NotFound, status.Code(err))
}

func BenchmarkEvaluation(b *testing.B) {
	r := serve(b, loopbackConfig())
	r.broker.Set("q", 5)
	ref := r.ref("q")
	b.ReportAllocs()
	for b.Loop() {
		_, err := r.GetMetricSpec(b.Context(), ref)
		require.NoError(b, err)
		_, err = r.GetMetrics(b.Context(), &pb.GetMetricsRequest{ScaledObjectRef: ref})
		require.NoError(b, err)
		_, err = r.IsActive(b.Context(), ref)
		require.NoError(b, err)
	}
}

func TestTheDebugLogNamesCallsButNoMetadata(t *testing.T) {
	var log bytes.Buffer
	r := serveAndLog(t, loopbackConfig(), slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	_, err := r.IsActive(t.Context(), r.ref("q", "password", "wrong horse"))
	require.Error(t, err)
	r.stop()
	assert.Contains(t, log.String(), "grpc.method=IsActive")
	assert.Contains(t, log.String(), "login refused")
	assert.NotContains(t, log.String(), "wrong horse")
}

func TestManySpecStreamsEachGetTheirSpecsAndFewStayOpen(t *testing.T) {
	r := serve(t, loopbackConfig())
	endings := make(chan error, 100)
	for range cap(endings) {
		stream, err := r.StreamMetricSpec(t.Context(), r.ref("q", "target", "7"))
		require.NoError(t, err)
		specs, err := stream.Recv()
		require.NoError(t, err)
		require.EqualValues(t, 7, specs.GetMetricSpecs()[0].GetTargetSize())
		go func() {
			_, err := stream.Recv()
			endings <- err
		}()
	}
	for range 100 - 32 {
		assert.Equal(t, codes.Unimplemented, status.Code(<-endings))
	}
	r.stop()
	for range 32 {
		assert.Equal(t, io.EOF, <-endings)
	}
}
