package pubsub

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2/jws" //nolint:staticcheck // frozen, but an independent check of our tokens
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
)

func TestMain(m *testing.M) { offline.Main(m) }

type keys = map[string]string

const (
	serverToken = "server-token"
	backlog     = "subscription/" + undelivered
	// The fake never answers about a name with this prefix, and has endless empty series for floodName.
	silentPrefix = "silent-"
	floodName    = "flood"
)

var (
	clause         = regexp.MustCompile(`^([a-z_.]+) = "([^"\\]*)"$`)
	projectNumbers = keys{"123456": "shop"}
)

// A stream is one stored time series. Its project is shop if empty.
type stream struct {
	project, name, metric, region string
	delta                         bool
	// points maps each point's age to an int, a float64, a distribution or nil.
	points map[time.Duration]any
}

// A monitoring is a fake of Cloud Monitoring, whose one metrics scope holds all projects.
type monitoring struct {
	monitoringpb.UnimplementedMetricServiceServer
	login  keys
	public *rsa.PublicKey

	mu         sync.Mutex
	streams    []stream
	pageSize   int
	faults     []error
	incomplete bool // on the first page only
	// unknown is added to the first page, as fields that the SDK does not know.
	unknown  []byte
	requests int
}

func newMonitoring(t *testing.T, streams ...stream) *monitoring {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ca := testcert.NewCA(t)
	key, public := gcpauthtest.Key(t, "shop")
	m := &monitoring{
		login:  keys{"monitoringEndpoint": listener.Addr().String(), "ca": ca.CertPEM, "credentialsFromEnv": key},
		public: public, streams: streams, pageSize: 100_000,
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "monitoring").Pair}})))
	monitoringpb.RegisterMetricServiceServer(server, m)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return m
}

func (m *monitoring) with(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *monitoring) keys(more keys) keys {
	all := keys{"subscriptionName": "jobs"}
	maps.Copy(all, m.login)
	maps.Copy(all, more)
	return all
}

func (m *monitoring) ListTimeSeries(ctx context.Context, r *monitoringpb.ListTimeSeriesRequest) (*monitoringpb.ListTimeSeriesResponse, error) {
	switch {
	case strings.Contains(r.GetFilter(), `"`+silentPrefix):
		<-ctx.Done()
		return nil, ctx.Err()
	case strings.Contains(r.GetFilter(), `"`+floodName+`"`):
		flood := &monitoringpb.ListTimeSeriesResponse{NextPageToken: "more"}
		flood.ProtoReflect().SetUnknown(bytes.Repeat([]byte{1<<3 | byte(protowire.BytesType), 0}, maxPageBytes/4))
		return flood, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	if len(m.faults) > 0 {
		fault := m.faults[0]
		m.faults = m.faults[1:]
		return nil, fault
	}
	token := strings.TrimPrefix(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""), "Bearer ")
	if token != serverToken && jws.Verify(token, m.public) != nil {
		return nil, status.Error(codes.Unauthenticated, "Request had invalid authentication credentials.")
	}
	filter := keys{}
	for part := range strings.SplitSeq(r.GetFilter(), " AND ") {
		match := clause.FindStringSubmatch(part)
		if match == nil {
			return nil, status.Error(codes.InvalidArgument, "Could not parse filter")
		}
		filter[match[1]] = match[2]
	}
	if !strings.HasPrefix(r.GetName(), "projects/") || filter["metric.type"] == "" || r.GetOrderBy() != "" || r.GetInterval().GetEndTime() == nil {
		return nil, status.Error(codes.InvalidArgument, "A required field is missing")
	}
	return m.page(filter, r), nil
}

// page counts points, not series, so a series can be split between pages.
func (m *monitoring) page(filter keys, r *monitoringpb.ListTimeSeriesRequest) *monitoringpb.ListTimeSeriesResponse {
	reply := &monitoringpb.ListTimeSeriesResponse{}
	first, _ := strconv.Atoi(r.GetPageToken())
	if m.incomplete && first == 0 {
		reply.ExecutionErrors = []*rpcstatus.Status{{Code: int32(codes.Unavailable), Message: "a region did not answer"}}
	}
	if first == 0 {
		reply.ProtoReflect().SetUnknown(m.unknown)
	}
	now, seen := r.GetInterval().GetEndTime().AsTime(), 0
	for _, s := range m.streams {
		if !s.matches(filter) {
			continue
		}
		series := s.header()
		for _, age := range slices.Sorted(maps.Keys(s.points)) {
			if now.Add(-age).After(r.GetInterval().GetStartTime().AsTime()) {
				if seen++; seen > first && seen <= first+m.pageSize {
					series.Points = append(series.Points, point(now.Add(-age), s.points[age]))
				}
			}
		}
		if len(series.Points) > 0 || len(s.points) == 0 {
			reply.TimeSeries = append(reply.TimeSeries, series)
		}
	}
	if seen > first+m.pageSize {
		reply.NextPageToken = strconv.Itoa(first + m.pageSize)
	}
	return reply
}

func (s stream) matches(filter keys) bool {
	kind, _, _ := strings.Cut(s.metric, "/")
	project := cmp.Or(s.project, "shop")
	fields := keys{
		"metric.type": "pubsub.googleapis.com/" + s.metric, "resource.labels." + kind + "_id": cmp.Or(s.name, "jobs"),
		"resource.labels.project_id": project, "project": project,
	}
	for name, want := range filter {
		if name == "project" {
			want = cmp.Or(projectNumbers[want], want)
		}
		if fields[name] != want {
			return false
		}
	}
	return true
}

func (s stream) header() *monitoringpb.TimeSeries {
	series := &monitoringpb.TimeSeries{Metric: &metric.Metric{Type: s.metric}, MetricKind: metric.MetricDescriptor_GAUGE}
	if s.region != "" {
		series.Metric.Labels = keys{"region": s.region}
	}
	if s.delta {
		series.MetricKind = metric.MetricDescriptor_DELTA
	}
	return series
}

func point(at time.Time, value any) *monitoringpb.Point {
	p := &monitoringpb.Point{Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(at)}, Value: &monitoringpb.TypedValue{}}
	switch value := value.(type) {
	case int:
		p.Value.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: int64(value)}
	case float64:
		p.Value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: value}
	case *distribution.Distribution:
		p.Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: value}
	}
	return p
}
