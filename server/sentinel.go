package server

import (
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// SentinelAddr returns the address that sentinel triggers call, or "off".
func (s *Server) SentinelAddr() string {
	if s.sentinelListener == nil {
		return "off"
	}
	return s.sentinelListener.Addr().String()
}

// bindSentinel returns nil if the sentinel is not to be served.
func (c Config) bindSentinel(log *slog.Logger) (net.Listener, error) {
	const flag = "--sentinel-listen"
	if c.SentinelListen == "off" {
		return nil, nil
	}
	if c.SentinelListen != "" {
		return c.TCP(flag, c.SentinelListen, log)
	}
	if _, port, _ := net.SplitHostPort(c.Listen); port == "0" {
		return c.TCP(flag, c.Listen, log)
	}
	address, err := sentinel.Address(c.Listen)
	var listener net.Listener
	if err == nil {
		listener, err = c.TCP(flag, address, log)
	}
	if err != nil {
		// Refusing to start over a port that nobody asked for would be an outage for every trigger.
		log.Error("sentinel triggers will fail until "+flag+" names a free address", "error", err)
	}
	return listener, nil
}

// newSentinel answers 0 to every sentinel if workloads is nil.
func newSentinel(workloads *kube.Workloads, log *slog.Logger) *http.Server {
	warn := sync.OnceFunc(func() {
		log.Warn("sentinels are in use without --watch-replicas, so after an outage restart KEDA's operator, or HPAs may lack our metric")
	})
	answer := func(string) sentinel.Answer {
		warn()
		return sentinel.Answer{}
	}
	if workloads != nil {
		answer = workloads.Sentinel
	}
	// A stale certificate would be logged for every object at every poll, and KEDA reports it.
	return newHTTPServer(sentinel.Handler(answer), log, slog.LevelDebug)
}
