package prometheus

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type config struct {
	Query          string            `key:"query,required" help:"It returns a scalar or one series."`
	Target         float64           `key:"threshold,required" above:"0" help:"The target for one replica."`
	Activation     float64           `key:"activationThreshold" default:"0" min:"0" help:"The workload wakes above this."`
	Namespace      string            `key:"namespace" help:"The URL parameter of that name."`
	Parameters     map[string]string `key:"queryParameters" help:"Further URL parameters, written 'a=1,b=2'."`
	IgnoreNull     bool              `key:"ignoreNullValues" default:"false" help:"Count no series, NaN and -Inf as 0."`
	IgnoreWarnings bool              `key:"ignoreWarnings" default:"false" help:"Scale on a result that comes with a warning, or is partial. The warning becomes a note."`
	Timeout        time.Duration     `key:"timeout" default:"4s" above:"0" max:"1m" help:"The limit on one query, up to '1m'."`
}

// A source is one query with all its parameters.
type source struct {
	params url.Values
	tolerance
	timeout time.Duration
	// stuck says that the last run went on for slowQuery or more, and was given up.
	stuck atomic.Bool
}

func (s *source) String() string {
	return fmt.Sprintf("query %.100s", strings.Join(strings.Fields(s.params.Get("query")), " "))
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	params := url.Values{"query": {c.Query}}
	if c.Namespace != "" {
		params.Set("namespace", c.Namespace)
	}
	var errs []error
	for name, value := range c.Parameters {
		if params.Has(name) {
			errs = append(errs, scalers.KeyErrorf("queryParameters", "%s is already set by its own key", name).Also(name))
		}
		params.Set(name, value)
	}
	return scalers.Trigger{
		Source:        &source{params: params, tolerance: tolerance{null: c.IgnoreNull, warnings: c.IgnoreWarnings}, timeout: c.Timeout},
		Metrics:       []scalers.Metric{{Name: "prometheus", Target: c.Target, Activation: c.Activation}},
		NoRatesReason: "a query gives one number, and no count of the work that arrived or finished",
		Timeout:       c.Timeout,
		OnDemand:      true,
	}, errors.Join(errs...)
}
