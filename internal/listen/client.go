package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// ClientTLS is the files with which to call a gRPC port. With none, calls are in plain text.
type ClientTLS struct {
	CA         string `name:"tls-ca" placeholder:"FILE" help:"Use TLS, and trust this CA."`
	Cert       string `name:"tls-cert" placeholder:"FILE" help:"A client certificate, for mutual TLS."`
	Key        string `name:"tls-key" placeholder:"FILE" help:"The client certificate's key."`
	ServerName string `name:"tls-server-name" placeholder:"NAME" help:"The name in the server's certificate, if it is not the address's."`
}

// Config reads the files.
func (c ClientTLS) Config() (_ *tls.Config, err error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if c.CA != "" {
		if config.RootCAs, err = ReadCA(c.CA); err != nil {
			return nil, fmt.Errorf("the TLS CA: %w", err)
		}
	}
	if (c.Cert == "") != (c.Key == "") {
		return nil, errors.New("a TLS certificate and its key go together")
	} else if c.Cert != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("the TLS certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Credentials reads the files at each handshake, so they rotate without a restart.
func (c ClientTLS) Credentials() credentials.TransportCredentials {
	if c == (ClientTLS{}) {
		return insecure.NewCredentials()
	}
	return reloading{credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}), c}
}

type reloading struct {
	credentials.TransportCredentials
	files ClientTLS
}

func (r reloading) Clone() credentials.TransportCredentials { return r }

func (r reloading) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := r.files.Config()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, socket)
}
