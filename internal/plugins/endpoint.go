package plugins

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/backlog-scaler/backlog-scaler/internal/listen"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// An Endpoint is how an admin says to reach a plugin. Its tags are the flags of check-plugin.
type Endpoint struct {
	Address          string `arg:"" help:"The plugin's HOST:PORT, or unix:PATH."`
	listen.ClientTLS `embed:""`
	AllowPlaintext   bool `help:"Call a plugin beyond loopback without mutual TLS."`
}

// Check applies the rule of the server's own port: beyond loopback, mutual TLS or the admin's
// express leave. A plugin is sent credentials, and is believed about every backlog.
func (e Endpoint) Check() error {
	host, _, _ := net.SplitHostPort(e.Address)
	switch socket := strings.HasPrefix(e.Address, "unix:/"); {
	case !socket && !kit.IsAddress(e.Address):
		return errors.New("the address must be HOST:PORT, such as 127.0.0.1:9400, or unix:/PATH")
	case !socket && host != "localhost" && !net.ParseIP(host).IsLoopback() && (e.CA == "" || e.Cert == "") && !e.AllowPlaintext:
		return fmt.Errorf("%s is beyond loopback: use mutual TLS, with a CA, a certificate and a key, or allow plaintext", e.Address)
	}
	_, err := e.Config()
	return err
}

// dial returns a connection that opens on first use, and opens again within a second of the plugin's return.
func (e Endpoint) dial() (*grpc.ClientConn, error) {
	target := e.Address
	if !strings.HasPrefix(target, "unix:") {
		target = "passthrough:///" + target
	}
	retries := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 800 * time.Millisecond}
	return grpc.NewClient(target,
		grpc.WithTransportCredentials(e.Credentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: scalers.LoginTimeout}),
		// Servers refuse pings that are under 5 minutes apart. The timeout also bounds data that goes unacknowledged.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: scalers.LoginTimeout}),
	)
}
