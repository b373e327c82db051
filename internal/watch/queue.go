package watch

import "time"

// A readQueue gathers sources into batches. A lone request goes at once; in a crowd,
// batches start a gap apart, so that a flood of calls is no flood of requests.
type readQueue struct {
	gap time.Duration

	waiting   []*sharedSource
	running   int
	lastStart time.Time
	lastSize  int
}

// hold returns how long the next batch must wait. A batch that is still running
// delays it by no more than the gap.
func (q *readQueue) hold(now time.Time) time.Duration {
	if q.running == 0 && q.lastSize <= 1 {
		return 0
	}
	return q.lastStart.Add(q.gap).Sub(now)
}

func (q *readQueue) take(now time.Time) []*sharedSource {
	sources := q.waiting
	q.waiting, q.lastStart, q.lastSize = nil, now, len(sources)
	q.running++
	return sources
}
