package watch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// levels sorts sources by how long their reads take. Level 0 is within the quantum,
	// and each further level allows four times as long. The last has no bound.
	levels = 4
	// Levels from slowLevel on share three quarters of the slots.
	slowLevel = 2
	// The quantum is leastQuantum plus three times the client's fastest recent read,
	// so that distance alone makes no source slow.
	leastQuantum   = 100 * time.Millisecond
	slowestFastest = 600 * time.Millisecond
	fastestMemory  = time.Minute
	reviewEvery    = leastQuantum / 4
)

var errPreempted = errors.New("the read made way for quicker ones")

// slots bounds the reads that run at once on one client, as a multilevel feedback
// queue. Quicker sources go first, and a read that overruns its level while they
// wait is cancelled and moves down. So slow sources, however many, delay a quick one
// only for as long as it takes to find them out.
type slots struct {
	limit int

	mu      sync.Mutex
	waiting [levels * ranksPerLevel][]*ticket
	running []*ticket
	review  *time.Timer // nil unless a read waits that another may have to make way for
	// fastest is the shortest good read in this period and in the one before.
	fastest     [2]time.Duration
	periodStart time.Time
}

const (
	// Within a level, tried sources rank before new ones, and calls before polls.
	ranksPerLevel = 4
	// Each rank is worth rankLead of waiting, so that a busy client starves none.
	rankLead = 2 * time.Second
)

// A ticket is one read's turn.
type ticket struct {
	level     int
	due       time.Time
	granted   chan struct{}
	began     time.Time
	cancel    context.CancelCauseFunc // nil while the read cannot be preempted
	preempted bool
}

// newSlots takes the time that the login took as its first measure of distance.
func newSlots(limit int, login time.Duration) *slots {
	return &slots{limit: max(limit, 1), fastest: [2]time.Duration{slowestFastest, login}, periodStart: time.Now()}
}

// take waits for a slot.
func (s *slots) take(level int, untried, poll bool) *ticket {
	rank := level * ranksPerLevel
	if untried {
		rank += 2
	}
	if poll {
		rank++
	}
	t := &ticket{level: level, due: time.Now().Add(time.Duration(rank) * rankLead), granted: make(chan struct{})}
	s.mu.Lock()
	s.waiting[rank] = append(s.waiting[rank], t)
	s.grant()
	s.mu.Unlock()
	<-t.granted
	return t
}

// begin starts the ticket's clock. From then on, cancel may be called with errPreempted.
func (s *slots) begin(t *ticket, cancel context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.began, t.cancel = time.Now(), cancel
}

// release frees the slot, and returns the level for the source's next read.
func (s *slots) release(t *ticket, succeeded bool) (level int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = slices.DeleteFunc(s.running, func(other *ticket) bool { return other == t })
	defer s.grant()
	if t.began.IsZero() {
		return t.level
	}
	took := time.Since(t.began)
	if succeeded {
		s.noteSuccess(took)
		// One late read may be chance, so it costs one level at most.
		return min(s.levelOf(took), t.level+1)
	}
	if t.preempted {
		return max(s.levelOf(took), t.level+1)
	}
	return s.levelOf(took)
}

func (s *slots) noteSuccess(took time.Duration) {
	if time.Since(s.periodStart) > fastestMemory {
		s.fastest, s.periodStart = [2]time.Duration{took, s.fastest[0]}, time.Now()
	}
	s.fastest[0] = min(s.fastest[0], took)
}

func (s *slots) levelOf(took time.Duration) (level int) {
	bound := leastQuantum + 3*min(s.fastest[0], s.fastest[1], slowestFastest)
	for ; level < levels-1 && took > bound; bound *= 4 {
		level++
	}
	return level
}

// grant hands out the free slots.
func (s *slots) grant() {
	for len(s.running) < s.limit {
		queue := s.next()
		if queue == nil {
			break
		}
		t := (*queue)[0]
		(*queue)[0] = nil
		*queue, s.running = (*queue)[1:], append(s.running, t)
		close(t.granted)
	}
	canPreempt := s.waiting[:(levels-1)*ranksPerLevel]
	if s.review == nil && slices.ContainsFunc(canPreempt, func(queue []*ticket) bool { return len(queue) > 0 }) {
		s.review = time.AfterFunc(reviewEvery, s.preempt)
	}
}

// next returns the queue whose first ticket is due soonest and may run, or nil.
func (s *slots) next() (best *[]*ticket) {
	ranks := slowLevel * ranksPerLevel
	if s.roomForSlow() {
		ranks = len(s.waiting)
	}
	for rank := range ranks {
		if queue := &s.waiting[rank]; len(*queue) > 0 && (best == nil || (*queue)[0].due.Before((*best)[0].due)) {
			best = queue
		}
	}
	return best
}

func (s *slots) roomForSlow() bool {
	slow := 0
	for _, t := range s.running {
		if t.level >= slowLevel {
			slow++
		}
	}
	return slow < max(s.limit*3/4, 1)
}

// preempt cancels, for each read that waits, one that has overrun both its own level
// and the waiting read's. The youngest go first, as they lose the least work.
func (s *slots) preempt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rank, queue := range s.waiting {
		wanted, level := len(queue), rank/ranksPerLevel
		for _, t := range slices.Backward(s.running) {
			if wanted > 0 && t.cancel != nil && s.levelOf(time.Since(t.began)) > max(t.level, level) {
				t.cancel(errPreempted)
				t.cancel, t.preempted = nil, true
				wanted--
			}
		}
	}
	s.review = nil
	s.grant()
}
