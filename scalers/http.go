package scalers

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// NewHTTPClient returns a client for an address that comes from a trigger. It uses
// Dial, or the proxy in the server's HTTPS_PROXY or HTTP_PROXY under the same guard.
// It follows no redirect, which could carry a login elsewhere, and reads each body
// as a Reply. It offers HTTP/2 if config.NextProtos has "h2". Release it with
// CloseIdleConnections.
func NewHTTPClient(config *tls.Config) *http.Client { return HTTPOptions{}.Client(config) }

// HTTPOptions are departures from NewHTTPClient.
type HTTPOptions struct {
	// MaxReplyBytes, above 0, refuses a body far larger than the service ever sends, before an SDK decodes it.
	MaxReplyBytes int
	// Direct passes by the proxy, as for a second port of a broker that is dialled directly.
	// Rare keeps no socket open between requests.
	Direct, Rare bool
}

// Client is NewHTTPClient with the options.
func (o HTTPOptions) Client(config *tls.Config) *http.Client {
	proxy := newGuardedProxy().forRequest
	if o.Direct {
		proxy = nil
	}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: boundedTransport{o.MaxReplyBytes, &http.Transport{
			Proxy:               proxy,
			DisableKeepAlives:   o.Rare,
			DialContext:         Dial,
			TLSClientConfig:     config,
			ForceAttemptHTTP2:   config != nil && slices.Contains(config.NextProtos, "h2"),
			HTTP2:               &http.HTTP2Config{SendPingTimeout: DefaultTimeout, PingTimeout: DefaultTimeout},
			TLSHandshakeTimeout: LoginTimeout,
			MaxConnsPerHost:     DefaultMaxReads,
			MaxIdleConnsPerHost: DefaultMaxReads,
			IdleConnTimeout:     90 * time.Second,
		}},
	}
}

// GetJSON decodes the reply to a GET into target. Any status but 200 is a StatusError.
func GetJSON(ctx context.Context, client *http.Client, address url.URL, target any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return StatusError(reply, "")
	}
	return DecodeJSON(reply.Body, target)
}

// StatusError describes a failed HTTP reply. A 401 is an ErrLogin, and a 429 a
// ThrottledError. detail is the service's own message, if the plugin decoded one.
func StatusError(reply *http.Response, detail string) error {
	err := fmt.Errorf("HTTP %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	if detail != "" {
		err = fmt.Errorf("%w: %.300q", err, detail)
	}
	switch reply.StatusCode {
	case http.StatusUnauthorized:
		return fmt.Errorf("%w: %w", ErrLogin, err)
	case http.StatusTooManyRequests:
		return &ThrottledError{RetryAfter: RetryAfter(reply.Header), Err: err}
	}
	return err
}

// RetryAfter returns the wait that a Retry-After header asks for, or 0.
func RetryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

type boundedTransport struct {
	limit int
	*http.Transport
}

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.Transport.RoundTrip(request)
	if err == nil {
		reply.Body = &boundedBody{body: reply.Body, limit: t.limit}
	}
	return reply, err
}

type boundedBody struct {
	body  io.ReadCloser
	share Reply
	limit int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err := b.share.Grow(n); err != nil {
		return 0, err
	} else if b.limit > 0 && b.share.held.Load() > int64(b.limit) {
		return 0, fmt.Errorf("the reply is over the limit of %d KiB", b.limit>>10)
	}
	return n, err
}

func (b *boundedBody) Close() error {
	defer b.share.Release()
	return b.body.Close()
}
