package mysql

import (
	"regexp"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

// ownDeadline is an optimizer hint that would outrank the session's deadline.
var ownDeadline = regexp.MustCompile(`(?is)/\*\+.*max_execution_time`)

type config struct {
	sqlquery.Keys
	Target     float64 `key:"queryValue,required" above:"0" help:"The target for one replica."`
	Activation float64 `key:"activationQueryValue" default:"0" min:"0" help:"The workload wakes above this."`
	MetricName string  `key:"metricName" default:"mysql" help:"Up to 48 letters, digits, '-' and '_'."`
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	trigger := c.Describe(scalers.Metric{Name: c.MetricName, Target: c.Target, Activation: c.Activation})
	if ownDeadline.MatchString(c.Query) {
		return trigger, scalers.KeyErrorf("query", "may not set MAX_EXECUTION_TIME; use the timeout key")
	}
	return trigger, nil
}
