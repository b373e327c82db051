package server

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

// mostSpecStreams is how many StreamMetricSpec calls stay open. Each costs some
// 15 KiB, which for every trigger would be a third of the server's memory.
const mostSpecStreams = 32

// externalService is KEDA's contract.
type externalService struct {
	pb.UnimplementedExternalScalerServer
	registry    *triggers.Registry
	stopping    <-chan struct{} // closed at shutdown
	specStreams atomic.Int32
}

// GetMetricSpec answers for a refused trigger too. After an error here, KEDA would take
// the trigger out of the HPA, and a cpu trigger beside it would scale the workload in.
// GetMetrics carries the error, which holds the replicas and makes an event.
func (s *externalService) GetMetricSpec(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.GetMetricSpecResponse, error) {
	specs, _ := s.registry.Specs(ctx, refOf(ref))
	return specResponse(specs), nil
}

func (s *externalService) GetMetrics(ctx context.Context, request *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	metrics, err := s.registry.Measure(ctx, refOf(request.GetScaledObjectRef()))
	if err != nil {
		return nil, grpcError(err)
	}
	// KEDA adds up all the values in a reply, so it gets only the one that it named.
	i := slices.IndexFunc(metrics, func(m triggers.Metric) bool { return m.Name == request.GetMetricName() })
	if i < 0 && (len(metrics) != 1 || request.GetMetricName() == triggers.RefusedMetric) {
		return nil, status.Errorf(codes.NotFound, "the trigger has no metric named %.64q", request.GetMetricName())
	}
	m := metrics[max(i, 0)]
	return &pb.GetMetricsResponse{MetricValues: []*pb.MetricValue{{
		MetricName:       m.Name,
		MetricValueFloat: m.Value,
		MetricValue:      int64(math.Ceil(m.Value)),
	}}}, nil
}

func (s *externalService) IsActive(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.IsActiveResponse, error) {
	active, err := s.registry.Active(ctx, refOf(ref))
	if err != nil {
		return nil, grpcError(err)
	}
	return &pb.IsActiveResponse{Result: active}, nil
}

func (s *externalService) StreamIsActive(ref *pb.ScaledObjectRef, stream pb.ExternalScaler_StreamIsActiveServer) error {
	return grpcError(s.registry.StreamActivity(stream.Context(), s.stopping, refOf(ref), func() error {
		return stream.Send(&pb.IsActiveResponse{Result: true})
	}))
}

// StreamMetricSpec has only one thing to say, as KEDA opens a new stream when a
// trigger's keys change. It fails for a refused trigger, so that KEDA keeps trying and
// puts the true metrics in the HPA once there are some.
func (s *externalService) StreamMetricSpec(ref *pb.ScaledObjectRef, stream pb.ExternalScaler_StreamMetricSpecServer) error {
	specs, err := s.registry.Specs(stream.Context(), refOf(ref))
	if err != nil {
		return grpcError(err)
	}
	if err := stream.Send(specResponse(specs)); err != nil {
		return err
	}
	defer s.specStreams.Add(-1)
	if s.specStreams.Add(1) > mostSpecStreams {
		// KEDA keeps the message, and reopens the stream after any other ending.
		return status.Error(codes.Unimplemented, "these specs will not change, and no updates follow")
	}
	select {
	case <-stream.Context().Done():
	case <-s.stopping:
	}
	return nil
}

func refOf(ref *pb.ScaledObjectRef) triggers.Ref {
	return triggers.Ref{Namespace: ref.GetNamespace(), Name: ref.GetName(), Metadata: ref.GetScalerMetadata()}
}

func specResponse(specs []policy.Spec) *pb.GetMetricSpecResponse {
	response := &pb.GetMetricSpecResponse{}
	for _, spec := range specs {
		response.MetricSpecs = append(response.MetricSpecs, &pb.MetricSpec{
			MetricName:      spec.Name,
			TargetSizeFloat: spec.Target,
			TargetSize:      int64(math.Ceil(spec.Target)),
		})
	}
	return response
}

var faultCodes = map[triggers.Fault]codes.Code{
	triggers.Unreadable: codes.Unavailable,
	triggers.Invalid:    codes.InvalidArgument,
	triggers.Denied:     codes.PermissionDenied,
	triggers.OverLimit:  codes.ResourceExhausted,
	triggers.Unknown:    codes.NotFound,
}

func grpcError(err error) error {
	if known, ok := errors.AsType[*triggers.Error](err); ok {
		return status.Error(faultCodes[known.Fault], known.Error())
	}
	return err
}
