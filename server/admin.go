package server

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/backlog-scaler/backlog-scaler/internal/observe"
	"github.com/backlog-scaler/backlog-scaler/internal/status"
)

func (s *Server) newAdmin(metrics prometheus.Gatherer, statuses status.Lister) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	// Readiness ignores the brokers: one tenant's outage must not take the server from the others.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	var observed func() observe.Report
	if s.observer != nil {
		observed = s.observer.Report
	}
	for pattern, handler := range map[string]http.Handler{"GET /{$}": status.Page(statuses, observed), "GET /report": http.HandlerFunc(s.serveReport)} {
		switch s.config.StatusPage {
		case "all":
			mux.Handle(pattern, handler)
		case "local":
			mux.Handle(pattern, localOnly(handler))
		}
	}
	return newHTTPServer(mux, s.log, slog.LevelWarn)
}

// newHTTPServer logs its clients' faults at the given level.
func newHTTPServer(handler http.Handler, log *slog.Logger, level slog.Level) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), level),
	}
}

// localOnly admits a request from loopback, to loopback, that also names loopback.
// A mesh sidecar forwards from loopback to the pod's address, and the name keeps
// out a web page that has rebound its own host to 127.0.0.1.
func localOnly(next http.Handler) http.Handler {
	isLoopback := func(address string) bool {
		host := (&url.URL{Host: address}).Hostname()
		return host == "localhost" || net.ParseIP(host).IsLoopback()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if !ok || !isLoopback(reached.String()) || !isLoopback(r.RemoteAddr) || !isLoopback(r.Host) {
			http.Error(w, "The status page is for loopback only. Use kubectl port-forward, or --status-page=all.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
