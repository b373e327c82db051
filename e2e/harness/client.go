package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
)

// Client calls an external scaler as KEDA does. The raw calls are there too.
type Client struct {
	pb.ExternalScalerClient
	Conn *grpc.ClientConn
}

// Answer is the result of one evaluation.
type Answer struct {
	Value, Target float64
	Active        bool
}

// Replicas is what the HPA would ask for, before its bounds and tolerance.
func (a Answer) Replicas() int { return int(math.Ceil(a.Value / a.Target)) }

// Activity is one message of an activity stream, with the time of its arrival.
type Activity struct {
	Active bool
	At     time.Time
}

// Ref names a trigger of the object called name in the namespace "default".
func Ref(name string, metadata map[string]string) *pb.ScaledObjectRef {
	return &pb.ScaledObjectRef{Namespace: "default", Name: name, ScalerMetadata: metadata}
}

// Dial connects to a server, in plain text unless an option gives credentials.
func Dial(t testing.TB, addr string, options ...grpc.DialOption) *Client {
	t.Helper()
	return DialReplicas(t, []string{addr}, options...)
}

// DialReplicas spreads calls over several servers, as KEDA does behind a headless Service.
func DialReplicas(t testing.TB, addrs []string, options ...grpc.DialOption) *Client {
	t.Helper()
	var state resolver.State
	for _, addr := range addrs {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: addr})
	}
	replicas := manual.NewBuilderWithScheme("replicas")
	replicas.InitialState(state)
	conn, err := grpc.NewClient("replicas:///localhost", append([]grpc.DialOption{
		grpc.WithResolvers(replicas),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{pb.NewExternalScalerClient(conn), conn}
}

// Evaluate makes the three calls of one KEDA evaluation.
func (c *Client) Evaluate(ctx context.Context, ref *pb.ScaledObjectRef) (Answer, error) {
	specs, err := c.GetMetricSpec(ctx, ref)
	if err != nil {
		return Answer{}, err
	}
	if len(specs.MetricSpecs) != 1 {
		return Answer{}, fmt.Errorf("got %d metric specs, want 1", len(specs.MetricSpecs))
	}
	spec := specs.MetricSpecs[0]
	metrics, err := c.GetMetrics(ctx, &pb.GetMetricsRequest{ScaledObjectRef: ref, MetricName: spec.MetricName})
	if err != nil {
		return Answer{}, err
	}
	if len(metrics.MetricValues) != 1 {
		return Answer{}, fmt.Errorf("got %d metric values, want 1", len(metrics.MetricValues))
	}
	activity, err := c.IsActive(ctx, ref)
	if err != nil {
		return Answer{}, err
	}
	return Answer{Value: metrics.MetricValues[0].MetricValueFloat, Target: spec.TargetSizeFloat, Active: activity.Result}, nil
}

// AwaitValue evaluates a trigger until its value is want, and returns that answer.
func (c *Client) AwaitValue(t testing.TB, ref *pb.ScaledObjectRef, want float64) Answer {
	t.Helper()
	var answer Answer
	Eventually(t, fmt.Sprintf("%s to have the value %g", ref.Name, want), func() (err error) {
		if answer, err = c.Evaluate(t.Context(), ref); err == nil && answer.Value != want {
			err = fmt.Errorf("got %+v", answer)
		}
		return err
	})
	return answer
}

// AwaitError evaluates a trigger until that fails, and returns the error.
func (c *Client) AwaitError(t testing.TB, ref *pb.ScaledObjectRef) error {
	t.Helper()
	var failure error
	Eventually(t, ref.Name+" to fail", func() error {
		var answer Answer
		if answer, failure = c.Evaluate(t.Context(), ref); failure == nil {
			return fmt.Errorf("got %+v", answer)
		}
		return nil
	})
	return failure
}

// Stream holds open the two streams of an external-push trigger until ctx ends,
// and then closes the channel.
func (c *Client) Stream(ctx context.Context, ref *pb.ScaledObjectRef) <-chan Activity {
	activity := make(chan Activity, 16)
	go follow(ctx, ref, c.StreamMetricSpec, func(*pb.GetMetricSpecResponse) {})
	go func() {
		defer close(activity)
		follow(ctx, ref, c.StreamIsActive, func(response *pb.IsActiveResponse) {
			select {
			case activity <- Activity{Active: response.Result, At: time.Now()}:
			case <-ctx.Done():
			}
		})
	}()
	return activity
}

// AwaitWake reads a stream until it says that the trigger is active, and returns when
// that message came.
func AwaitWake(t testing.TB, stream <-chan Activity) time.Time {
	t.Helper()
	select {
	case activity, open := <-stream:
		require.True(t, open, "the stream was closed")
		require.True(t, activity.Active, "the server pushes only true")
		return activity.At
	case <-time.After(Patience):
		t.Fatalf("waited %s for the stream to wake the trigger", Patience)
		return time.Time{}
	}
}

// IdleStream is Stream, and returns once the trigger is inactive.
func (c *Client) IdleStream(ctx context.Context, t testing.TB, ref *pb.ScaledObjectRef) <-chan Activity {
	t.Helper()
	stream := c.Stream(ctx, ref)
	Eventually(t, ref.Name+" to be inactive", func() error {
		answer, err := c.Evaluate(ctx, ref)
		if err == nil && answer.Active {
			err = fmt.Errorf("got %+v", answer)
		}
		return err
	})
	return stream
}

// follow reopens a stream on KEDA's schedule: after 2 s, doubling to a minute
// until a stream ends cleanly. KEDA gives up on a spec stream that ends Unimplemented.
func follow[T any](ctx context.Context, ref *pb.ScaledObjectRef,
	open func(context.Context, *pb.ScaledObjectRef, ...grpc.CallOption) (grpc.ServerStreamingClient[T], error),
	receive func(*T),
) {
	const firstDelay = 2 * time.Second
	for delay := firstDelay; ; delay = min(2*delay, time.Minute) {
		stream, err := open(ctx, ref)
		for err == nil {
			var message *T
			if message, err = stream.Recv(); err == nil {
				receive(message)
			}
		}
		if status.Code(err) == codes.Unimplemented {
			return
		}
		if errors.Is(err, io.EOF) {
			delay = firstDelay
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}
