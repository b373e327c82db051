package sqlquery

import (
	"context"
	"slices"
	"time"
)

const (
	// Distant is the round trip from which the network takes longer than a quick query.
	Distant = 20 * time.Millisecond
	// pipelineTime bounds the time slices that are sent together, and so how long one
	// query can wait behind the others.
	pipelineTime = time.Second
)

// A job is one read that waits for a connection.
type job struct {
	ctx    context.Context
	source *source
	done   chan Result
	plan   // as it was when the job joined the queue
}

// A lane is a kind of run. All but the first have only a share of the pool, so a quick
// query waits for no more than the time slices of those before it.
type lane int

const (
	quick      lane = iota // under a time slice
	quickRetry             // the same, after an overrun
	long                   // until the read's own deadline
	longRetry              // the same, after an overrun
	lanes
)

// poolParts gives each lane's share of the pool, as a divisor.
var poolParts = [lanes]int{quick: 1, quickRetry: 8, long: 4, longRetry: 8}

func (l lane) sliced() bool { return l == quick || l == quickRetry }

// A capacity is what the queue needs to know of the pool.
type capacity struct {
	size               int
	distant, pipelines bool
}

// costlyLimits says that each change of a session's limit takes a long round trip.
func (c capacity) costlyLimits() bool { return c.distant && !c.pipelines }

// A queue decides which jobs run next, and in which lane.
type queue struct {
	// waiting is in order of priority.
	waiting []*job
	running [lanes]int
	// recoveries counts the retries that have succeeded since the last overrun. Each widens
	// quickRetry, so that all are soon back once a lock is gone.
	recoveries int
}

// add keeps equal quick jobs in order of arrival. Others go newest first, as that one
// has time left to finish.
func (q *queue) add(j *job) {
	at := slices.IndexFunc(q.waiting, func(other *job) bool {
		order := j.compare(other.plan)
		return order < 0 || (order == 0 && !j.quick())
	})
	if at < 0 {
		at = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, at, j)
}

// remove reports whether the job was still waiting.
func (q *queue) remove(j *job) bool {
	at := slices.Index(q.waiting, j)
	if at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
	return at >= 0
}

func (q *queue) hasRoom(l lane, c capacity) bool {
	others := q.running[quickRetry] + q.running[long] + q.running[longRetry]
	share := max(c.size/poolParts[l], 1)
	if l == quickRetry {
		share += q.recoveries
	}
	return l == quick || (q.running[l] < share && others < max(c.size-1, 1))
}

// next finds the first job that may run. It chooses a time slice only where the pool
// is short, as a query that is stopped has run for nothing.
func (q *queue) next(c capacity) (at int, l lane, found bool) {
	crowd := c.size
	if c.costlyLimits() {
		crowd = 0
	} else if c.distant {
		crowd = 1
	}
	if len(q.waiting) > crowd && q.waiting[crowd].quick() {
		return 0, quick, true
	}
	for at, j := range q.waiting {
		whole, sliced := long, quick
		if j.overruns > 0 {
			whole, sliced = longRetry, quickRetry
		}
		if q.hasRoom(whole, c) {
			return at, whole, true
		} else if j.slice > 0 && q.hasRoom(sliced, c) {
			return at, sliced, true
		}
	}
	return 0, 0, false
}

// take returns the jobs for one connection, or none. The caller lowers running when they end.
func (q *queue) take(c capacity) ([]*job, lane) {
	at, l, found := q.next(c)
	if !found {
		return nil, l
	}
	end := at + 1
	if l == quick && c.distant && c.pipelines {
		for total := q.waiting[at].slice; end < len(q.waiting) && q.waiting[end].quick(); end++ {
			if total += q.waiting[end].slice; total > pipelineTime {
				break
			}
		}
	}
	jobs := slices.Clone(q.waiting[at:end])
	q.waiting = slices.Delete(q.waiting, at, end)
	q.running[l]++
	return jobs, l
}

// demand returns how many more connections would find jobs now, up to most.
func (q *queue) demand(c capacity, most int) (n int) {
	for trial := (queue{slices.Clone(q.waiting), q.running, q.recoveries}); n < most; n++ {
		if jobs, _ := trial.take(c); jobs == nil {
			break
		}
	}
	return n
}
