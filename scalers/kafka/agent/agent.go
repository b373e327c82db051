// Package agent reports which of a Kafka broker's records are in the page cache.
// It asks the kernel about each segment's pages, and maps them to offsets through
// the segment's index. It reads no records.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// restFactor spaces scans by this many times their length, so that a broker with
// very many segments gets older answers and not a busy agent.
const restFactor = 12

// An Agent is the AgentService for one broker. It scans only when it is asked.
type Agent struct {
	agentv1.UnimplementedAgentServiceServer

	folders  []string
	interval time.Duration
	log      *slog.Logger

	// turn is held by the one call that may use the fields below.
	turn         chan struct{}
	began, stale time.Time
	report       *agentv1.GetResidencyResponse
	err          error
}

// New returns an agent for a broker's log folders. Calls within interval of a
// scan share its result. It fails on a system that cannot report on its cache.
func New(folders []string, interval time.Duration, log *slog.Logger) (*Agent, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	a := &Agent{interval: interval, log: log, turn: make(chan struct{}, 1)}
	for _, folder := range folders {
		if folder = strings.TrimSpace(folder); folder != "" {
			a.folders = append(a.folders, folder)
		}
	}
	if len(a.folders) == 0 {
		return nil, errors.New("--log-dirs names no folder")
	}
	if interval < 0 {
		return nil, errors.New("--interval must not be negative")
	}
	return a, nil
}

// GetResidency implements AgentService.
func (a *Agent) GetResidency(ctx context.Context, _ *agentv1.GetResidencyRequest) (*agentv1.GetResidencyResponse, error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if !time.Now().Before(a.stale) {
		a.refresh()
	}
	if a.err != nil {
		return nil, status.Error(codes.FailedPrecondition, a.err.Error())
	}
	return &agentv1.GetResidencyResponse{
		BrokerId:  a.report.GetBrokerId(),
		ClusterId: a.report.GetClusterId(),
		Age:       durationpb.New(time.Since(a.began)),
		FreeBytes: a.report.GetFreeBytes(),
		Logs:      a.report.GetLogs(),
	}, nil
}

// refresh scans, and logs each change between answering and refusing.
func (a *Agent) refresh() {
	began := time.Now()
	report, err := scan(a.folders)
	took := time.Since(began)
	switch {
	case err != nil && (a.err == nil || a.err.Error() != err.Error()):
		a.log.Error("refusing to report on the page cache", "error", err)
	case err == nil && a.report == nil:
		a.log.Info("reporting on the page cache", "broker", report.GetBrokerId(), "logs", len(report.GetLogs()), "scan", took)
	}
	a.began, a.stale = began, began.Add(max(a.interval, min(restFactor*took, time.Minute)))
	a.report, a.err = report, err
}
