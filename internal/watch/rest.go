package watch

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A source rests while it is empty, only a wake can bring it work, and its client keeps confirming
// that wakes get through. Each confirmation then renews its last reading, with no request of its own.
const (
	// RestPoll is about how often a resting source is read. It is KEDA's default pollingInterval.
	RestPoll = 30 * time.Second
	// restingBatch is how many resting sources fall due together. Further ones take other turns, so
	// that a large fleet's reads do not hold up its calls.
	restingBatch = 1450
)

// restingTurn returns a resting source's next turn, which it shares with the sources that are read in each period.
func (src *sharedSource) restingTurn(epoch time.Time, period time.Duration) time.Time {
	rest := (RestPoll + period - 1).Truncate(period)
	return src.nextTurn(epoch.Add(time.Duration(src.ordinal/restingBatch)*period%rest-rest), rest)
}

// confirmedAt returns the last moment at which the source's reading is known to have held.
func (src *sharedSource) confirmedAt() time.Time {
	r, p := src.last, &src.push
	resting := src.mayRest && r.Sample.Outlook == scalers.Settled && src.idleSubscribers == len(src.subscribers) &&
		p.stop != nil && !p.failed && p.woken.Before(r.At)
	if !resting || !p.generation.heardUntil.After(p.since) {
		return r.At
	}
	return r.At.Add(min(max(p.generation.heardUntil.Sub(r.At), 0), RestPoll))
}

// confirm asks the client how long its push is known to have worked.
func (c *sharedClient) confirm() {
	g := c.connector.live()
	if g == nil {
		return
	}
	if confirmer, ok := g.client.(scalers.Confirmer); ok {
		// After a panic the time is zero, and so no source rests.
		until, _ := scalers.Guarded(func() (time.Time, error) { return confirmer.HeardUntil(), nil })
		c.mu.Lock()
		defer c.mu.Unlock()
		g.heardUntil = until
	}
}
