package pagecache

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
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

// Apply states the three rules in the sample: records on disk weigh more, a group near
// eviction must finish enough to stay clear of it, and a catch-up keeps to its budget.
func (r Rules) Apply(a Assessment, s *scalers.Sample) {
	say := func(format string, args ...any) { s.Notes = append(s.Notes, fmt.Sprintf(format, args...)) }
	if s.Findings, s.OldestAge = a.Findings(), a.OldestAge; a.Origin == Unknown {
		say("It is not known what the broker has cached, so plain lag counts.")
		return
	}
	if s.ExtraWork = a.DiskLag * (r.DiskLagWeight - 1); s.ExtraWork > 0 {
		say("The broker must read %.0f of the backlog from disk, and each of those counts %v times.", a.DiskLag, r.DiskLagWeight)
	}
	if near := a.TimeToEviction.Known && a.TimeToEviction.Value < r.EvictionMargin; r.EvictionMargin > 0 && (near || a.KeepUpRate > 0) {
		floor := scalers.Floor{Rate: a.KeepUpRate, Wake: near, MaxConsumers: len(s.Partitions), Goal: "Staying in the cache"}
		if a.DiskLag > 0 {
			floor.Goal = "Getting back into the cache"
		} else if near {
			say("The oldest unread record leaves the broker's cache in %v, which is within evictionMargin.", a.TimeToEviction.Value.Round(time.Second))
		}
		s.Floors = append(s.Floors, floor)
	}
	if r.MaxCatchUpBytesPerSecond > 0 && len(a.CatchUps) > 0 {
		s.Caps = append(s.Caps, r.budget(a.Split))
	}
	if a.Capacity > 0 {
		say("The agent measures the pageCacheBytes of broker %d as %.0fMi.", a.Weakest, a.Capacity/(1<<20))
	}
}

// budget is the cap of the broker that has the least to spare.
func (r Rules) budget(s Split) scalers.Cap {
	records := func(c CatchUp) float64 { return budgetShare(c, r.MaxCatchUpBytesPerSecond) / max(c.BytesPerRecord, 1) }
	c := slices.MinFunc(s.CatchUps, func(a, b CatchUp) int { return cmp.Compare(records(a), records(b)) })
	return scalers.Cap{
		Name: "maxCatchUpBytesPerSecond", Rate: records(c) + s.TailArrivalRate,
		Why: fmt.Sprintf("leaves this group %v MiB a second of broker %s's disk", mebibytes(budgetShare(c, r.MaxCatchUpBytesPerSecond)), c.Broker),
	}
}

// budgetShare returns the bytes a second that a group may read. Groups decide
// apart from each other, so each takes only its part of what is spare, and gives
// up its part of any excess.
func budgetShare(c CatchUp, budget float64) float64 {
	total := c.Own + c.Others
	if total > budget {
		return c.Own * budget / total
	}
	return c.Own + (budget-total)/float64(c.OtherGroups+1)
}
