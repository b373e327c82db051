package kafka

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// vacancy is how long a group may be without consumers, as in a crash loop,
// before its commits no longer count as having stood still.
const vacancy = time.Minute

// A source is a group's lag on a topic, or on all that it reads. It may outlive
// several clients, so all that must last from read to read is here.
type source struct {
	group, topic string
	only         Ranges
	rules
	cacheSource

	mu          sync.Mutex
	coordinator string
	members     members
	describedAt time.Time
	// marks is what the last sample saw. It is replaced, never changed.
	marks marks
	// observedAt is when that was, and attendedAt when it last saw consumers.
	observedAt, attendedAt time.Time
	// interrupted says that a read has failed since.
	interrupted       bool
	arrived, finished int64
	scans             scanBudget
	// uses is the group's topics, for a source that names none. lagLostAt is when a
	// broker first denied all knowledge of one that had lag in the last sample.
	uses      map[string]topicUse
	lagLostAt time.Time
	// wokeAt is when push last woke it, in Unix nanoseconds.
	wokeAt atomic.Int64
}

// A mark is what a sample saw of one partition.
type mark struct {
	topic *topic
	id    int32
	// committed says that commit was within the log.
	committed bool
	lagging   bool
	// ignored says that new records there would not be work.
	ignored           bool
	commit, end, high int64
	// stood is how long the commit has had lag and consumers without moving.
	stood time.Duration
	scan  scan
}

// marks is sorted by topic and partition.
type marks []mark

// find returns a partition's mark, which is likely to be at index guess. A topic
// that was deleted and made again has none.
func (m marks) find(t *topic, id int32, guess int) *mark {
	if guess < len(m) && m[guess].topic == t && m[guess].id == id {
		return &m[guess]
	}
	i, ok := slices.BinarySearchFunc(m, t.name, func(k mark, name string) int {
		return cmp.Or(cmp.Compare(k.topic.name, name), cmp.Compare(k.id, id))
	})
	if !ok || m[i].topic.id != t.id {
		return nil
	}
	return &m[i]
}

func (m marks) lagging() bool { return slices.ContainsFunc(m, func(k mark) bool { return k.lagging }) }

func (s *source) String() string {
	switch {
	case s.topic == "":
		return "group " + s.group + " on all its topics"
	case s.only == nil:
		return "group " + s.group + " on " + s.topic
	}
	return "group " + s.group + " on " + s.topic + ", partitions " + s.only.String()
}

// observe completes the rows of a read, and makes them the sample and the marks
// for the next. reshaped says that a log or its commits went back, as they do
// when a topic is made again.
//
// The totals grow by each partition's own advance, so a partition or a commit
// that appears, vanishes or goes back does not move them.
func (s *source) observe(rows []row, group members, began, now time.Time) (sample scalers.Sample, reshaped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	overlapped := began.Before(s.observedAt)
	stood, vacant := s.attendance(group, now)

	// Most samples change no mark, so a small topic's are worked out on the stack.
	next := slices.Grow(make(marks, 0, 16), len(rows))[:len(rows)]
	for i := range rows {
		row, k := &rows[i], &next[i]
		last := s.marks.find(row.topic, row.id, i)
		if last != nil && !overlapped && (row.high < last.high || row.commit == noCommit && last.commit != noCommit) {
			last, row.scan, reshaped = nil, scan{}, true
		}
		row.progress = s.progress(row.offsets)
		*k = mark{
			topic: row.topic, id: row.id, commit: row.commit, end: row.end, high: row.high, scan: row.scan,
			committed: row.committed, lagging: row.lag > 0, ignored: s.skips(row.progress) && s.mayMiss && group.count.Value == 0,
		}
		if last == nil {
			continue
		}
		if overlapped { // the other read may have seen further, and its advance is counted
			k.commit, k.end, k.high = max(k.commit, last.commit), max(k.end, last.end), max(k.high, last.high)
		}
		if !k.ignored {
			s.arrived += max(k.end-last.end, 0)
		}
		if k.committed && last.committed {
			s.finished += max(k.commit-last.commit, 0)
		}
		if row.lag > 0 && last.lagging && k.commit == last.commit && !vacant {
			k.stood = last.stood + stood
		}
		row.stuck = s.stuckAfter > 0 && k.stood >= s.stuckAfter
	}
	if anyCommitMoved(rows) || !s.marks.lagging() {
		s.scans.waitingSince = now
	}
	if !slices.Equal(s.marks, next) {
		s.marks = append(marks(nil), next...)
	}
	s.observedAt, s.interrupted, s.lagLostAt = now, false, time.Time{}

	sample = s.sum(rows)
	sample.Arrived, sample.Finished = scalers.Known(float64(s.arrived)), scalers.Known(float64(s.finished))
	sample.Consumers, sample.Rebalancing = group.count, group.rebalancing
	return sample, reshaped
}

// attendance returns how much of the time since the last sample is known to have
// had consumers, and whether the group has been without them for long.
func (s *source) attendance(group members, now time.Time) (attended time.Duration, vacant bool) {
	if group.count.Value == 0 {
		return 0, now.Sub(s.attendedAt) >= min(vacancy, s.stuckAfter)
	}
	if s.attendedAt.Equal(s.observedAt) && !s.observedAt.IsZero() && !s.interrupted {
		attended = now.Sub(s.observedAt)
	}
	s.attendedAt = now
	return attended, false
}

func (s *source) lastMarks() marks {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks
}

func (s *source) missed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = true
}

func (s *source) coordinatorAddress() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.coordinator
}

func (s *source) setCoordinator(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.coordinator = address
}

// recentMembers returns the group's last description, if that still serves.
func (s *source) recentMembers(now time.Time) (members, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members, now.Sub(s.describedAt) < membersLife
}

func (s *source) setMembers(m members, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members, s.describedAt = m, now
}
