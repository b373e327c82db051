package scalers

import (
	"crypto/tls"
	"net/http"
)

// NewDirectHTTPClient is NewHTTPClient without the server's proxy. It suits a second
// port of a broker that is dialled directly, whose login a proxy must not see.
func NewDirectHTTPClient(config *tls.Config) *http.Client {
	client := NewHTTPClient(config)
	client.Transport.(boundedTransport).Proxy = nil
	return client
}
