// Package tiers holds what is the same wherever a broker keeps a group's unread records: in its
// page cache, on its disk, or in remote storage. Reading from a lower tier costs more, and records
// leave each tier at a deadline. From the last one they are deleted. It does no I/O and reads no clock.
package tiers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Tier is a group's standing in one of those places.
type Tier struct {
	// Name follows "read from".
	Name string
	// Lag is the unread records in it, of which each counts Weight times.
	Lag, Weight float64
	Budget
	Deadline
}

// A Budget bounds all groups' reads from a tier.
type Budget struct {
	// Key sets BytesPerSecond, which is for each broker. 0 is no budget.
	Key            string
	BytesPerSecond float64
	// CatchUps has an entry for each broker that holds some of the tier's lag.
	CatchUps []CatchUp
	// OtherArrivals is the records a second that arrive in partitions with no lag in the tier.
	OtherArrivals float64
}

// A CatchUp is one broker's reads from a tier.
type CatchUp struct {
	Broker int32
	// Own is this group's bytes a second, and Others those of OtherGroups more.
	Own, Others float64
	OtherGroups int
	// BytesPerRecord is what this broker reads, on average, for each record that
	// the group takes from the tier on any broker.
	BytesPerRecord float64
}

// A Deadline is when the oldest unread record leaves a tier, and what it takes to stay ahead of that.
type Deadline struct {
	// Left is unknown if that will not happen at today's rates.
	Left scalers.Optional[time.Duration]
	// Floor is asked for if it has a Rate or wakes the workload.
	Floor scalers.Floor
	// Warning, if set, is a sentence with a verb for Left. It is said while the Floor wakes.
	Warning string
}

// Apply states the tier's weight, deadline and budget in a sample.
func (t Tier) Apply(s *scalers.Sample) {
	if extra := t.Lag * (t.Weight - 1); extra > 0 {
		s.ExtraWork += extra
		Say(s, "The broker must read %.0f of the backlog from %s, and each of those counts %v times.", t.Lag, t.Name, t.Weight)
	}
	if floor := t.Floor; floor.Wake || floor.Rate > 0 {
		if s.Assignor != 0 {
			floor.MaxConsumers = len(s.Partitions)
		} else {
			floor.VitalEach = 0 // any consumer can take any record
		}
		if s.Floors = append(s.Floors, floor); floor.Wake && t.Warning != "" {
			Say(s, t.Warning, t.Left.Value.Round(time.Second))
		}
	}
	if t.BytesPerSecond > 0 && len(t.CatchUps) > 0 {
		records := func(c CatchUp) float64 { return t.share(c) / max(c.BytesPerRecord, 1) }
		c := slices.MinFunc(t.CatchUps, func(a, b CatchUp) int { return cmp.Compare(records(a), records(b)) })
		s.Caps = append(s.Caps, scalers.Cap{
			Name: t.Key, Rate: records(c) + t.OtherArrivals,
			Why: fmt.Sprintf("leaves this group %v MiB a second of broker %d's %s", Mebibytes(t.share(c)), c.Broker, t.Name),
		})
	}
}

// share returns the bytes a second that a group may read. Groups decide apart from
// each other, so each takes only its part of what is spare, and gives up its part of any excess.
func (b Budget) share(c CatchUp) float64 {
	total := c.Own + c.Others
	if total > b.BytesPerSecond {
		return c.Own * b.BytesPerSecond / total
	}
	return c.Own + (b.BytesPerSecond-total)/float64(c.OtherGroups+1)
}

// Say adds a note to a sample.
func Say(s *scalers.Sample, format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Mebibytes writes a size to one decimal.
func Mebibytes(bytes float64) string {
	return strconv.FormatFloat(math.Round(bytes/(1<<20)*10)/10, 'f', -1, 64)
}

// Seconds returns a span that is unknown for +Inf. It stops at about 30 years, well short of overflow.
func Seconds(seconds float64) scalers.Optional[time.Duration] {
	if math.IsInf(seconds, 1) {
		return scalers.Optional[time.Duration]{}
	}
	return scalers.Known(time.Duration(min(max(seconds, 0), 1e9) * float64(time.Second)))
}

// TimeLeft returns the finding of a Deadline's Left, if that is known.
func TimeLeft(detail *scalers.Detail, left scalers.Optional[time.Duration]) []scalers.Finding {
	if !left.Known {
		return nil
	}
	return []scalers.Finding{{Detail: detail, Number: left.Value.Seconds(), Text: left.Value.Round(time.Second).String()}}
}
