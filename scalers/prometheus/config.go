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
	Query          string            `key:"query,required"`
	Target         float64           `key:"threshold,required" above:"0"`
	Activation     float64           `key:"activationThreshold" default:"0" min:"0"`
	Namespace      string            `key:"namespace"`
	Parameters     map[string]string `key:"queryParameters"`
	IgnoreNull     bool              `key:"ignoreNullValues" default:"false"`
	IgnoreWarnings bool              `key:"ignoreWarnings" default:"false"`
	Timeout        time.Duration     `key:"timeout" default:"4s" above:"0" max:"1m"`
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
