package tiers

import (
	"math"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// longestMargin is the seconds that a group stays clear of deletion, where records are kept for over twice that.
	longestMargin = 3600
	// floorFrom is the margins from deletion at which replicas are asked for. A group that keeps up never comes so near.
	floorFrom = 1.5
	// shortestSpan is the least seconds that replicas are given for any work.
	shortestSpan = 5
)

// Limits are how much of a partition a tier keeps. A zero field is no limit.
type Limits struct{ Seconds, Bytes float64 }

func (l Limits) seconds() float64 {
	if l.Seconds == 0 {
		return math.Inf(1)
	}
	return l.Seconds
}

// margin is how far clear of deletion to stay, where records last for so many seconds.
func margin(life float64) float64 { return min(life/2, longestMargin) }

// An expiry is what one limit means for one log. Times are seconds.
type expiry struct {
	// left is until the oldest unread record may go, and life how long a new one lasts.
	left, life float64
	// leaves returns the first offset that is still safe after a time.
	leaves func(seconds float64) float64
}

// arrivals is records a second. Before a second sample, the lag's own age tells.
func (l *Log) arrivals(now float64) float64 {
	if l.seconds > 0 {
		return l.arrived / l.seconds
	}
	_, most := l.age(now)
	return float64(l.End-l.Next) / max(most, 1)
}

// expiries yields one for each limit that is set and can be judged. Whole segments go, once their newest
// record is past a limit, so a record's own time and the bytes after it give the earliest that it can.
func (l *Log) expiries(limits Limits, now float64, yield func(expiry)) {
	if least, age := l.age(now); limits.Seconds > 0 && (least > 0 || !math.IsInf(age, 1)) {
		if !l.isClose(least, age) {
			age = least // a search is under way, and a guess would raise false alarms
		}
		yield(expiry{limits.Seconds - age, limits.Seconds, func(seconds float64) float64 {
			if seconds < limits.Seconds-age {
				return 0
			}
			return max(l.offsetAt(now+seconds-limits.Seconds), float64(l.Next+1))
		}})
	}
	if limits.Bytes > 0 && l.recordBytes > 0 {
		room, arrivals := limits.Bytes/l.recordBytes, l.arrivals(now)
		e := expiry{0, room / arrivals, func(seconds float64) float64 { return float64(l.End) + arrivals*seconds - room }}
		if spare := room - float64(l.End-l.Next); spare > 0 {
			e.left = spare / arrivals
		}
		yield(e)
	}
}

// A Standing is a group's place against its topics' retention.
type Standing struct {
	// Age is that of the oldest unread record.
	Age scalers.Optional[time.Duration]
	// Offload is the time until that leaves the broker's own disk for the remote tier.
	Offload scalers.Optional[time.Duration]
	// Remote has the lag in remote storage, if any, and the deadline of deletion.
	Remote Tier
	// Urgent says that the group has not held half its margin.
	Urgent bool
}

// Assess works out a read's standing.
func (h *History) Assess(logs []Log, at time.Time) (s Standing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, floor := unix(at), &s.Remote.Floor
	deletion, offload := math.Inf(1), math.Inf(1)
	var least, most float64
	var pace Pace
	for i := range logs {
		l := &logs[i]
		if l.Lag == 0 {
			pace.Add(0, l.arrivals(now))
			continue
		}
		youngest, oldest := l.age(now)
		least, most = max(least, youngest), max(most, oldest)
		if l.expiries(l.Local, now, func(e expiry) { offload = min(offload, e.left) }); l.Next < l.LocalStart {
			offload = 0
		}

		var keepUp, vital float64
		l.expiries(l.Kept, now, func(e expiry) {
			margin := margin(e.life)
			deletion, floor.Wake, s.Urgent = min(deletion, e.left), floor.Wake || e.left < margin, s.Urgent || e.left < margin/2
			if e.left >= floorFrom*margin || l.Stuck {
				return
			}
			work := min(l.Lag/float64(max(l.End-l.Next, 1)), 1)
			due := func(seconds float64) float64 { return (e.leaves(seconds) - float64(l.Next)) * work }
			// Half the margin is never spent, since a deletion cannot be undone.
			half := max(margin/2, shortestSpan)
			keepUp = max(keepUp, KeepUp(half, shortestSpan, func(seconds float64) float64 { return due(seconds + margin/2) }))
			vital = max(vital, min(keepUp, l.arrivals(now)))
			for span := 2 * half; span >= shortestSpan; span /= 2 {
				vital = max(vital, due(span)/span)
			}
		})
		pace.Add(keepUp, l.arrivals(now))
		floor.Vital, floor.VitalEach = floor.Vital+vital, max(floor.VitalEach, vital)
	}
	if most-least <= max(tolerance*least, leastTolerance) {
		s.Age = Seconds((least + most) / 2)
	}
	floor.Rate, floor.Goal = pace.Rate(), "Staying ahead of deletion"
	s.Offload, s.Remote.Left, s.Remote.Warning = Seconds(offload), Seconds(deletion), "Retention may delete the oldest unread record in %v."
	s.Remote.addRemote(logs, now)
	return s
}
