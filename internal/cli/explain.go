package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/listen"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type explainCommand struct {
	Files     []string `name:"file" short:"f" required:"" sep:"none" placeholder:"FILE" help:"YAML with ScaledObjects or ScaledJobs, or - for standard input. May be repeated."`
	Namespace string   `short:"n" default:"default" help:"The namespace of objects that state none."`
	JSON      bool     `help:"Print a JSON list."`

	adminConfig `embed:""`

	Server           string `group:"Asking a server" placeholder:"ADDR" help:"Ask the server at this gRPC address, in place of reading the brokers from here."`
	listen.ClientTLS `embed:"" group:"Asking a server"`
}

func (c explainCommand) Run(ctx context.Context, streams Console, list []scalers.Scaler) error {
	objects, err := c.read(streams)
	if err != nil {
		return err
	}
	ask, release, err := c.asker(list)
	if err != nil {
		return err
	}
	defer release()

	explanations, skipped, err := explain.Objects(ctx, objects, c.Namespace, ask)
	for _, note := range skipped {
		_, _ = fmt.Fprintln(streams.Err, "skipped:", note)
	}
	if err != nil {
		return err
	}
	write := explain.WriteText
	if c.JSON {
		write = explain.WriteJSON
	}
	if err := write(streams.Out, explanations); err != nil {
		return err
	}
	failed := 0
	for _, e := range explanations {
		if e.GetError() != "" {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d triggers failed", failed, len(explanations))
	}
	return nil
}

func (c explainCommand) read(streams Console) ([]manifest.Object, error) {
	var all []manifest.Object
	for _, name := range c.Files {
		text, err := readManifest(name, streams.In)
		if err != nil {
			return nil, err
		}
		objects, err := manifest.Read(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

func (c explainCommand) asker(list []scalers.Scaler) (ask explain.Asker, release func(), err error) {
	switch {
	case c.Server == "" && c.ClientTLS != listen.ClientTLS{}:
		return nil, nil, errors.New("the --tls flags go with --server")
	case c.Server == "":
		return c.localAsker(list)
	case c.ConfigFile != "":
		return nil, nil, errors.New("--config is for reading the brokers from here; a server has its own")
	}
	if _, err := c.Config(); err != nil {
		return nil, nil, err
	}
	conn, err := grpc.NewClient(c.Server, grpc.WithTransportCredentials(c.Credentials()))
	if err != nil {
		return nil, nil, fmt.Errorf("--server: %w", err)
	}
	return explain.Remote(conn), func() { _ = conn.Close() }, nil
}

func (c explainCommand) localAsker(list []scalers.Scaler) (ask explain.Asker, release func(), err error) {
	var limits triggers.Limits
	if err := kong.ApplyDefaults(&limits); err != nil {
		return nil, nil, err
	}
	limits.NamespacePercent = 100
	access, stop, err := c.open(list)
	if err != nil {
		return nil, nil, err
	}
	access.Uncounted = "only a running server does, so ask it with --server"
	registry, err := triggers.New(list, access, limits, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	if err != nil {
		stop()
		return nil, nil, err
	}
	return explain.Local(registry, os.Getenv), func() { registry.Close(); stop() }, nil
}
