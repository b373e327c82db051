package watch

import "time"

// A lane gathers feeds into batches. A lone request goes at once; in a crowd,
// batches start a gap apart, so that a flood of calls is no flood of requests.
type lane struct {
	gap time.Duration

	waiting   []*feed
	running   int
	lastStart time.Time
	lastSize  int
}

// hold returns how long the next batch must wait. A batch that is still running
// delays it by no more than the gap.
func (ln *lane) hold(now time.Time) time.Duration {
	if ln.running == 0 && ln.lastSize <= 1 {
		return 0
	}
	return ln.lastStart.Add(ln.gap).Sub(now)
}

func (ln *lane) take(now time.Time) []*feed {
	feeds := ln.waiting
	ln.waiting, ln.lastStart, ln.lastSize = nil, now, len(feeds)
	ln.running++
	return feeds
}
