package server

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/backlog-scaler/backlog-scaler/internal/cli"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Command is the serve command: a Config and where its log goes.
type Command struct {
	Config    `embed:""`
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info (the default), warn or error. debug logs every call."`
	LogFormat string     `default:"text" enum:"text,json" help:"text or json."`
}

// Serve runs a server for the scalers until ctx ends.
func (c Command) Serve(ctx context.Context, logTo io.Writer, list ...scalers.Scaler) error {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(logTo, options)
	if c.LogFormat == "json" {
		handler = slog.NewJSONHandler(logTo, options)
	}
	s, err := New(c.Config, slog.New(handler), list...)
	if err != nil {
		return err
	}
	return s.Serve(ctx)
}

// Run is Serve as the whole of a process.
func (c Command) Run(ctx context.Context, logTo io.Writer, list []scalers.Scaler) error {
	// Nearly all of the heap is long-lived triggers, and a call leaves little garbage. So
	// collecting earlier than Go's 100 saves much memory for little CPU, on any machine.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	return c.Serve(ctx, logTo, list...)
}

// Main is the whole of a program for the given scalers. It has the commands and flags
// of backlog-scaler, so the Helm chart can run it unchanged. With no command, it serves.
func Main(list ...scalers.Scaler) {
	var line struct {
		Serve        Command `cmd:"" default:"withargs" help:"Run the external scaler that KEDA calls."`
		cli.Commands `embed:""`
	}
	cli.Program{Name: filepath.Base(os.Args[0]), Line: &line, Scalers: list}.Main()
}
