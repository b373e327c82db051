package pagecache

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// Rules is a trigger's choice of how to act on a Split.
type Rules struct {
	// EvictionMargin is the time to eviction below which the workload wakes.
	EvictionMargin time.Duration
	// DiskLagWeight is how many cached records one on disk counts for.
	DiskLagWeight float64
	// MaxCatchUpBytesPerSecond, above 0, is each broker's budget for disk reads.
	MaxCatchUpBytesPerSecond float64
}

// Apply states the cache and the disk in the sample as tiers: a group near eviction must finish enough
// to stay clear of it, records on disk weigh more, and a catch-up keeps to its budget.
func (r Rules) Apply(a Assessment, s *scalers.Sample) {
	if s.Findings = a.Findings(); a.Origin == Unknown {
		tiers.Say(s, "It is not known what the broker has cached, so plain lag counts.")
		return
	}
	disk := tiers.Tier{
		Name: "disk", Lag: a.DiskLag - a.StrayLag, Weight: r.DiskLagWeight,
		Budget: tiers.Budget{Key: "maxCatchUpBytesPerSecond", BytesPerSecond: r.MaxCatchUpBytesPerSecond, CatchUps: a.CatchUps, OtherArrivals: a.TailArrivalRate},
	}
	disk.Apply(s)
	if r.EvictionMargin > 0 {
		cache := tiers.Tier{Deadline: tiers.Deadline{
			Left:    a.TimeToEviction,
			Floor:   scalers.Floor{Rate: a.KeepUpRate, Wake: a.TimeToEviction.Known && a.TimeToEviction.Value < r.EvictionMargin, Goal: "Staying in the cache"},
			Warning: "The oldest unread record leaves the broker's cache in %v, which is within evictionMargin.",
		}}
		if disk.Lag > 0 {
			cache.Floor.Goal, cache.Warning = "Getting back into the cache", ""
		}
		cache.Apply(s)
	}
	if a.StrayLag > 0 {
		tiers.Say(s, "%.0f of the disk lag left the cache out of order, and ask for no more replicas.", a.StrayLag)
	}
	if a.Capacity > 0 {
		tiers.Say(s, "The agent measures the pageCacheBytes of broker %d as %.0fMi.", a.Weakest, a.Capacity/(1<<20))
	}
}
