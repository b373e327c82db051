// Package server is KEDA's ExternalScaler service for a list of scalers, with its
// admin and sentinel ports. A program with its own scalers calls [Main], or [New] to embed it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/backlog-scaler/backlog-scaler/internal/observe"
	"github.com/backlog-scaler/backlog-scaler/internal/status"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	explainv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// stopTimeout is how long calls under way get at shutdown. Each ends within 3 s.
const stopTimeout = 5 * time.Second

// A Server has bound its ports and is ready to Serve.
type Server struct {
	config   Config
	log      *slog.Logger
	registry *triggers.Registry
	ready    atomic.Bool
	// Closing stopping has every open stream end with OK, which resets KEDA's back-off.
	stopping   chan struct{}
	stopAccess func()
	// observer is nil without --observe.
	observer      *observe.Observer
	stopObserving func()

	grpc          *grpc.Server
	health        *health.Server
	listener      net.Listener
	admin         *http.Server
	adminListener net.Listener
	sentinel      *http.Server
	// sentinelListener is nil if the sentinel is not served.
	sentinelListener net.Listener
}

// New checks the config and binds the ports. Serve must follow, to release them.
func New(config Config, log *slog.Logger, list ...scalers.Scaler) (_ *Server, err error) {
	s := &Server{config: config, log: log, health: health.NewServer(), stopping: make(chan struct{})}
	defer func() {
		if err != nil {
			s.release()
		}
	}()
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	if s.grpc, s.listener, err = config.GRPC(config.Listen, log, grpcOptions(config, log, metrics)...); err != nil {
		return nil, err
	}
	if s.adminListener, err = net.Listen("tcp", config.AdminListen); err != nil {
		return nil, fmt.Errorf("--admin-listen: %w", err)
	}
	if s.sentinelListener, err = config.bindSentinel(log); err != nil {
		return nil, err
	}
	var access granted
	if access, s.stopAccess, err = config.open(list, config.Security, log, metrics); err != nil {
		return nil, err
	}
	if s.registry, err = triggers.New(list, access.Access, config.Limits, log, metrics); err != nil {
		return nil, err
	}
	if config.Observe != nil {
		if s.observer, s.stopObserving, err = config.startObserving(list, access, log); err != nil {
			return nil, err
		}
	}
	statuses := status.Lister(s.registry.Statuses)
	if access.workloads != nil {
		statuses = status.WithFlags(statuses, access.workloads.ScaledObject)
	}
	metrics.MustRegister(status.NewCollector(statuses, config.MaxTriggerMetrics, list))

	externalscaler.RegisterExternalScalerServer(s.grpc, &externalService{registry: s.registry, stopping: s.stopping})
	explainv1.RegisterExplainServiceServer(s.grpc, &explainService{registry: s.registry})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	s.health.SetServingStatus(externalscaler.ExternalScaler_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	reflection.Register(s.grpc)
	s.admin, s.sentinel = s.newAdmin(metrics, statuses), newSentinel(access.workloads, log)
	return s, nil
}

// Addr returns the gRPC address.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// AdminAddr returns the admin port's address.
func (s *Server) AdminAddr() string { return s.adminListener.Addr().String() }

// Serve answers calls until ctx ends, then shuts down gracefully and returns nil.
func (s *Server) Serve(ctx context.Context) error {
	defer s.release()
	stopped := make(chan error, 3)
	s.ready.Store(true)
	go func() { stopped <- s.grpc.Serve(s.listener) }()
	go func() { stopped <- s.admin.Serve(s.adminListener) }()
	if s.sentinelListener != nil {
		go func() { stopped <- s.sentinel.Serve(s.sentinelListener) }()
	}
	s.log.Info("serving", "listen", s.Addr(), "admin", s.AdminAddr(), "sentinel", s.SentinelAddr())

	var failure error
	select {
	case failure = <-stopped:
	case <-ctx.Done():
	}
	s.log.Info("shutting down")
	s.ready.Store(false)
	s.health.Shutdown()
	if failure == nil {
		time.Sleep(s.config.ShutdownDelay)
	}
	close(s.stopping)
	force := time.AfterFunc(stopTimeout, s.grpc.Stop)
	defer force.Stop()
	s.grpc.GracefulStop()
	return errors.Join(failure, s.admin.Close(), s.sentinel.Close())
}

// release frees whatever New got as far as making.
func (s *Server) release() {
	for _, listener := range []net.Listener{s.listener, s.adminListener, s.sentinelListener} {
		if listener != nil {
			_ = listener.Close() // already closed if it was served on
		}
	}
	if s.grpc != nil {
		s.grpc.Stop()
	}
	if s.registry != nil {
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			s.registry.Close()
			if s.stopObserving != nil {
				s.stopObserving()
			}
		}()
		select {
		case <-closed:
		case <-time.After(stopTimeout):
			s.log.Warn("a scaler's client did not close in time")
		}
	}
	if s.stopAccess != nil {
		s.stopAccess()
	}
}
