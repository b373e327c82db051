package pagecache

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// MaxAge is how long a broker's last report serves.
const MaxAge = 90 * time.Second

// An Assessment is a group's standing in its brokers' caches.
type Assessment struct {
	Split
	// Weakest is a broker whose figures are only as exact as Origin.
	Weakest int32
	// Capacity is the bytes that its cache holds, once an agent has seen that full.
	Capacity float64
}

// A standing is a group's place in one partition's cache.
type standing struct {
	// strays are those of diskRecords that were evicted out of order.
	diskRecords, diskBytes, strays float64
	// toEviction is seconds, and may be +Inf.
	toEviction float64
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

	var pace tiers.Pace
	toEviction := math.Inf(1)
	recordBytes, coldPartitions := map[int32]float64{}, 0.0
	for _, p := range positions {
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
		a.DiskLag, a.DiskBytes, a.StrayLag = a.DiskLag+s.diskRecords, a.DiskBytes+s.diskBytes, a.StrayLag+s.strays
		toEviction = min(toEviction, s.toEviction)
		if pace.Add(s.keepUp, s.arrivals); s.diskRecords > s.strays {
			recordBytes[p.Leader] += s.diskBytes / s.diskRecords
			coldPartitions++
		} else {
			a.TailArrivalRate += s.arrivals
		}
	}
	a.TailLag = max(a.TailLag-a.DiskLag, 0)
	a.TimeToEviction, a.KeepUpRate = tiers.Seconds(toEviction), pace.Rate()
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
		if l == nil || now-l.at > MaxAge.Seconds() || l.kernel == nil && l.capacity == 0 {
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

func (m *Model) catchUp(broker int32, group string, bytesPerRecord float64) tiers.CatchUp {
	c := tiers.CatchUp{Broker: broker, BytesPerRecord: bytesPerRecord}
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

	work := min(p.Lag/float64(p.End-p.Next), 1)
	edge := l.evictedTo(p.Partition)
	for _, part := range l.cold(now, p.Partition, p.Next, p.End) {
		if s.diskRecords, s.diskBytes = s.diskRecords+part.Records*work, s.diskBytes+part.Bytes; part.From >= edge {
			s.strays += part.Records * work
		}
	}
	s.diskRecords, s.strays = min(math.Round(s.diskRecords), p.Lag), min(math.Round(s.strays), p.Lag)
	if s.diskRecords > s.strays {
		// The horizon is no guide here: the group's own reads from disk drive it.
		s.toEviction, s.keepUp = 0, 2*s.arrivals
		return s
	}
	if s.diskRecords == 0 {
		s.diskBytes = 0
	}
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
	margin = min(margin, l.capacity/l.inflow/2)
	s.keepUp = work * tiers.KeepUp(margin, margin/4, func(seconds float64) float64 {
		return float64(r.offsetAt(l.horizonAt(now+seconds)) - max(p.Next, r.Start))
	})
	return s
}
