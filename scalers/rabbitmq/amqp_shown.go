package rabbitmq

import (
	"sync"
	"time"
)

// managementGrace is how long a read fails, rather than leave out what the management API last showed.
const managementGrace = 2 * time.Minute

// shown is what a source that is read over AMQP last showed.
type shown struct {
	mu sync.Mutex
	// least is the fewest messages that would agree with the management API's last figures, from at.
	least float64
	at    time.Time
	// idle says that the queue then had no message and no consumer.
	idle bool
	// readyAt is when AMQP alone last showed ready messages, and blankAt when it first showed none after that.
	readyAt, blankAt time.Time
	// noneReady says that its last answer had no ready message.
	noneReady bool
}

func (s *shown) record(r queueState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.least, s.at = max(r.unacked, min(r.ready, 1)), time.Now()
	s.idle = s.least == 0 && *r.consumers == 0
}

func (s *shown) wasIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.idle
}

// contradicts reports whether the ready messages alone would be less than the work last
// seen in flight. After managementGrace they are accepted, as the API may be gone for good.
func (s *shown) contradicts(q declared, expected bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at.IsZero() && expected {
		s.least, s.at = 1, time.Now()
	}
	return q.ready < s.least && time.Since(s.at) < managementGrace
}

// justHadReady reports whether the last answer had ready messages, and is recent enough to compare with. It needs mu.
func (s *shown) justHadReady() bool { return !s.noneReady && time.Since(s.readyAt) < statsKept }

// canJudgeBlank reports whether a blank answer would either change nothing, or be doubted by emptiedWithin.
func (s *shown) canJudgeBlank() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noneReady || s.justHadReady()
}

// emptiedWithin takes in an answer, and reports whether ready messages gave way to blank answers within the last period.
func (s *shown) emptiedWithin(period time.Duration, q declared) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch now := time.Now(); {
	case q.ready > 0:
		s.readyAt, s.blankAt = now, time.Time{}
	case !q.blank():
		s.blankAt = time.Time{}
	case s.justHadReady():
		s.blankAt = now
	}
	s.noneReady = q.ready == 0
	return time.Since(s.blankAt) < period
}
