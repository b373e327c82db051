package rabbitmq

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A queue's statistics cost the broker twice what listing it does, and most queues of a large virtual
// host are quiet. So between statistics of the whole, only those of the stirring queues are asked
// for: the ones that have consumers or traffic, or whose listing has changed.
const (
	// quietReuse is how long statistics of the whole serve, and how long a change keeps a queue stirring.
	quietReuse = 30 * time.Second
	// longestFilter keeps a request's line well within the broker's 8,000 bytes.
	longestFilter = 4000
)

// stirrings follows which queues' statistics may have moved.
type stirrings struct {
	updates kit.Shared[*listing]

	mu sync.Mutex
	// counts is the last listing, and changed has when each queue last differed from the one before.
	counts  *listing
	changed map[string]time.Time
	// stats is the last statistics, which were of the whole at wholeAt.
	stats   *listing
	wholeAt time.Time
}

// noteCounts takes the next listing.
func (s *stirrings) noteCounts(next *listing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.counts
	if s.counts = next; last == nil {
		s.changed = map[string]time.Time{}
		return
	}
	maps.DeleteFunc(s.changed, func(_ string, at time.Time) bool { return next.at.Sub(at) > quietReuse })
	for _, l := range []*listing{last, next} {
		for name := range l.queues {
			if !listedAlike(last.queue(name), next.queue(name)) {
				s.changed[name] = next.at
			}
		}
	}
}

func listedAlike(a, b *queue) bool {
	return a.counted() && b.counted() && *a.Ready.value == *b.Ready.value && *a.Unacked.value == *b.Unacked.value &&
		a.State == b.State && a.home() == b.home() && len(a.Online.value) == len(b.Online.value) && a.Policy == b.Policy
}

// inUse reports whether statistics show a queue with consumers or traffic.
func (q *queue) inUse() bool {
	rates := q.Stats.value
	return q.Consumers.value == nil || *q.Consumers.value > 0 || rates != nil && (rates.Publish.Rate != 0 || rates.Deliver.Rate != 0)
}

// stirring returns the last statistics and listing, with the queues to ask for again. stats is nil if all are due.
func (s *stirrings) stirring() (stats, counts *listing, names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.wholeAt) > quietReuse || time.Since(s.counts.at) > 2*statsReuse || s.stats.noRates != nil {
		return nil, nil, nil
	}
	names = slices.Collect(maps.Keys(s.changed))
	for name, q := range s.stats.queues {
		if listed := s.counts.queue(name); q.inUse() || listed == nil || listed.total() != q.total() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return s.stats, s.counts, slices.Compact(names)
}

func (s *stirrings) noteStats(stats *listing, wholeAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats = stats; wholeAt.After(s.wholeAt) {
		s.wholeAt = wholeAt
	}
}

// vhostStatistics returns statistics of every queue, to go beside a listing.
func (c *client) vhostStatistics(timeout, reuse time.Duration) *kit.Request[*listing] {
	if !c.isLarge() {
		return c.statistics(timeout, wholeVhost, reuse)
	}
	return c.stirrings.updates.Refresh(reuse, func() (*listing, error) {
		if updated := c.updateStatistics(timeout); updated != nil {
			c.stirrings.noteStats(updated, time.Time{})
			return updated, nil
		}
		whole, err := c.statistics(timeout, wholeVhost, hedgeDelay).Wait(c.life)
		if err == nil {
			c.stirrings.noteStats(whole, whole.at)
		}
		return whole, err
	})
}

// updateStatistics renews those of the stirring queues, or returns nil if that cannot be done.
func (c *client) updateStatistics(timeout time.Duration) *listing {
	stats, counts, names := c.stirrings.stirring()
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	filter := "^(" + strings.Join(quoted, "|") + ")$"
	if stats == nil || len(url.QueryEscape(filter)) > longestFilter {
		return nil
	}
	renewed := newListing(time.Now(), nil)
	if len(names) > 0 {
		var err error
		renewed, err = c.api.someStatistics(c.life, timeout, filter)
		// The broker's regular expressions may not match every name, and the queue would then seem deleted.
		if err != nil || slices.ContainsFunc(names, func(name string) bool { return renewed.queue(name) == nil && counts.queue(name) != nil }) {
			return nil
		}
	}
	return stats.replace(names, renewed)
}
