package rabbitmq

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// firstReport is how long a quorum queue's new leader may take to report its length.
	firstReport = 3 * statsInterval
	// statsSweep is how long the statistics may keep adding the old leader's length to it.
	statsSweep = 2*time.Minute + statsDelay
	// firstListing is how long a new source waits for a listing to check the statistics against.
	firstListing = 15 * time.Second
)

var errNewLeader = errors.New("may have just changed its leader or come back, and the broker's figures for it have not settled")

// A history is what a source has seen of its queues. After a quorum queue changes its leader,
// listings give its length as 0 for a while, and the statistics count it twice. Nothing in
// those replies says so, but the earlier reads do.
type history struct {
	mu     sync.Mutex
	queues map[string]*past
}

type past struct {
	first, seen time.Time
	// leastExcess is the least by which the statistics have exceeded a listing.
	leastExcess scalers.Optional[float64]
	// home is where the queue was last seen, and moved when it was first seen there after being elsewhere.
	home  string
	moved time.Time
	// upset is when it was last seen upset. A silent member that comes back brings
	// its old length into the statistics, however well they had agreed with the listing.
	upset time.Time
	// empty says that the last figure that was trusted was 0.
	empty bool
	// interrupted says that a read has failed since the last figure.
	interrupted bool
	// returned is when the queue was first seen after that, until it has shown messages.
	returned time.Time
}

// admit takes in a reading, and returns an error if it may not be the queue's length.
func (h *history) admit(r queueState) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.queues[r.Name]
	if p == nil {
		if h.queues == nil {
			h.queues = map[string]*past{}
		}
		p = &past{first: r.at, home: r.home(), interrupted: r.suspect}
		h.queues[r.Name] = p
	}
	// A listing that was held up may come after newer figures, and be the first to show a change.
	if r.at.After(p.seen) {
		p.seen = r.at
	}
	if p.home != r.home() {
		p.moved = p.seen
	}
	if r.anyUpset {
		p.upset = p.seen
	}
	if p.interrupted {
		p.returned = p.seen
	}
	if r.excess.Known && (!p.leastExcess.Known || r.excess.Value < p.leastExcess.Value) {
		p.leastExcess = r.excess
	}
	p.home, p.interrupted = r.home(), false
	empty := r.ready+r.unacked == 0
	switch {
	case r.Type != quorumType, empty && p.empty:
	case r.fromStats && !p.settled(r.queue), empty && min(r.at.Sub(p.moved), r.at.Sub(p.returned)) < firstReport:
		return errNewLeader
	default:
		p.returned = time.Time{}
	}
	p.empty = empty
	return nil
}

// settled reports whether a queue in the statistics is known to have had one leader since they were last swept.
func (p *past) settled(q *queue) bool {
	return q.Type != quorumType || p != nil && q.leader() == q.home() && p.home == q.home() && !q.upset() &&
		min(time.Since(p.moved), time.Since(p.upset)) > statsSweep && time.Since(p.first) >= p.probation()
}

// probation is how long after its first read the statistics are doubted, since the queue may have changed its leader just before.
func (p *past) probation() time.Duration {
	switch {
	case !p.leastExcess.Known:
		return firstListing
	case p.leastExcess.Value > 0:
		return statsSweep
	}
	return 0
}

func (h *history) settled(q *queue) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.queues[q.Name].settled(q)
}

// interrupt records that a queue, or with wholeVhost every queue, could not be read.
func (h *history) interrupt(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.queues[name]; p != nil {
		p.interrupted = true
	} else if name == wholeVhost {
		for _, p := range h.queues {
			p.interrupted = true
		}
	}
}

// heldMessages reports whether a queue had any when it was last read.
func (h *history) heldMessages(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.queues[name]
	return p != nil && !p.empty
}

// unlisted returns the queues that were read after the roster was taken and are in neither
// listing. It forgets those that the roster shows to be gone.
func (h *history) unlisted(counts, roster *listing) (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.queues, func(name string, p *past) bool {
		if counts.queue(name) != nil || roster.queue(name) != nil {
			return false
		}
		gone := p.empty && roster.at.After(p.seen) || roster.at.Sub(p.seen) > statsKept
		if !gone {
			names = append(names, name)
		}
		return gone
	})
	return names
}

func (h *history) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.queues, name)
}
