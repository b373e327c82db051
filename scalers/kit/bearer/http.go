package bearer

import (
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Classify marks err, which came with an identity provider's failed reply, as a
// refused login or as throttling. An outage stays an ordinary error, but some come
// with status 400, and the caller must know those by their codes.
func Classify(reply *http.Response, err error) error {
	switch reply.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	case http.StatusTooManyRequests:
		return &scalers.ThrottledError{RetryAfter: scalers.RetryAfter(reply.Header), Err: err}
	}
	return err
}

// HTTPClient returns a scalers.NewHTTPClient for an identity provider. Logins
// are an hour apart, so it keeps no socket open.
func HTTPClient() *http.Client {
	client := scalers.HTTPOptions{Rare: true}.Client(nil)
	client.Timeout = FetchTimeout
	return client
}

// ForServerIdentity sets up the transport with which an SDK fetches the server's own
// identity. Token services use HTTPS, and are reached through HTTPS_PROXY. Metadata
// services use plain HTTP, and never go through a proxy, which would see the tokens,
// and would get those of its own machine.
func ForServerIdentity(transport *http.Transport) {
	settings := httpproxy.FromEnvironment()
	settings.HTTPProxy = ""
	pick := settings.ProxyFunc()
	transport.Proxy = func(request *http.Request) (*url.URL, error) { return pick(request.URL) }
	transport.DisableKeepAlives = true
}
