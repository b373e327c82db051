package policy

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// activityWindow is how many seconds an arrival counts towards activation.
const activityWindow = 30

// recentArrivals holds what arrived within activityWindow, oldest first.
type recentArrivals []arrival

type arrival struct {
	age, count float64
}

// add takes the next step, and returns the messages now within the window.
func (r *recentArrivals) add(st step) float64 {
	list := *r
	// Totals that are missing or repeat for a while do not mean that nothing arrives.
	aged := st.elapsed / 10
	if st.counted {
		aged = max(aged, st.seconds)
	}
	for i := range list {
		list[i].age += aged
	}
	list = slices.DeleteFunc(list, func(a arrival) bool { return a.age > activityWindow })
	if count := st.arrived; count > 0 {
		if st.seconds > activityWindow {
			count *= activityWindow / st.seconds
		}
		// Samples can come milliseconds apart, so one entry covers up to a second.
		if last := len(list) - 1; last >= 0 && list[last].age < 1 {
			list[last].count += count
		} else {
			list = append(list, arrival{count: count})
		}
	}
	*r = list

	var total float64
	for _, a := range list {
		total += a.count
	}
	return total
}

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
		d.say("Work that arrived in the last %d s (%v) keeps the workload awake.", activityWindow, figure(recent))
	case s.Backlog() > 0:
		d.say("The backlog is not above the activation threshold of %v.", figure(activation))
	}
}

// Activates reports whether a backlog of this size or more makes the trigger active.
func (p *Policy) Activates(backlog float64) bool {
	return slices.ContainsFunc(p.metrics, func(m scalers.Metric) bool { return m.Measure == nil && backlog > m.Activation })
}
