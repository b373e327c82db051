package policy

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// activate decides activity for a metric that measures the backlog.
func (d *Decision) activate(s scalers.Sample, recent, activation float64) {
	switch {
	case s.Backlog() > activation:
		d.Active = true
	case s.Backlog()+s.Stuck > activation:
		d.Active = true
		d.say("Stuck work (%v) keeps the workload awake, but more replicas would not move it.", figure(s.Stuck))
	case recent > activation:
		d.Active = true
		d.say("Work that arrived in the last %d s (%v) keeps the workload awake.", estimate.ActivityWindow, figure(recent))
	case s.Backlog() > 0:
		d.say("The backlog is not above the activation threshold of %v.", figure(activation))
	}
}

// Activates reports whether a backlog of this size or more makes the trigger active.
func (p *Policy) Activates(backlog float64) bool {
	return slices.ContainsFunc(p.metrics, func(m scalers.Metric) bool { return m.Measure == nil && backlog > m.Activation })
}
