package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/backlog-scaler/backlog-scaler/internal/listen"
	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// Command is `backlog-scaler agent`.
type Command struct {
	LogDirs  []string      `name:"log-dirs" required:"" placeholder:"FOLDER" help:"The broker's log.dirs, with commas between them. Run as the user who owns them."`
	Listen   string        `default:"127.0.0.1:9190" help:"The gRPC address that the server calls."`
	Interval time.Duration `default:"4s" help:"The least time between scans. The agent scans only when it is asked."`

	listen.Security `embed:""`
}

// Run serves until ctx ends, and logs to stderr.
func (c Command) Run(ctx context.Context, stderr io.Writer) error {
	log := slog.New(slog.NewTextHandler(stderr, nil))
	service, err := New(c.LogDirs, c.Interval, log)
	if err != nil {
		return err
	}
	server, listener, err := c.GRPC(c.Listen, log, grpc.MaxRecvMsgSize(1<<10))
	if err != nil {
		return err
	}
	agentv1.RegisterAgentServiceServer(server, service)
	defer context.AfterFunc(ctx, server.Stop)()
	log.Info("listening", "address", listener.Addr().String())

	// A first scan puts any mistake in the log. The agent stays up through it,
	// because a sidecar that exits takes its broker's pod out of service.
	go func() { _, _ = service.GetResidency(ctx, nil) }()

	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
