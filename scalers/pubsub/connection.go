package pubsub

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth"
)

// quickRetry tries an unavailable service once more, well within a read's deadline.
const quickRetry = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.1s",
	"maxBackoff": "0.1s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`

var hostAndPort = regexp.MustCompile(`^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):\d+$`)

type connection struct {
	Endpoint       string `key:"monitoringEndpoint" default:"monitoring.googleapis.com:443" help:"Another address for Cloud Monitoring's gRPC API."`
	ServerIdentity bool   `key:"serverIdentity,admin" help:"Log in with the server's application default credentials, such as GKE workload identity. The project is 'CLOUDSDK_CORE_PROJECT', or else theirs."`
	gcpauth.Google
	scalers.TLS
}

func (c connection) Validate() error {
	_, err := c.Config(true)
	errs := []error{c.Check(c.ServerIdentity), err}
	if !hostAndPort.MatchString(c.Endpoint) {
		errs = append(errs, scalers.KeyErrorf("monitoringEndpoint", "must be host:port"))
	}
	return errors.Join(errs...)
}

// Connect pairs the SDK's messages with a link of our own, since the
// SDK's dialer takes settings and credentials from the server's environment.
func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	tlsConfig, err := c.Config(true)
	if err != nil {
		return nil, err
	}
	login, err := c.Login(gcpauth.MonitoringRead, c.ServerIdentity)
	if err != nil {
		return nil, err
	}
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second
	link, err := grpc.NewClient("passthrough:///"+c.Endpoint,
		grpc.WithContextDialer(scalers.DialHTTPS),
		grpc.WithTransportCredentials(credentials.NewTLS(tlsConfig)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: scalers.LoginTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: 10 * time.Second}),
		grpc.WithDefaultServiceConfig(quickRetry),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxPageBytes)),
	)
	if err != nil {
		return nil, err
	}
	return &client{link: link, login: login}, nil
}
