package pubsub

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth"
)

const (
	mostPages = 100
	// A page is in memory before the reply budget can count it, so pages are small.
	pagePoints   = 10_000
	maxPageBytes = 4 << 20
	// quotaWait is the pause after a quota error that names none. Quotas are by the minute.
	quotaWait = 30 * time.Second
)

type client struct {
	link  *grpc.ClientConn
	login *gcpauth.Login
}

func (c *client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	q := source.(query)
	token, err := c.login.Token(ctx)
	if err != nil {
		return scalers.Sample{}, err
	}
	if q.project == "" {
		if q.project, err = c.login.Project(ctx); err != nil {
			return scalers.Sample{}, fmt.Errorf("finding the credentials' project: %w", err)
		}
	}
	if q.project == "" {
		return scalers.Sample{}, fmt.Errorf("the credentials name no project; give %[1]sName as projects/PROJECT/%[1]ss/NAME", q.kind)
	}
	now := time.Now()
	request := q.request(now)
	ctx = metadata.AppendToOutgoingContext(ctx,
		"authorization", "Bearer "+token, "x-goog-request-params", "name="+url.QueryEscape(request.GetName()))
	var memory scalers.Reply
	defer memory.Release()
	series, err := c.list(ctx, request, &memory)
	if err != nil {
		return scalers.Sample{}, err
	}
	return q.sample(series, now)
}

// request asks for raw points, whose times tell their true age.
func (q query) request(now time.Time) *monitoringpb.ListTimeSeriesRequest {
	// A project's metrics scope may hold other projects, with the same names in them.
	inProject := fmt.Sprintf("resource.labels.project_id = %q", q.project)
	if strings.Trim(q.project, "0123456789") == "" {
		inProject = fmt.Sprintf("project = %q", q.project) // the label never holds the number
	}
	return &monitoringpb.ListTimeSeriesRequest{
		Name: "projects/" + q.project,
		Filter: fmt.Sprintf(`metric.type = "pubsub.googleapis.com/%[1]s/%[2]s" AND resource.labels.%[1]s_id = %[3]q AND %[4]s`,
			q.kind, q.metric, q.name, inProject),
		Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(now.Add(-q.horizon - q.span())), EndTime: timestamppb.New(now)},
		View:     monitoringpb.ListTimeSeriesRequest_FULL,
		PageSize: pagePoints,
	}
}

// list returns every page. One series may go on from page to page.
func (c *client) list(ctx context.Context, request *monitoringpb.ListTimeSeriesRequest, memory *scalers.Reply) ([]*monitoringpb.TimeSeries, error) {
	var series []*monitoringpb.TimeSeries
	for range mostPages {
		var undecoded emptypb.Empty // which keeps every field as bytes
		if err := c.link.Invoke(ctx, monitoringpb.MetricService_ListTimeSeries_FullMethodName, request, &undecoded); err != nil {
			return nil, explain(err)
		}
		page, err := decodePage(undecoded.ProtoReflect().GetUnknown(), memory)
		if err != nil {
			return nil, err
		}
		series = append(series, page.GetTimeSeries()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return series, nil
		}
	}
	return nil, fmt.Errorf("the reply is over the limit of %d pages", mostPages)
}

// explain returns a plain error, so that Google's status is never taken for ours.
func explain(err error) error {
	failure := status.Convert(err)
	err = fmt.Errorf("%s from Cloud Monitoring: %.400q", failure.Code(), failure.Message())
	switch {
	case failure.Code() == codes.Unauthenticated:
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	case failure.Code() == codes.ResourceExhausted && !strings.HasPrefix(failure.Message(), "grpc:"): // not our own size limit
		throttled := &scalers.ThrottledError{RetryAfter: quotaWait, Err: err}
		for _, detail := range failure.Details() {
			if info, ok := detail.(*errdetails.RetryInfo); ok {
				throttled.RetryAfter = info.GetRetryDelay().AsDuration()
			}
		}
		return throttled
	}
	return err
}

func (c *client) Close() error { return c.link.Close() }
