package postgresql

import (
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

type config struct {
	sqlquery.Keys
	Target     float64 `key:"targetQueryValue,required" above:"0" help:"The target for one replica. With 'scalingModifiers', any positive value does."`
	Activation float64 `key:"activationTargetQueryValue" default:"0" min:"0" help:"The workload wakes above this."`
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	return c.Describe(scalers.Metric{Name: "postgresql", Target: c.Target, Activation: c.Activation}), nil
}
