package survey

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

const (
	// queryTimeout leaves a survey time to go on without an answer.
	queryTimeout = 3 * time.Second
	// leastCacheBytes is what a size in other units than bytes would fall below.
	leastCacheBytes = 1 << 20
	// brokerLabel holds a series' broker id. A lone series without it serves every broker.
	brokerLabel = "broker"
)

// Sizes says how large the brokers' caches are.
type Sizes struct {
	// Fixed, above 0, serves where the Query has no answer.
	Fixed int64
	// Query, if set, is asked of Endpoint in each survey.
	Query    string
	Endpoint *url.URL
	Header   http.Header
	TLS      *tls.Config
}

// querySizes returns a function that gives a broker's size, or why the query has none.
func (s *Surveyor) querySizes(ctx context.Context) func(broker int32) (float64, error) {
	if s.sizes.Query == "" {
		return func(int32) (float64, error) { return 0, nil }
	}
	all, err := s.query(ctx)
	return func(broker int32) (float64, error) {
		size, failure := 0.0, err
		if err == nil {
			size, failure = sizeOf(all, broker, time.Now())
		}
		if failure != nil {
			return 0, fmt.Errorf("pageCacheQuery: %w", kit.Confine(failure))
		}
		return size, nil
	}
}

func (s *Surveyor) query(ctx context.Context) ([]promql.Series, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	target := *s.sizes.Endpoint
	target.RawQuery = url.Values{"query": {s.sizes.Query}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = s.sizes.Header.Clone()
	reply, err := promql.Do(s.prometheus, request)
	if err != nil {
		return nil, err
	}
	return reply.Series()
}

func sizeOf(all []promql.Series, broker int32, now time.Time) (float64, error) {
	var found []promql.Series
	for _, series := range all {
		if id, labelled := series.Labels[brokerLabel]; id == strconv.Itoa(int(broker)) || !labelled && len(all) == 1 {
			found = append(found, series)
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf(`it returned %d series with %s="%d", of %d in all, and needs one`, len(found), brokerLabel, broker, len(all))
	}
	switch size, age := found[0].Value, now.Sub(found[0].At); {
	case age > pagecache.MaxAge:
		return 0, fmt.Errorf("its answer for broker %d is %v old", broker, age.Round(time.Second))
	case !(size >= leastCacheBytes && size <= mostLogBytes):
		return 0, fmt.Errorf("it returned %v for broker %d, which is no cache's size in bytes", size, broker)
	default:
		return size, nil
	}
}
