package faults

import (
	"slices"
	"sync"
	"time"
)

// periods is a growing set of time spans. The zero value is empty.
type periods struct {
	mu    sync.Mutex
	spans []span
}

// A span with no end is still going on.
type span struct{ from, to time.Time }

func (p *periods) add(from, to time.Time) (index int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spans = append(p.spans, span{from, to})
	return len(p.spans) - 1
}

// begin opens a span now. It ends grace after the call of end.
func (p *periods) begin(grace time.Duration) (end func()) {
	index := p.add(time.Now(), time.Time{})
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spans[index].to = time.Now().Add(grace)
	}
}

func (p *periods) overlap(from, to time.Time) bool {
	return p.any(func(s span) bool { return !s.from.After(to) && s.lastsUntil(from) })
}

func (p *periods) cover(from, to time.Time) bool {
	return p.any(func(s span) bool { return !s.from.After(from) && s.lastsUntil(to) })
}

// before returns the moment d before another, where time inside the periods does not count.
func (p *periods) before(moment time.Time, d time.Duration) time.Time {
	if d == 0 {
		return moment
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	lastEndFirst := func(a, b span) int { return b.endBy(moment).Compare(a.endBy(moment)) }
	for _, s := range slices.SortedFunc(slices.Values(p.spans), lastEndFirst) {
		if !s.from.Before(moment) {
			continue
		}
		outside := moment.Sub(s.endBy(moment))
		if outside >= d {
			break
		}
		moment, d = s.from, d-outside
	}
	return moment.Add(-d)
}

// lastEnd is when the latest span ends, or zero.
func (p *periods) lastEnd() (end time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spans) > 0 {
		end = p.spans[len(p.spans)-1].to
	}
	return end
}

func (p *periods) any(match func(span) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.spans, match)
}

func (s span) lastsUntil(t time.Time) bool { return s.to.IsZero() || !s.to.Before(t) }

func (s span) endBy(t time.Time) time.Time {
	if s.lastsUntil(t) {
		return t
	}
	return s.to
}
