package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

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

	Server        string `group:"Asking a server" placeholder:"ADDR" help:"Ask the server at this gRPC address, in place of reading the brokers from here."`
	TLSCA         string `group:"Asking a server" name:"tls-ca" placeholder:"FILE" help:"Use TLS, and trust this CA."`
	TLSCert       string `group:"Asking a server" name:"tls-cert" and:"pair" placeholder:"FILE" help:"A client certificate, for mutual TLS."`
	TLSKey        string `group:"Asking a server" name:"tls-key" and:"pair" placeholder:"FILE" help:"The client certificate's key."`
	TLSServerName string `group:"Asking a server" name:"tls-server-name" placeholder:"NAME" help:"The name in the server's certificate, if it is not the address's."`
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
	useTLS := c.TLSCA+c.TLSCert+c.TLSServerName != ""
	if c.Server == "" {
		if useTLS {
			return nil, nil, errors.New("the --tls flags go with --server")
		}
		var limits triggers.Limits
		if err := kong.ApplyDefaults(&limits); err != nil {
			return nil, nil, err
		}
		limits.NamespacePercent = 100
		registry, err := triggers.New(list, triggers.Access{}, limits, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		if err != nil {
			return nil, nil, err
		}
		return explain.Local(registry, os.Getenv), registry.Close, nil
	}
	transport := insecure.NewCredentials()
	if useTLS {
		if transport, err = c.clientTLS(); err != nil {
			return nil, nil, err
		}
	}
	conn, err := grpc.NewClient(c.Server, grpc.WithTransportCredentials(transport))
	if err != nil {
		return nil, nil, fmt.Errorf("--server: %w", err)
	}
	return explain.Remote(conn), func() { _ = conn.Close() }, nil
}

func (c explainCommand) clientTLS() (_ credentials.TransportCredentials, err error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.TLSServerName}
	if c.TLSCA != "" {
		if config.RootCAs, err = listen.ReadCA(c.TLSCA); err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
	}
	if c.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}
