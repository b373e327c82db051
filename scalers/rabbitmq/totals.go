package rabbitmq

import (
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// totals turns the queues' counters into running totals that do not jump when a
// queue joins or leaves a pattern, or its counters are reset.
type totals struct {
	mu   sync.Mutex
	at   time.Time
	sum  counters
	last map[string]counters
	// unseen says that a queue's messages arrive uncounted, as dead letters do.
	unseen bool
	// collectedAt estimates when the broker last collected its statistics. It is late by less than statsInterval.
	collectedAt time.Time
}

type counters struct{ arrived, finished float64 }

// A tally is the totals as they stood no earlier than since.
type tally struct {
	arrived, finished scalers.Optional[float64]
	since             time.Time
}

// advance takes in the statistics fetched at a time, unless it has seen newer ones.
func (t *totals) advance(at time.Time, readings []queueState) tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at.After(t.at) {
		before := t.sum
		t.add(readings)
		t.at, t.collectedAt = at, nextCollection(t.collectedAt, at, t.sum != before)
	}
	result := tally{finished: scalers.Known(t.sum.finished), since: t.collectedAt.Add(-statsInterval)}
	if !t.unseen {
		result.arrived = scalers.Known(t.sum.arrived)
	}
	return result
}

func (t *totals) add(readings []queueState) {
	current := make(map[string]counters, len(readings))
	t.unseen = false
	for _, r := range readings {
		now := counters{r.stats.Published, r.stats.finished()}
		if before, ok := t.last[r.Name]; ok {
			t.sum.arrived += max(now.arrived-before.arrived, 0)
			t.sum.finished += max(now.finished-before.finished, 0)
		}
		current[r.Name] = now
		t.unseen = t.unseen || (now.arrived == 0 && now.finished > 0)
	}
	t.last = current
}

// nextCollection moves in whole intervals, as the counters do. Timed by our own reads,
// which are closer together, a steady flow would seem too fast and then to stop.
func nextCollection(tick, at time.Time, moved bool) time.Time {
	if tick.IsZero() {
		return at
	}
	passed := max(at.Sub(tick), 0).Truncate(statsInterval)
	if moved {
		passed = max(passed, statsInterval)
	}
	return tick.Add(min(passed, at.Sub(tick)+statsInterval))
}
