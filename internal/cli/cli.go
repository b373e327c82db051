// Package cli has the commands that every program built on the server offers beside serve.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Commands is to be embedded in a program's command line.
type Commands struct {
	Explain     explainCommand     `cmd:"" help:"Show each trigger's backlog, the replicas that it implies, and why."`
	Simulate    simulateCommand    `cmd:"" help:"Replay a traffic trace in drain-time mode and under thresholds."`
	Report      reportCommand      `cmd:"" help:"Show what a server that runs with --observe would do with KEDA's built-in triggers."`
	Migrate     migrateCommand     `cmd:"" help:"Rewrite KEDA's built-in triggers to use this server."`
	Keys        keysCommand        `cmd:"" help:"Print each scaler's keys, with their defaults and help."`
	CheckPlugin checkPluginCommand `cmd:"" help:"Say which rules a plugin's gRPC service breaks."`
}

// A Console is a command's standard streams.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// A Program is a command line and what its commands work with. A command's Run method may
// take a context.Context, the Console, its Err as an io.Writer, the Program and its Scalers.
type Program struct {
	Name, Version string
	// Line points to a struct for kong.
	Line    any
	Scalers []scalers.Scaler
	// Plotter returns the function that draws in a file. It is nil where the program leaves out the plotting library.
	Plotter func(file string) (func(simulate.Comparison) error, error)
}

// Main runs the program as the process, and exits with 1 if it fails.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := p.Run(ctx, os.Args[1:], Console{os.Stdin, os.Stdout, os.Stderr}); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		os.Exit(1)
	}
}

// Run runs the command that args name.
func (p Program) Run(ctx context.Context, args []string, streams Console) error {
	parser, err := kong.New(p.Line,
		kong.Name(p.Name),
		kong.Description("A KEDA external scaler that measures a broker's backlog."),
		kong.Vars{"version": p.Version},
		kong.Writers(streams.Out, streams.Err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.BindTo(streams.Err, (*io.Writer)(nil)),
		kong.Bind(streams, p, p.Scalers),
	)
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	if err != nil {
		return fmt.Errorf("%w (see --help)", err)
	}
	return command.Run()
}
