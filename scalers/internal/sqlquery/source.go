package sqlquery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// timeSlices are the limits under which a query runs while others need the pool.
var timeSlices = [...]time.Duration{50 * time.Millisecond, 200 * time.Millisecond, 800 * time.Millisecond}

// A source is one query, and what the pool has learned about it.
type source struct {
	query   string
	timeout time.Duration

	mu sync.Mutex
	// needs is twice the time of the last run that ended by itself, and overruns counts
	// the runs since then, which the database stopped.
	needs    time.Duration
	overruns int
}

func (s *source) String() string {
	return fmt.Sprintf("query %.100s", strings.Join(strings.Fields(s.query), " "))
}

// record takes the outcome of a run under limit.
func (s *source) record(r Result, limit time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Stopped {
		s.overruns++
	} else {
		// The limit was enough, whatever delays on the way have added to Took.
		s.needs, s.overruns = min(max(2*r.Took, 1), limit), 0
	}
}

// A plan is how a source's next run is to be treated.
type plan struct {
	// slice is 0 if the query is known to need more than any.
	slice    time.Duration
	overruns int
	untried  bool
}

// plan takes the first time slice that is enough, and the next for each overrun. After
// the longest comes the shortest, so a query that is quick again shows it at little cost.
func (s *source) plan() plan {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := plan{overruns: s.overruns, untried: s.needs == 0}
	if i := slices.IndexFunc(timeSlices[:], func(slice time.Duration) bool { return slice >= s.needs }); i >= 0 {
		p.slice = timeSlices[(i+s.overruns)%len(timeSlices)]
	}
	return p
}

func (p plan) quick() bool { return p.overruns == 0 && p.slice > 0 }

// compare puts the fewest overruns first, and then the query that should end soonest.
func (p plan) compare(other plan) int {
	return cmp.Or(cmp.Compare(p.overruns, other.overruns), cmp.Compare(p.expected(), other.expected()))
}

func (p plan) expected() time.Duration {
	switch {
	case p.slice == 0:
		return time.Hour
	case p.untried:
		return time.Second + p.slice
	}
	return p.slice
}
