package scalers

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/youmark/pkcs8"
)

// A Switch is a key written enable or disable. It takes true and false too.
type Switch bool

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Switch) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "enable", "true":
		*s = true
	case "disable", "false":
		*s = false
	default:
		return errors.New("must be enable or disable")
	}
	return nil
}

// TLS is the usual keys for the link to a broker, to embed in a Connection.
// Certificates and keys are PEM text, never paths.
type TLS struct {
	Enabled     *Switch `key:"tls" example:"enable|disable" help:"'enable' or 'disable'. An address that starts with 'https://', or the like, implies 'enable'."`
	SkipVerify  bool    `key:"tlsSkipVerify" help:"Skip the check of the broker's certificate. It replaces the built-in's 'unsafeSsl'."`
	CA          string  `key:"ca" help:"Authorities to trust beside the system's, as PEM text."`
	Cert        string  `key:"cert" alias:"Cert" help:"A client certificate, as PEM text."`
	Key         Secret  `key:"key" help:"The client certificate's key, as PEM text."`
	KeyPassword Secret  `key:"keyPassword" help:"The password of an encrypted PKCS #8 key."`
}

// Config returns the client's TLS settings, or nil for a plain link. implied says
// that the address itself asks for TLS, as an https URL does, and addressKeys name
// the keys that decide that. Call it from Validate too, so that a bad certificate is reported with the other keys.
func (t TLS) Config(implied bool, addressKeys ...string) (*tls.Config, error) {
	switch {
	case t.Enabled != nil && !bool(*t.Enabled) && implied:
		return nil, KeyErrorf("tls", "is disable, but the address asks for TLS").Also(addressKeys...)
	case t.Enabled != nil && !bool(*t.Enabled):
		return nil, nil
	case t.Enabled == nil && !implied && (t.SkipVerify || t.CA != "" || t.Cert != "" || t.Key != ""):
		return nil, KeyErrorf("tls", "ca, cert, key and tlsSkipVerify need a TLS link; set tls to enable, or to disable to leave them unused").Also(addressKeys...)
	case t.Enabled == nil && !implied:
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: t.SkipVerify}
	if t.CA != "" {
		// As in KEDA, ca adds to the system's authorities: a login server often has a public one.
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, KeyErrorf("ca", "reading the system's authorities: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, KeyErrorf("ca", "holds no PEM certificate; it takes the text, not a path")
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := t.keyPair()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (t TLS) keyPair() (tls.Certificate, error) {
	if t.Cert == "" || t.Key == "" {
		return tls.Certificate{}, KeyErrorf("cert,key", "give both or neither")
	}
	key := []byte(strings.TrimSpace(t.Key.Reveal()))
	if block, _ := pem.Decode(key); block != nil && block.Type == "ENCRYPTED PRIVATE KEY" {
		if err := checkKeyCost(block.Bytes); err != nil {
			return tls.Certificate{}, KeyErrorf("key", "%w", err)
		}
		private, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(t.KeyPassword))
		if err != nil {
			return tls.Certificate{}, KeyErrorf("keyPassword", "does not open key: %w", err).Also("key")
		}
		der, err := x509.MarshalPKCS8PrivateKey(private)
		if err != nil {
			return tls.Certificate{}, KeyErrorf("key", "%w", err)
		}
		key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	}
	pair, err := tls.X509KeyPair([]byte(t.Cert), key)
	if err != nil {
		return tls.Certificate{}, KeyErrorf("cert,key", "%w", err)
	}
	return pair, nil
}
