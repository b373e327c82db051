package faults

import (
	"slices"
	"sort"
	"sync"
	"time"
)

// truth is what the test knows of one queue. A write takes effect at some moment
// between its start and its acknowledgement, so the backlog is known within bounds.
type truth struct {
	sending, sent       total
	finishing, finished total
	// missing is when the queue surely did not exist.
	missing periods
	// redelivering is when a crash may have brought finished work back.
	redelivering periods
	// failingOver, if set, is when the last of the finished work may not show yet.
	failingOver *periods
	// stalled is when the queue may not have run. A figure that lags is not renewed then.
	stalled periods
}

// bounds returns the least and the most that the backlog can have been between two moments.
func (t *truth) bounds(from, to time.Time) (least, most int) {
	least, most = max(0, t.sent.at(from)-t.finishing.at(to)), t.sending.at(to)
	if t.redelivering.overlap(from, to) {
		return least, most
	}
	if t.failingOver != nil && t.failingOver.overlap(from, to) {
		return least, most - t.finished.back(from, 1)
	}
	return least, most - t.finished.at(from)
}

// A term is one queue in a trigger's sum.
type term struct {
	*truth
	// lag is how old the broker's own figure for it may be.
	lag time.Duration
	doubt
}

// A doubt is a scaler's refusal to believe a zero that its broker also gives while a queue has no leader.
type doubt struct {
	// words are in its error, which lasts so long.
	words string
	lasts time.Duration
	// echoes is how long after a fault the broker's figures can still mislead a new trigger.
	echoes time.Duration
	// always says that it follows each emptying of the queue, and not only a fault.
	always bool
	// nodesDown are faults that may cause it, though the trigger does not need those nodes.
	nodesDown []*periods
}

// A sum is the queues that one trigger counts.
type sum []term

func (s sum) bounds(from, to time.Time) (least, most int) {
	for _, t := range s {
		low, high := t.bounds(t.stalled.before(from, t.lag), to)
		least, most = least+low, most+high
	}
	return least, most
}

// missing reports whether none of the queues existed between two moments.
func (s sum) missing(from, to time.Time) bool {
	return !slices.ContainsFunc(s, func(t term) bool { return !t.missing.cover(from, to) })
}

// total is a count that only rises, with its history.
type total struct {
	mu     sync.Mutex
	times  []time.Time
	values []int
}

func (c *total) set(at time.Time, value int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.times, c.values = append(c.times, at), append(c.values, value)
}

func (c *total) at(moment time.Time) int { return c.back(moment, 0) }

// back returns the count as it was so many changes before a moment.
func (c *total) back(moment time.Time, changes int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	later := sort.Search(len(c.times), func(i int) bool { return c.times[i].After(moment) }) - changes
	if later <= 0 {
		return 0
	}
	return c.values[later-1]
}
