package tiers

import (
	"math"
	"sync"
	"time"
)

const (
	// A record's age is known well enough to within tolerance of it, or leastTolerance seconds. The middle is half as far off.
	tolerance, leastTolerance = 0.1, 5
	// A search goes back firstLookup seconds, and then by lookupFactor each time, so it reads little that is colder than the group's records.
	firstLookup, lookupFactor = 10, 8
	// Once in checkEvery, a lookup checks that records are stamped no more than skew seconds before they arrive.
	checkEvery, skew = time.Minute, 2.5
	// arrivalMemory is the seconds over which arrivals are averaged.
	arrivalMemory = 30
)

// A Partition names a log.
type Partition struct {
	Topic     string
	Partition int32
}

// A Log is one partition in one read of a group.
type Log struct {
	Partition
	Leader int32
	// Next is the oldest unread record, and End the end of the log. Lag is the work between them.
	Next, End int64
	Lag       float64
	// Stuck says that more replicas would not move it.
	Stuck bool
	// LocalStart is the first offset on the broker's own disk, or 0 if that is not known.
	LocalStart int64
	// LastEnd is End in the last sample, or negative if that did not have this log.
	LastEnd int64
	// Kept is how long its records stay in any tier, and Local on the broker's own disk if there is a remote one.
	Kept, Local Limits

	*track
}

// A track is what a History knows of one log.
type track struct {
	timeline
	// arrived is so many records in so many seconds, with the older weighing less.
	arrived, seconds float64
	// recordBytes is what one offset takes on disk, or 0.
	recordBytes float64
}

// A History follows a group's logs while it has lag, to tell how old its unread records are. Each sample
// dates the records that have arrived since the last for nothing. The rest take lookups by timestamp.
type History struct {
	mu     sync.Mutex
	tracks map[Partition]*track
	// checkedAt is when arrivals were last compared with timestamps. backdated says that they differed.
	checkedAt time.Time
	backdated bool
}

func unix(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// Observe joins a read's logs to their past. last is the time of the sample before. With no logs it forgets them.
func (h *History) Observe(logs []Log, last, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.tracks
	if len(logs) == 0 {
		h.tracks, h.checkedAt = nil, time.Time{}
		return
	} else if len(old) != len(logs) {
		h.tracks = make(map[Partition]*track, len(logs))
	}
	for i := range logs {
		l := &logs[i]
		if l.track = old[l.Partition]; l.track == nil || l.LastEnd < 0 {
			l.track = &track{}
		}
		if h.tracks[l.Partition] = l.track; l.LastEnd >= 0 {
			seconds := max(now.Sub(last).Seconds(), 0)
			kept := math.Exp(-seconds / arrivalMemory)
			l.arrived, l.seconds = l.arrived*kept+float64(max(l.End-l.LastEnd, 0)), l.seconds*kept+seconds
			if len(l.timeline) == 0 {
				h.sawEnd(l, l.LastEnd, last)
			}
		}
		h.sawEnd(l, l.End, now)
		l.trim(l.Next, func(earliest, latest float64) bool { return l.isClose(unix(now)-latest, unix(now)-earliest) })
	}
}

func (h *History) sawEnd(l *Log, end int64, at time.Time) {
	if h.backdated {
		l.add(mark{end, unix(at), math.Inf(-1), inherited})
	} else {
		l.add(mark{end, unix(at), unix(at), arrival})
	}
}

// isClose reports whether two ages are as good as one, both as an age and as a time until deletion.
func (l *Log) isClose(least, most float64) bool {
	return most-least <= max(tolerance*min(least, math.Abs(l.Kept.seconds()-least)), leastTolerance)
}

// age bounds that of the oldest unread record. The most may be +Inf.
func (l *Log) age(now float64) (least, most float64) {
	earliest, latest, _ := l.bounds(l.Next)
	return max(now-latest, 0), max(now-earliest, 0)
}

// A Lookup asks a log's leader for its first record from a time on.
type Lookup struct {
	*Log
	// Index is the log's among those of the read.
	Index int
	At    time.Time
}

// Lookups returns the next that would tell more of the oldest unread record, or of one that is near deletion.
func (h *History) Lookups(logs []Log, now time.Time) (lookups []Lookup) {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := unix(now)
	ask := func(i int, age float64) {
		lookups = append(lookups, Lookup{&logs[i], i, time.UnixMilli(int64(max(at-age, 0) * 1000))})
	}
	var oldest *Log
	var oldestAge float64
	surely := map[string]float64{} // by topic, the age that some unread record has
	for i := range logs {
		if l := &logs[i]; l.Lag > 0 {
			least, _ := l.age(at)
			if surely[l.Topic] = max(surely[l.Topic], least); least >= oldestAge {
				oldest, oldestAge = l, least
			}
		}
	}
	for i := range logs {
		l := &logs[i]
		least, most := l.age(at)
		kept := l.Kept.seconds()
		switch _, _, basis := l.bounds(l.Next); {
		case l.Lag == 0:
		case math.IsInf(most, 1):
			ask(i, max(least*lookupFactor, firstLookup))
		case !l.isClose(least, most) && (!l.isClose(surely[l.Topic], most) || most > kept-2*margin(kept)):
			ask(i, math.Sqrt(max(least, 1)*most))
		case l == oldest && basis == arrival && h.checkedAt.Before(now.Truncate(checkEvery)): // all groups' checks share a request
			ask(i, most+skew)
		}
	}
	return lookups
}

// Learn takes the answer to a lookup at a time: an offset with its record's timestamp, or a negative
// one if no record is that new. It reports whether further lookups can be of use.
func (h *History) Learn(l *Log, at time.Time, offset int64, stamp, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := mark{offset, unix(at), max(unix(stamp), unix(at)), stamped}
	switch {
	case offset < 0 && at.UnixMilli() == 0: // the records have no timestamps
		return false
	case offset < 0:
		m = mark{l.End, unix(at), math.Inf(-1), inherited}
	case at.UnixMilli() == 0: // the offsets before the first record are a gap
		m.offset = min(offset, l.Next)
	}
	if earliest, _, basis := l.bounds(l.Next); basis == arrival && m.before < earliest {
		if h.checkedAt = now; m.offset > l.Next {
			h.backdated = true
			for _, t := range h.tracks {
				t.timeline = nil
			}
			l.timeline = nil
		}
	}
	l.add(m)
	return true
}

// Weigh takes the bytes that a log has on its leader's disk, from an offset on.
func (h *History) Weigh(l *Log, bytes, from int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if bytes > 0 && l.End > from {
		l.recordBytes = float64(bytes) / float64(l.End-from)
	}
}
