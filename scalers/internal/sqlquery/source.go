package sqlquery

import (
	"fmt"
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
	// took is the time of the last run that ended by itself, and overruns counts the
	// runs since then, which the database stopped.
	took     time.Duration
	overruns int
}

func (s *source) String() string {
	return fmt.Sprintf("query %.100s", strings.Join(strings.Fields(s.query), " "))
}

func (s *source) record(r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Stopped {
		s.overruns++
	} else {
		s.took, s.overruns = r.Took, 0
	}
}

// plan returns the time slice for the next run, or 0 if the query is known to need
// more than any. It is the first that holds twice the last run's time, and each
// overrun moves it to the next. After the longest comes the shortest, so a query
// that is quick again shows it at little cost.
func (s *source) plan() (slice time.Duration, overruns int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, slice := range timeSlices {
		if 2*s.took <= slice {
			return timeSlices[(i+s.overruns)%len(timeSlices)], s.overruns
		}
	}
	return 0, s.overruns
}
