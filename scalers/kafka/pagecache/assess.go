package pagecache

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// MaxAge is how long a broker's last report serves.
const MaxAge = 90 * time.Second

// An Assessment is a group's standing in its brokers' caches.
type Assessment struct {
	Split
	// OldestAge estimates how long ago the oldest unread record was written.
	OldestAge scalers.Optional[time.Duration]
	// Weakest is a broker whose figures are only as exact as Origin.
	Weakest int32
	// Capacity is the bytes that its cache holds, once an agent has seen that full.
	Capacity float64
}

// A standing is a group's place in one partition's cache.
type standing struct {
	diskRecords, diskBytes float64
	// age and toEviction are seconds. toEviction may be +Inf.
	age, toEviction float64
	// arrivals and keepUp are records a second.
	arrivals, keepUp float64
}

// Assess splits a group's lag, and notes its offsets as Commit does. margin is how
// far clear of eviction the group is to stay.
func (m *Model) Assess(at time.Time, group string, positions []Position, margin time.Duration) Assessment {
	now := m.seconds(at)
	var a Assessment
	if a.Origin, a.Weakest = m.weakest(now, positions); a.Origin == Unknown {
		return a
	}
	if l := m.ledgers[a.Weakest]; l.kernel != nil && l.fullAt > 0 {
		a.Capacity = l.capacity
	}

	standings := make([]standing, len(positions))
	age, toEviction, pressure := 0.0, math.Inf(1), 0.0
	recordBytes, coldPartitions := map[int32]float64{}, 0.0
	for i, p := range positions {
		l := m.ledgers[p.Leader]
		a.TailLag += p.Lag
		if l == nil || l.replicas[p.Partition] == nil {
			continue // made since the last report
		}
		c := m.advance(now, cursorKey{group, p.Partition}, p.Leader, p.Next)
		if c != nil {
			c.assessedAt = now
		}
		s := l.stand(now, p, c, margin.Seconds())
		standings[i] = s
		a.DiskLag, a.DiskBytes = a.DiskLag+s.diskRecords, a.DiskBytes+s.diskBytes
		age, toEviction = max(age, s.age), min(toEviction, s.toEviction)
		if s.keepUp > 0 && s.arrivals > 0 {
			pressure = max(pressure, min(s.keepUp/s.arrivals, 1))
		}
		if s.diskRecords > 0 {
			recordBytes[p.Leader] += s.diskBytes / s.diskRecords
			coldPartitions++
		} else {
			a.TailArrivalRate += s.arrivals
		}
	}
	a.TailLag = max(a.TailLag-a.DiskLag, 0)
	a.OldestAge = scalers.Known(duration(age))
	if !math.IsInf(toEviction, 1) {
		a.TimeToEviction = scalers.Known(duration(toEviction))
	}
	// Consumers cannot be aimed at the partitions in danger: the rest take their share.
	for _, s := range standings {
		a.KeepUpRate += max(s.keepUp, pressure*s.arrivals)
	}
	for _, broker := range slices.Sorted(maps.Keys(recordBytes)) {
		a.CatchUps = append(a.CatchUps, m.catchUp(broker, group, recordBytes[broker]/coldPartitions))
	}
	return a
}

// weakest returns the least exact origin among the leaders of lagging partitions,
// or of all if none lags.
func (m *Model) weakest(now float64, positions []Position) (origin Origin, broker int32) {
	lags := slices.ContainsFunc(positions, func(p Position) bool { return p.Lag > 0 })
	origin = Unknown
	for _, p := range positions {
		if lags && p.Lag == 0 {
			continue
		}
		l := m.ledgers[p.Leader]
		if l == nil || now-l.at > MaxAge.Seconds() || l.kernel == nil && m.configured == 0 {
			return Unknown, p.Leader
		}
		switch r := l.replicas[p.Partition]; {
		case lags && r != nil && !r.located:
			return Unknown, p.Leader
		case l.kernel == nil:
			origin, broker = FromModel, p.Leader
		case origin == Unknown:
			origin, broker = FromAgent, p.Leader
		}
	}
	return origin, broker
}

func (m *Model) catchUp(broker int32, group string, bytesPerRecord float64) CatchUp {
	c := CatchUp{Broker: strconv.Itoa(int(broker)), BytesPerRecord: bytesPerRecord}
	for name, rate := range m.diskReads[broker] {
		if name == group {
			c.Own = rate
		} else {
			c.Others, c.OtherGroups = c.Others+rate, c.OtherGroups+1
		}
	}
	return c
}

// stand works out one partition's standing. c is nil if the group has not lagged.
func (l *ledger) stand(now float64, p Position, c *cursor, margin float64) standing {
	r := l.replicas[p.Partition]
	s := standing{toEviction: math.Inf(1), arrivals: float64(r.End-r.offsetAt(l.at-rateWindow)) / rateWindow}
	if p.Lag <= 0 || p.End <= p.Next {
		return s
	}
	written := r.writtenAt(p.Next)
	s.age = max(now-written, 0)

	work := min(p.Lag/float64(p.End-p.Next), 1)
	for _, part := range l.cold(now, p.Partition, p.Next, p.End) {
		s.diskRecords, s.diskBytes = s.diskRecords+part.Records*work, s.diskBytes+part.Bytes
	}
	if s.diskRecords = min(math.Round(s.diskRecords), p.Lag); s.diskRecords > 0 {
		// The horizon is no guide here: the group's own reads from disk drive it.
		s.toEviction, s.keepUp = 0, 2*s.arrivals
		return s
	}
	s.diskBytes = 0
	if l.inflow == 0 {
		return s
	}

	// The record sinks as bytes come in after it, and the group climbs as it reads.
	depth, sinking := l.depth(written), l.inflow
	if c != nil && c.last.at-c.older.at >= cursorWindow/2 {
		before := l.depth(r.writtenAt(c.older.offset))
		if p.Next >= r.End {
			before += l.inflow * (now - l.at)
		}
		sinking -= (before - depth) / (c.last.at - c.older.at)
	}
	if sinking > l.inflow/50 {
		s.toEviction = max(l.roomAt(now)-depth, 0) / sinking
	}
	s.keepUp = l.keepUp(now, r, p.Next, margin) * work
	return s
}

// keepUp returns the rate that reads, within margin, whatever would be evicted
// within twice that. Under steady writes this is nothing at two margins from
// eviction, the rate of arrival at one, and twice that at none, so a group settles
// one margin clear. The shorter spans meet the deadline of a burst.
func (l *ledger) keepUp(now float64, r *replica, next int64, margin float64) float64 {
	margin = min(margin, l.capacity/l.inflow/2)
	if margin <= 0 {
		return 0
	}
	rate := 0.0
	for _, span := range []float64{margin, margin / 2, margin / 4} {
		due := r.offsetAt(l.horizonAt(now+2*span)) - max(next, r.Start)
		rate = max(rate, float64(due)/span)
	}
	return rate
}
