package postgresql

import (
	"crypto/tls"
	"crypto/x509"
)

// A transport is one way to reach a host. The zero value has no TLS.
type transport struct{ config *tls.Config }

func (l transport) to(host string) *tls.Config {
	if l.config == nil {
		return nil
	}
	config := l.config.Clone()
	config.ServerName = host
	return config
}

// transports returns those to try, from libpq's sslmode and our TLS keys.
func (c connection) transports(mode string, direct bool) ([]transport, error) {
	required := mode == "require" || mode == "verify-ca" || mode == "verify-full"
	config, err := c.Config(required || direct || c.usesAzure(), "connection,sslmode", azureKeys)
	if err != nil {
		return nil, err
	}
	if config != nil && c.CA != "" {
		// libpq trusts its root file alone. verify-ca checks no name, so it needs that.
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(c.CA))
	}
	switch mode {
	case "":
		if config != nil || c.Enabled != nil {
			return []transport{{config}}, nil
		}
		return optionalTLS("prefer"), nil
	case "disable", "allow", "prefer":
		if config != nil {
			return nil, settingError("sslmode", "%s permits a plain link, but other keys need TLS; use verify-full", mode).Also("tls", azureKeys)
		}
		if mode == "disable" || c.Enabled != nil {
			return []transport{{}}, nil
		}
		return optionalTLS(mode), nil
	case "require":
		config.InsecureSkipVerify = true
		if c.CA != "" && !c.SkipVerify { // as libpq does when it has a CA
			config.VerifyConnection = verifyChain(config.RootCAs)
		}
	case "verify-ca", "verify-full":
		if c.SkipVerify {
			return nil, settingError("tlsSkipVerify", "conflicts with sslmode %s", mode).Also("sslmode")
		}
		if mode == "verify-ca" {
			config.InsecureSkipVerify, config.VerifyConnection = true, verifyChain(config.RootCAs)
		}
	default:
		return nil, settingError("sslmode", "must be disable, allow, prefer, require, verify-ca or verify-full")
	}
	return []transport{{config}}, nil
}

// optionalTLS is the modes allow and prefer, which check no certificate.
func optionalTLS(mode string) []transport {
	encrypted := transport{&tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}}
	if mode == "allow" {
		return []transport{{}, encrypted}
	}
	return []transport{encrypted, {}}
}

// verifyChain checks who signed the server's certificate, but not its name.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
