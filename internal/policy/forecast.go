package policy

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// forecast sets DrainTime, unless the backlog grows or the replicas would not outrun arrivals.
func (r rules) forecast(d *Decision, s scalers.Sample, e estimate.Estimate) {
	const longest = 100 * 365 * 24 * 3600
	if !d.ReplicaRate.Known || e.Growing || len(d.HotPartitions) > 0 || e.Saturation.Phase == estimate.Stalled {
		return
	}
	capacity := float64(d.Replicas) * e.Rate.Value
	if e.Saturation.Phase != estimate.Free {
		capacity = min(capacity, e.Saturation.Throughput)
	}
	if spare := capacity - d.ArrivalRate.Value; s.Backlog() == 0 {
		d.DrainTime.Known = true
	} else if s.Backlog() < spare*longest {
		d.DrainTime = scalers.Known(time.Duration(s.Backlog() / spare * float64(time.Second)))
	}
}
