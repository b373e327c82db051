package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

// slowQuery is the time from which a query that gave no answer counts as stuck.
const slowQuery = time.Second

type client struct {
	http     *http.Client
	endpoint url.URL
	header   http.Header
	// loginParams is an API key that travels in the URL.
	loginParams url.Values
	sign        signer

	maxQueries int
	// stuck admits a third of maxQueries. The server's own share for slow reads would
	// fill Prometheus, for its other users too, from two of our replicas.
	stuck *semaphore.Weighted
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
	if secured != nil {
		// HTTP/1 can cancel a query only by closing its socket. The next then pays for a
		// handshake, looks slow, and is cancelled in its turn.
		secured.NextProtos = []string{"h2", "http/1.1"}
	}
	made := &client{http: scalers.NewHTTPClient(secured), endpoint: *endpoint, maxQueries: c.MaxQueries}
	made.stuck = semaphore.NewWeighted(int64(max(c.MaxQueries/3, 1)))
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
func (c *client) MaxReads() int { return c.maxQueries }

func (c *client) Read(ctx context.Context, from scalers.Source) (scalers.Sample, error) {
	s := from.(*source)
	if s.stuck.Load() {
		if err := c.stuck.Acquire(ctx, 1); err != nil {
			return scalers.Sample{}, fmt.Errorf("the query is slow, and waited behind others that are: %w", err)
		}
		defer c.stuck.Release(1)
	}
	began := time.Now()
	sample, err := c.query(ctx, s)
	if ctx.Err() == nil {
		s.stuck.Store(false)
	} else if time.Since(began) >= slowQuery {
		s.stuck.Store(true)
	}
	return sample, err
}

func (c *client) query(ctx context.Context, s *source) (scalers.Sample, error) {
	request, err := c.request(ctx, s)
	if err != nil {
		return scalers.Sample{}, err
	}
	switch reply, err := promql.Do(c.http, request); {
	case errors.Is(err, promql.ErrTooLarge):
		return scalers.Sample{}, fmt.Errorf("%w; the query must return one series", err)
	case errors.Is(err, promql.ErrNotTheAPI):
		return scalers.Sample{}, fmt.Errorf("%w; check serverAddress", err)
	case err != nil:
		return scalers.Sample{}, err
	default:
		return sampleOf(reply, s.tolerance)
	}
}

// request names no time, so that the query runs at the server's own clock.
func (c *client) request(ctx context.Context, s *source) (*http.Request, error) {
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
