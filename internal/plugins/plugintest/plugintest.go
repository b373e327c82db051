// Package plugintest is a plugin for tests, which can be made to break each rule.
package plugintest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
)

// Password is the one that the plugin's broker takes.
const Password = "open-sesame"

// Behaviour replaces parts of the plugin. The zero value keeps every rule.
type Behaviour struct {
	Describe func(*pb.DescribeResponse)
	// Results changes the results of a Read, or fails the call.
	Results func(context.Context, []*pb.Result) ([]*pb.Result, error)
	Watch   func(grpc.ServerStreamingServer[pb.WatchResponse]) error
}

// A Plugin serves queues that a test sets.
type Plugin struct {
	pb.UnimplementedPluginServiceServer
	Address        string
	Reads, Watches atomic.Int32
	LastRead       atomic.Pointer[pb.ReadRequest]

	behaviour atomic.Pointer[Behaviour]
	server    *grpc.Server
	samples   sync.Map // queue → *pb.Sample
	listeners sync.Map // chan string → true
}

// Start serves until the test ends.
func Start(t testing.TB, options ...grpc.ServerOption) *Plugin {
	p := &Plugin{Address: "127.0.0.1:0"}
	p.Behave(Behaviour{})
	p.Resume(t, options...)
	return p
}

// Resume serves again after Crash.
func (p *Plugin) Resume(t testing.TB, options ...grpc.ServerOption) {
	listener, err := net.Listen("tcp", p.Address)
	require.NoError(t, err)
	server := grpc.NewServer(options...)
	p.Address, p.server = listener.Addr().String(), server
	pb.RegisterPluginServiceServer(server, p)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

// Crash closes the port and every connection.
func (p *Plugin) Crash() { p.server.Stop() }

// Behave takes effect from the next call.
func (p *Plugin) Behave(b Behaviour) { p.behaviour.Store(&b) }

// Set makes a queue or changes its backlog, and announces that.
func (p *Plugin) Set(queue string, waiting float64) {
	p.samples.Store(queue, &pb.Sample{Waiting: &waiting, Arrived: &waiting})
	for listener := range p.listeners.Range {
		listener.(chan string) <- queue
	}
}

// Describe implements the service.
func (p *Plugin) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	reply := &pb.DescribeResponse{Rates: true, Keys: []*pb.Key{
		{Name: "password", Role: pb.Role_ROLE_CONNECTION, Type: pb.Type_TYPE_SECRET, Required: true, Help: "The login."},
		{Name: "queue", Required: true, Help: "The queue."},
		{Name: "window", Type: pb.Type_TYPE_DURATION, DefaultValue: "1m30s", Max: "1h", Help: "Unused."},
	}}
	if change := p.behaviour.Load().Describe; change != nil {
		change(reply)
	}
	return reply, nil
}

// Read implements the service.
func (p *Plugin) Read(request *pb.ReadRequest, stream grpc.ServerStreamingServer[pb.ReadResponse]) (err error) {
	p.Reads.Add(1)
	p.LastRead.Store(request)
	var results []*pb.Result
	for i, source := range request.GetSources() {
		result := &pb.Result{Index: uint32(i)}
		if password := request.GetConnection()["password"]; password != Password {
			result.Outcome = &pb.Result_Failure{Failure: &pb.Failure{Message: password + " is wrong", LoginRefused: true}}
		} else if sample, ok := p.samples.Load(source.GetKeys()["queue"]); ok {
			result.Outcome = &pb.Result_Sample{Sample: sample.(*pb.Sample)}
		} else {
			result.Outcome = &pb.Result_Failure{Failure: &pb.Failure{Message: "no such queue"}}
		}
		results = append(results, result)
	}
	if change := p.behaviour.Load().Results; change != nil {
		if results, err = change(stream.Context(), results); err != nil {
			return err
		}
	}
	return stream.Send(&pb.ReadResponse{Results: results})
}

// Watch implements the service.
func (p *Plugin) Watch(_ *pb.WatchRequest, stream grpc.ServerStreamingServer[pb.WatchResponse]) error {
	if watch := p.behaviour.Load().Watch; watch != nil {
		return watch(stream)
	}
	queues := make(chan string, 1000)
	p.listeners.Store(queues, true)
	defer p.listeners.Delete(queues)
	p.Watches.Add(1)
	for next := (&pb.WatchResponse{}); stream.Send(next) == nil; {
		select {
		case queue := <-queues:
			next = &pb.WatchResponse{Keys: map[string]string{"queue": queue}}
		case <-stream.Context().Done():
			return nil
		}
	}
	return nil
}

// NoWatch is the Watch of a plugin that has none.
func NoWatch(grpc.ServerStreamingServer[pb.WatchResponse]) error {
	return status.Error(codes.Unimplemented, "")
}

// Answering makes a Read give these results, whatever it asks.
func Answering(results ...*pb.Result) Behaviour {
	return Behaviour{Results: func(context.Context, []*pb.Result) ([]*pb.Result, error) { return results, nil }}
}

// Sampling makes every result this sample.
func Sampling(sample *pb.Sample) Behaviour {
	return Behaviour{Results: func(_ context.Context, results []*pb.Result) ([]*pb.Result, error) {
		for _, result := range results {
			result.Outcome = &pb.Result_Sample{Sample: sample}
		}
		return results, nil
	}}
}

// Hanging makes a Read wait for its deadline.
var Hanging = Behaviour{Results: func(ctx context.Context, _ []*pb.Result) ([]*pb.Result, error) {
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}}
