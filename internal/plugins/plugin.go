package plugins

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// describeTimeout is within the time that KEDA's call can wait.
	describeTimeout = 2 * time.Second
	// A plugin describes itself again after describeEvery, or after describeRetry if it failed to.
	describeEvery, describeRetry = time.Minute, time.Second
)

// A plugin is one service, and its latest description.
type plugin struct {
	scalerType string
	endpoint   Endpoint
	api        pb.PluginServiceClient
	// serial tells plugins apart in Connections, which hold only plain data.
	serial uint64
	stop   func()

	tried     chan struct{} // closed once described is set
	described atomic.Pointer[description]
	up        atomic.Bool
	calls     atomic.Uint64
}

// A description is a scaler, or why there is none.
type description struct {
	reply  *pb.DescribeResponse
	scaler *scalers.Scaler
	err    error
}

var (
	serials atomic.Uint64
	// running has each *plugin by its serial.
	running sync.Map
)

func (s *Set) start(scalerType string, endpoint Endpoint) *plugin {
	p := &plugin{scalerType: scalerType, endpoint: endpoint, serial: serials.Add(1), tried: make(chan struct{}), stop: func() {}}
	conn, err := endpoint.dial()
	if err != nil {
		p.described.Store(&description{err: p.errorf("cannot be dialled: %w", err)})
		return p
	}
	p.api = pb.NewPluginServiceClient(conn)
	running.Store(p.serial, p)
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() { p.follow(ctx, conn, s.reserved, s.log) })
	p.stop = func() {
		cancel()
		running.Delete(p.serial)
		_ = conn.Close() // fails only if it is closed already
		following.Wait()
	}
	return p
}

// follow keeps the description current. A lost connection may mean a new version of the plugin.
func (p *plugin) follow(ctx context.Context, conn *grpc.ClientConn, reserved []scalers.Key, log *slog.Logger) {
	for first := true; first || ctx.Err() == nil; first = false {
		err := p.describe(ctx, reserved)
		if wasUp := p.up.Swap(err == nil); err != nil && (wasUp || first) && ctx.Err() == nil {
			log.Warn("a plugin is failing", "error", err)
		} else if err == nil && !wasUp {
			log.Info("a plugin has described its keys", "scalerType", p.scalerType, "address", p.endpoint.Address)
		}
		if first {
			close(p.tried)
		}
		kit.Sleep(ctx, describeRetry)
		if err == nil {
			waiting, cancel := context.WithTimeout(ctx, describeEvery)
			conn.WaitForStateChange(waiting, connectivity.Ready)
			cancel()
		}
	}
}

// describe keeps a good description through any failure, so that triggers keep their metrics and state.
func (p *plugin) describe(ctx context.Context, reserved []scalers.Key) error {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	p.calls.Add(1)
	last, next := p.described.Load(), &description{}
	if next.reply, next.err = p.api.Describe(ctx, &pb.DescribeRequest{}); next.err != nil {
		next.err = p.callError(next.err)
	} else if last != nil && last.err == nil && proto.Equal(last.reply, next.reply) {
		return nil
	} else if next.scaler, next.err = p.newScaler(next.reply, reserved); next.err != nil {
		next.err = p.errorf("describes itself wrongly: %w", next.err)
	}
	if next.err == nil || last == nil || last.err != nil {
		p.described.Store(next)
	}
	return next.err
}

func (p *plugin) errorf(format string, args ...any) error {
	return fmt.Errorf("the %s at %s %w", strings.TrimSpace(p.scalerType+" plugin"), p.endpoint.Address, fmt.Errorf(format, args...))
}

// callError says what became of a call, in words that lay it at the plugin's door.
func (p *plugin) callError(err error) error {
	switch failure := status.Convert(err); failure.Code() {
	case codes.Unavailable:
		return p.errorf("is not reachable: %.300s", failure.Message())
	case codes.DeadlineExceeded:
		return p.errorf("did not answer in time")
	case codes.Unimplemented:
		return p.errorf("does not implement this call of backlogscaler.plugin.v1.PluginService: %.300s", failure.Message())
	default:
		return p.errorf("failed with the status %s: %.300s", failure.Code(), failure.Message())
	}
}
