// Package promql makes instant queries of Prometheus's HTTP API.
package promql

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// MaxReplyBytes is far above any reply of a few series, and bounds what a query
// that selects a whole database can cost us.
const MaxReplyBytes = 1 << 20

// Errors that a caller may add its own advice to.
var (
	ErrParameters = errors.New("may not hold ? or #")
	ErrTooLarge   = fmt.Errorf("the reply is over the limit of %d MiB", MaxReplyBytes>>20)
	ErrNotTheAPI  = errors.New("the reply is not from Prometheus's query API")

	errMalformed = errors.New("the reply holds a malformed sample")
)

// Endpoint returns the URL of instant queries. Its error goes on from the name of the address's key.
func Endpoint(address string) (*url.URL, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errors.New("must be an http or https URL, such as http://prometheus:9090")
	}
	if base.RawQuery != "" || base.Fragment != "" {
		return nil, ErrParameters
	}
	return base.JoinPath("/api/v1/query"), nil
}

// A Reply is the body of an answer to an instant query.
type Reply struct {
	Status   string   `json:"status"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	Infos    []string `json:"infos"`
	// Partial is how VictoriaMetrics says that some of its storage did not answer.
	Partial bool `json:"isPartial"`
	Data    struct {
		Type   string          `json:"resultType"`
		Result json.RawMessage `json:"result"`
	} `json:"data"`
}

// Do sends a query.
func Do(client *http.Client, request *http.Request) (reply Reply, _ error) {
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The whole URL is long, and may hold an API key.
		return reply, fmt.Errorf("asking %s: %w", request.URL.Host, failed.Err)
	} else if err != nil {
		return reply, err
	}
	defer response.Body.Close()

	body := &io.LimitedReader{R: response.Body, N: MaxReplyBytes + 1}
	err = scalers.DecodeJSON(body, &reply)
	_, _ = io.Copy(io.Discard, body) // a socket is used again only if its reply was read to the end
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case response.StatusCode != http.StatusOK:
		return reply, scalers.StatusError(response, reply.Error)
	case body.N == 0:
		return reply, ErrTooLarge
	case notJSON, otherJSON, errors.Is(err, io.EOF):
		return reply, ErrNotTheAPI
	}
	return reply, err
}

// Remarks returns the server's harmless remarks, and an error if the result may be incomplete.
func (r Reply) Remarks() (infos []string, warning error) {
	if r.Partial {
		warning = errors.New("the server says that the result is partial")
	}
	infos = r.Infos
	for _, text := range r.Warnings {
		// Some versions send their advice on style among the warnings.
		if strings.HasPrefix(text, "PromQL info:") {
			infos = append(infos, text)
		} else if warning == nil {
			warning = fmt.Errorf("the result may be incomplete, as the server warns: %.300q", text)
		}
	}
	return infos, warning
}

// A Series is one number of a result. A scalar is one with no labels.
type Series struct {
	Labels map[string]string
	At     time.Time
	Value  float64
}

// Series returns the result, if the query succeeded and gave numbers.
func (r Reply) Series() ([]Series, error) {
	type point struct {
		Metric           map[string]string
		Value, Histogram json.RawMessage
	}
	var points []point
	switch {
	case r.Status != "success":
		return nil, fmt.Errorf("the query failed with the status %.20q: %.300q", r.Status, r.Error)
	case r.Data.Type == "scalar":
		points = []point{{Value: r.Data.Result}}
	case r.Data.Type == "matrix":
		return nil, errors.New("the query returned a range; reduce it to one value, as with avg_over_time")
	case r.Data.Type != "vector":
		return nil, fmt.Errorf("the query returned the type %.20q, but must return a number", r.Data.Type)
	case json.Unmarshal(r.Data.Result, &points) != nil:
		return nil, errMalformed
	}
	all := make([]Series, len(points))
	for i, p := range points {
		if p.Histogram != nil {
			return nil, errors.New("the query returned a histogram; take a number from it, as with histogram_quantile")
		}
		var pair []any // [time, "value"]
		if json.Unmarshal(p.Value, &pair) != nil || len(pair) != 2 {
			return nil, errMalformed
		}
		at, _ := pair[0].(float64)
		text, _ := pair[1].(string)
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, errMalformed
		}
		all[i] = Series{p.Metric, time.UnixMilli(int64(at * 1000)), value}
	}
	return all, nil
}
