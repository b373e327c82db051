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
	waiting map[class][]*ticket // no queue is empty
	running []*ticket
	review  *time.Timer // nil unless a read waits
	// fastest is the shortest good read in this period and in the one before.
	fastest     [2]time.Duration
	periodStart time.Time
}

// A class is a kind of read, with a queue of its own.
type class struct {
	level int
	// proven says that the source's last reading was good, and poll that no call waits for this one.
	proven, poll bool
}

// lead is how much longer than the first class this one waits, so that a busy client
// starves none. A source that is not proven comes after proven ones a level down.
func (c class) lead() time.Duration {
	lead := time.Duration(c.level) * 8 * time.Second
	if !c.proven {
		lead += 12 * time.Second
	}
	if c.poll {
		lead += 2 * time.Second
	}
	return lead
}

// A ticket is one read's turn.
type ticket struct {
	class
	due       time.Time
	granted   chan struct{}
	began     time.Time
	cancel    context.CancelCauseFunc // nil while the read cannot be preempted
	preempted bool
}

// newSlots takes the time that the login took as its measure of distance, until a read succeeds.
func newSlots(limit int, login time.Duration) *slots {
	return &slots{limit: max(limit, 1), waiting: map[class][]*ticket{}, fastest: [2]time.Duration{login, login}}
}

// take waits for a slot.
func (s *slots) take(c class) *ticket {
	t := &ticket{class: c, due: time.Now().Add(c.lead()), granted: make(chan struct{})}
	s.mu.Lock()
	s.waiting[c] = append(s.waiting[c], t)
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
	if s.periodStart.IsZero() {
		s.fastest, s.periodStart = [2]time.Duration{took, took}, time.Now()
	} else if time.Since(s.periodStart) > fastestMemory {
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
		t := s.next()
		if t == nil {
			break
		}
		if s.waiting[t.class] = s.waiting[t.class][1:]; len(s.waiting[t.class]) == 0 {
			delete(s.waiting, t.class)
		}
		s.running = append(s.running, t)
		close(t.granted)
	}
	if s.review == nil && len(s.waiting) > 0 {
		s.review = time.AfterFunc(reviewEvery, s.preempt)
	}
}

// next returns the ticket that is due soonest of those that may run, or nil.
func (s *slots) next() (best *ticket) {
	slowMayRun := s.roomForSlow()
	for c, queue := range s.waiting {
		if (c.level < slowLevel || slowMayRun) && (best == nil || queue[0].due.Before(best.due)) {
			best = queue[0]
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

// preempt cancels a read for each that waits, where one must make way. The youngest go
// first, as they lose the least work.
func (s *slots) preempt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, queue := range s.waiting {
		wanted := len(queue)
		for _, t := range slices.Backward(s.running) {
			if wanted > 0 && s.makesWay(t, c) {
				t.cancel(errPreempted)
				t.cancel, t.preempted = nil, true
				wanted--
			}
		}
	}
	s.review = nil
	s.grant()
}

// makesWay reports whether t has overrun both its own level and the waiting class's. A
// proven source gets a level more against others, whose logins may be what delays it.
func (s *slots) makesWay(t *ticket, waiting class) bool {
	allowed := max(t.level, waiting.level)
	if t.proven && !waiting.proven {
		allowed++
	}
	return t.cancel != nil && s.levelOf(time.Since(t.began)) > allowed
}
