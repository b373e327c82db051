package pagecache

import (
	"maps"
	"time"
)

const (
	// MaxGap is the longest break in a broker's reports that its ledger survives.
	MaxGap = 5 * time.Minute
	// fastestIO is more bytes a second than a broker writes, or reads for one
	// partition. Anything faster was not really written or read.
	fastestIO = 4 << 30
)

// A Model follows the caches of one cluster. It is not safe for concurrent use.
type Model struct {
	origin     time.Time
	configured float64
	ledgers    map[int32]*ledger
	cursors    map[cursorKey]*cursor
	// diskReads has bytes a second, by broker and group.
	diskReads map[int32]map[string]float64
}

// New returns an empty model. cacheBytes is the size of each broker's cache, and
// may be 0 if every report will carry a size or the kernel's account.
func New(now time.Time, cacheBytes float64) *Model {
	return &Model{origin: now, configured: cacheBytes, ledgers: map[int32]*ledger{}, cursors: map[cursorKey]*cursor{}}
}

func (m *Model) seconds(t time.Time) float64 { return t.Sub(m.origin).Seconds() }

// Follows reports whether Observe can take a report. If not, the broker needs Seed:
// it is new, was away for long, or has logs back that it cannot just have written.
func (m *Model) Follows(report Report) bool {
	l := m.ledgers[report.Broker]
	if l == nil {
		return false
	}
	gap, grown := m.seconds(report.At)-l.at, int64(0)
	for p, size := range report.Sizes {
		if r := l.replicas[p]; r != nil {
			size -= r.size
		}
		grown += max(size, 0)
	}
	return gap <= MaxGap.Seconds() && float64(grown) <= fastestIO*max(gap, 1)
}

// Moving adds to set the partitions whose bounds Observe or Seed needs with a report.
func (m *Model) Moving(report Report, set map[Partition]bool) {
	var replicas map[Partition]*replica
	if m.Follows(report) {
		replicas = m.ledgers[report.Broker].replicas
	}
	for p, size := range report.Sizes {
		// A log's end trails its size until the followers have copied it.
		if r := replicas[p]; r == nil || !r.located || !r.settled || r.size != size {
			set[p] = true
		}
	}
}

// Observe takes a report that the model Follows, with the bounds that are known.
func (m *Model) Observe(report Report, bounds map[Partition]Bounds) {
	l, at := m.ledgers[report.Broker], m.seconds(report.At)
	if report.Kernel != nil && l.kernel != nil && at < l.at+0.5 {
		return // the agent's last scan again
	}
	l.observe(at, report, bounds, m.configured)
}

// Miss notes that a broker gave no report. The model runs on for a while at the
// last rates, but the kernel's last account no longer counts.
func (m *Model) Miss(broker int32) {
	if l := m.ledgers[broker]; l != nil {
		l.kernel, l.capacity = nil, m.configured
	}
}

// Adopt starts the seeded brokers afresh.
func (m *Model) Adopt(past Past) { maps.Copy(m.ledgers, past.ledgers) }

// Tally ends a round of reports and commits. It totals each broker's disk reads,
// and forgets the brokers and groups that are gone.
func (m *Model) Tally(at time.Time) {
	now := m.seconds(at)
	maps.DeleteFunc(m.ledgers, func(_ int32, l *ledger) bool { return now-l.at > MaxGap.Seconds() })
	maps.DeleteFunc(m.cursors, func(_ cursorKey, c *cursor) bool { return now-c.last.at > cursorLife })
	m.diskReads = map[int32]map[string]float64{}
	for key, c := range m.cursors {
		if rate := c.diskRate(); rate > 0 {
			if m.diskReads[c.leader] == nil {
				m.diskReads[c.leader] = map[string]float64{}
			}
			m.diskReads[c.leader][key.group] += rate
		}
	}
}
