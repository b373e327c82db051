package tiers

import (
	"cmp"
	"math"
	"slices"
)

// A timeline bounds the times of one log's records, in Unix seconds. A record's time is the
// latest timestamp up to it, which is what retention goes by, so times never fall as offsets rise.
type timeline []mark

// A mark says that the records below an offset are older than before, and the rest no older than from.
type mark struct {
	offset       int64
	before, from float64
	origin       origin
}

// An origin is what a mark's from rests on, the weakest first.
type origin int8

const (
	// inherited is that of an earlier mark.
	inherited origin = iota
	// arrival is when the log was seen to end there, which holds if producers stamp records as they send them.
	arrival
	// stamped is the record's own timestamp.
	stamped
)

// after returns the index of the first mark above an offset.
func (t timeline) after(offset int64) int {
	i, _ := slices.BinarySearchFunc(t, offset+1, func(m mark, offset int64) int { return cmp.Compare(m.offset, offset) })
	return i
}

// add takes a mark. What it says holds for its neighbours too, and what they say for it.
func (t *timeline) add(m mark) {
	i := t.after(m.offset)
	if i == 0 || (*t)[i-1].offset < m.offset {
		*t = slices.Insert(*t, i, m)
	} else if same := &(*t)[i-1]; m.origin == stamped || same.origin != stamped && m.from > same.from {
		*same = mark{m.offset, min(m.before, same.before), m.from, m.origin}
	} else {
		same.before = min(m.before, same.before)
	}
	marks := *t
	for i := 1; i < len(marks); i++ {
		if older, next := marks[i-1], &marks[i]; next.origin != stamped && next.from < older.from {
			next.from, next.origin = older.from, inherited
		}
		j := len(marks) - i
		marks[j-1].before = min(marks[j-1].before, marks[j].before)
	}
}

// bounds returns the earliest and the latest time that a record can have. Either may be infinite.
func (t timeline) bounds(offset int64) (earliest, latest float64, basis origin) {
	earliest, latest = math.Inf(-1), math.Inf(1)
	i := t.after(offset)
	if i < len(t) {
		latest = t[i].before
	}
	if i > 0 {
		if earliest, basis = t[i-1].from, t[i-1].origin; basis == stamped && t[i-1].offset == offset {
			latest = earliest
		}
	}
	return earliest, max(earliest, latest), basis
}

// offsetAt estimates the first offset that is no older than a time, with records evenly spread between marks.
func (t timeline) offsetAt(at float64) float64 {
	for i, m := range t {
		switch {
		case at > m.from && (i+1 < len(t)):
		case i == 0 || at >= m.before:
			return float64(m.offset)
		case math.IsInf(t[i-1].from, -1):
			return float64(t[i-1].offset)
		default:
			last := t[i-1]
			return float64(last.offset) + float64(m.offset-last.offset)*max(at-last.from, 0)/max(m.before-last.from, 1e-3)
		}
	}
	return 0
}

// trim drops the marks that no offset from next on needs. near reports whether two times need none between them.
func (t *timeline) trim(next int64, near func(earliest, latest float64) bool) {
	marks := (*t)[max(t.after(next)-1, 0):]
	kept := (*t)[:0]
	for i, m := range marks {
		if i == 0 || i+1 == len(marks) || !near(kept[len(kept)-1].from, marks[i+1].before) {
			kept = append(kept, m)
		}
	}
	*t = kept
}
