package prometheus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// mostReplyBytes is far above any reply of one series, and bounds what a query
// that selects a whole database can cost us.
const mostReplyBytes = 1 << 20

// mostQueries is below the 20 that Prometheus runs at once by default. It queues any
// more in order of arrival, where a quick one would wait for the slow.
const mostQueries = 16

type client struct {
	http     *http.Client
	endpoint url.URL
	header   http.Header
	// loginParams is an API key that travels in the URL.
	loginParams url.Values
	sign        signer
}

func (c connection) Connect(ctx context.Context, _ *slog.Logger) (scalers.Client, error) {
	endpoint, err := c.endpoint()
	if err != nil {
		return nil, err
	}
	secured, err := c.Config(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	made := &client{http: scalers.NewHTTPClient(secured), endpoint: *endpoint}
	made.endpoint.User = nil
	if made.header, err = c.header(endpoint.User); err != nil {
		return nil, err
	}
	if c.APIKey != "" && c.APIKeyPlace == "query" {
		made.loginParams = url.Values{cmp.Or(c.APIKeyName, "api_key"): {strings.TrimSpace(c.APIKey.Reveal())}}
	}
	if c.Given() {
		tokens, err := c.Tokens(made.http)
		made.sign = bearerSigner(tokens)
		return made, err
	}
	made.sign, err = c.cloudSigner(ctx)
	return made, err
}

func (c *client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

// MaxReads implements scalers.Limited. Prometheus stops a query whose request is cancelled.
func (*client) MaxReads() int { return mostQueries }

func (c *client) Read(ctx context.Context, from scalers.Source) (scalers.Sample, error) {
	s := from.(source)
	request, err := c.request(ctx, s)
	if err != nil {
		return scalers.Sample{}, err
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The whole URL is long, and may hold an API key.
		return scalers.Sample{}, fmt.Errorf("asking %s: %w", c.endpoint.Host, failed.Err)
	} else if err != nil {
		return scalers.Sample{}, err
	}
	defer response.Body.Close()

	var decoded reply
	body := &io.LimitedReader{R: response.Body, N: mostReplyBytes + 1}
	err = scalers.DecodeJSON(body, &decoded)
	_, _ = io.Copy(io.Discard, body) // a socket is used again only if its reply was read to the end
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case response.StatusCode != http.StatusOK:
		return scalers.Sample{}, scalers.StatusError(response, decoded.Error)
	case body.N == 0:
		return scalers.Sample{}, fmt.Errorf("the reply is over the limit of %d MiB; the query must return one series", mostReplyBytes>>20)
	case notJSON, otherJSON, errors.Is(err, io.EOF):
		return scalers.Sample{}, errors.New("the reply is not from Prometheus's query API; check serverAddress")
	case err != nil:
		return scalers.Sample{}, err
	}
	return decoded.sample(s.tolerance)
}

// request names no time, so that the query runs at the server's own clock.
func (c *client) request(ctx context.Context, s source) (*http.Request, error) {
	params := maps.Clone(s.params)
	maps.Copy(params, c.loginParams)
	target := c.endpoint
	target.RawQuery = params.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	request.Host = cmp.Or(c.header.Get("Host"), request.Host)
	if c.sign != nil {
		err = c.sign(request)
	}
	return request, err
}
