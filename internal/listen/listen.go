// Package listen opens gRPC ports, and calls them, under one set of TLS rules.
package listen

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
)

// Security is the flags that protect a gRPC port.
type Security struct {
	TLSCert        string `name:"tls-cert" placeholder:"FILE" help:"Serve TLS with this PEM certificate. The TLS files are read again for each new connection."`
	TLSKey         string `name:"tls-key" placeholder:"FILE" help:"The certificate's PEM key."`
	TLSClientCA    string `name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from this CA (mutual TLS)."`
	AllowPlaintext bool   `help:"Listen beyond loopback without mutual TLS. Anyone who reaches the port is then trusted."`
}

// GRPC binds address and returns a server to serve on it. An address beyond
// loopback needs mutual TLS or AllowPlaintext, because a request's own words are
// all that identifies it otherwise.
func (s Security) GRPC(address string, log *slog.Logger, options ...grpc.ServerOption) (*grpc.Server, net.Listener, error) {
	listener, config, err := s.bind("--listen", address, log)
	if err != nil {
		return nil, nil, err
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	options = append(options,
		grpc.ConnectionTimeout(10*time.Second),
		// Pings end the streams of a client that vanished without closing them.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	return grpc.NewServer(options...), listener, nil
}

// TCP binds a flag's address under the rules of [Security.GRPC], and serves the same TLS on it.
func (s Security) TCP(flag, address string, log *slog.Logger) (net.Listener, error) {
	listener, config, err := s.bind(flag, address, log)
	if err != nil || config == nil {
		return listener, err
	}
	return tls.NewListener(listener, config), nil
}

// bind returns no config for a port without TLS.
func (s Security) bind(flag, address string, log *slog.Logger) (_ net.Listener, config *tls.Config, err error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", flag, err)
	}
	if err := s.check(resolved); err != nil {
		return nil, nil, err
	}
	if s.TLSCert != "" {
		if config, err = s.reloadingTLS(log); err != nil {
			return nil, nil, err
		}
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, config, nil
}

func (s Security) check(address *net.TCPAddr) error {
	switch {
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case s.TLSClientCA != "" && s.TLSCert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	case !address.IP.IsLoopback() && s.TLSClientCA == "" && !s.AllowPlaintext:
		return fmt.Errorf("%s is beyond loopback: use mutual TLS (--tls-cert, --tls-key and --tls-client-ca), or pass --allow-plaintext", address)
	}
	return nil
}
