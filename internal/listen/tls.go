package listen

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
)

// reloadingTLS reads the files at each handshake, so they rotate without a
// restart. While they are unreadable or half written, the last good set serves.
func (s Security) reloadingTLS(log *slog.Logger) (*tls.Config, error) {
	first, err := s.loadTLS()
	if err != nil {
		return nil, err
	}
	var last atomic.Pointer[tls.Config]
	last.Store(first)
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if next, err := s.loadTLS(); err != nil {
				log.Error("keeping the last good TLS files", "error", err)
			} else {
				last.Store(next)
			}
			return last.Load(), nil
		},
	}, nil
}

func (s Security) loadTLS() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	// A resumed session would skip the check against a rotated CA.
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}
	if s.TLSClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		if config.ClientCAs, err = ReadCA(s.TLSClientCA); err != nil {
			return nil, fmt.Errorf("--tls-client-ca: %w", err)
		}
	}
	return config, nil
}

// ReadCA reads a file of PEM certificates.
func ReadCA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// Admits reports whether a client with a chain of certificates, its own first, would pass mutual TLS. If the CA cannot be read, any might.
func (s Security) Admits(chain []*x509.Certificate) bool {
	if s.TLSClientCA == "" || chain[0].IsCA { // a CA's certificate alone is no secret
		return false
	}
	roots, err := ReadCA(s.TLSClientCA)
	if err != nil {
		return true
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err = chain[0].Verify(options)
	return err == nil
}
