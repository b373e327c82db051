package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/observe"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// startObserving gives the observed triggers their own clients, credentials, limits and learned
// rates, so that they take nothing from the live ones. stop ends it, and waits for that.
func (c Config) startObserving(list []scalers.Scaler, live granted, log *slog.Logger) (_ *observe.Observer, stop func(), err error) {
	log = log.With("observing", true)
	secrets := kube.NewAuthentications(live.client, live.grants, c.SecretRefresh, log)
	access := triggers.Access{Connections: live.Connections, Authentications: secrets, Workloads: live.Workloads, NamedOnly: live.NamedOnly}
	// The report has each trigger's faults, so they stay out of the log.
	registry, err := triggers.New(list, access, c.Limits, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	if err != nil {
		secrets.Close()
		return nil, nil, err
	}
	scalables := kube.NewScalables(live.client, c.Observe, live.workloads)
	observer := observe.New(observe.Config{Scalers: list, List: scalables.List, Secrets: secrets, Registry: registry, DrainTime: c.ObserveDrainTime, Log: log})

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { scalables.Run(ctx, log) })
	running.Go(func() { observer.Run(ctx) })
	return observer, func() {
		cancel()
		running.Wait()
		registry.Close()
		secrets.Close()
	}, nil
}

// serveReport answers `backlog-scaler report`.
func (s *Server) serveReport(w http.ResponseWriter, _ *http.Request) {
	if s.observer == nil {
		http.Error(w, "This server observes nothing. Run it with --observe, or set the chart's observe.namespaces.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.observer.Report()) // the caller may have left
}
