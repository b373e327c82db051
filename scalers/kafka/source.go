package kafka

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/longpoll"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// vacancy is how long a group may be without consumers, as in a crash loop,
// before its commits no longer count as having stood still.
const vacancy = time.Minute

// membersLife is how long a group's description serves. It is shorter than the
// sampling interval, and spares the reads in between a request.
const membersLife = 3 * time.Second

// A source is a group's lag on some topics, or on all that it reads. It may outlive
// several clients, so all that must last from read to read is here.
type source struct {
	group string
	selection
	only Ranges
	rules
	// cache is nil unless the lag is split by the page cache.
	cache  *pagecache.Rules
	remote RemoteConfig
	past   tiers.History

	mu          sync.Mutex
	coordinator string
	members     cluster.Members
	describedAt time.Time
	matched     *matching
	// states is what the last sample saw. It is replaced, never changed.
	states partitionStates
	// observedAt is when that was, and attendedAt when it last saw consumers.
	observedAt, attendedAt time.Time
	// interrupted says that a read has failed since.
	interrupted       bool
	arrived, finished int64
	// lost is the records that were deleted unread.
	lost    int64
	lookups lookupState
	scans   scanBudget
	// uses is the group's topics, for a source that names none. lagLostAt is when a
	// broker first denied all knowledge of one that had lag in the last sample.
	uses      map[string]topicUse
	lagLostAt time.Time
	waiter    longpoll.Waiter
}

// A partitionState is what a sample saw of one partition.
type partitionState struct {
	topic *cluster.Topic
	id    int32
	// committed says that commit was within the log.
	committed bool
	lagging   bool
	// ignored says that new records there would not be work.
	ignored                  bool
	commit, start, end, high int64
	// stood is how long the commit has had lag and consumers without moving.
	stood time.Duration
	scan  scan
}

// partitionStates is sorted by topic and partition.
type partitionStates []partitionState

// find returns a partition's state, which is likely to be at index guess. A topic
// that was deleted and made again has none.
func (m partitionStates) find(t *cluster.Topic, id int32, guess int) *partitionState {
	if guess < len(m) && m[guess].topic == t && m[guess].id == id {
		return &m[guess]
	}
	i, ok := slices.BinarySearchFunc(m, t.Name, func(k partitionState, name string) int {
		return cmp.Or(cmp.Compare(k.topic.Name, name), cmp.Compare(k.id, id))
	})
	if !ok || m[i].topic.ID != t.ID {
		return nil
	}
	return &m[i]
}

func (m partitionStates) lagging() bool {
	return slices.ContainsFunc(m, func(k partitionState) bool { return k.lagging })
}

func (s *source) String() string {
	name := "group " + s.group + " on " + s.selection.String()
	if s.only != nil {
		name += ", partitions " + s.only.String()
	}
	return name
}

// observe completes the rows of a read, and makes them its sample and logs, and the states
// for the next. It reports whether a log or its commits went back, as they do
// when a topic is made again.
//
// The totals grow by each partition's own advance, so a partition or a commit
// that appears, vanishes or goes back does not move them.
func (s *source) observe(g *groupRead, began, now time.Time) (reshaped bool) {
	rows, group, sample := g.rows, g.members, &g.sample
	s.mu.Lock()
	defer s.mu.Unlock()
	overlapped, rules := began.Before(s.observedAt), s.of(group)
	stood, vacant := s.attendance(group, now)

	// Most samples change no state, so a small topic's are worked out on the stack.
	next := slices.Grow(make(partitionStates, 0, 16), len(rows))[:len(rows)]
	for i := range rows {
		row, k := &rows[i], &next[i]
		last := s.states.find(row.topic, row.ID, i)
		if last != nil && !overlapped && (row.high < last.high || row.commit == noCommit && last.commit != noCommit) {
			last, row.scan, reshaped = nil, scan{}, true
		}
		row.progress = rules.progress(row.offsets)
		*k = partitionState{
			topic: row.topic, id: row.ID, commit: row.commit, start: row.start, end: row.end, high: row.high, scan: row.scan,
			committed: row.committed, lagging: row.lag > 0, ignored: rules.skips(row.progress) && s.mayMiss && group.Count.Value == 0,
		}
		if s.lost += rules.lost(row, last); last == nil {
			row.last = nil
			continue
		}
		if overlapped { // the other read may have seen further, and its advance is counted
			k.commit, k.start, k.end, k.high = max(k.commit, last.commit), max(k.start, last.start), max(k.end, last.end), max(k.high, last.high)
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
	g.logs, g.lost, g.newLag = logsOf(rows), s.lost, !s.states.lagging() && now.Sub(s.observedAt) < wakeGap
	s.past.Observe(g.logs, s.observedAt, now)
	if anyCommitMoved(rows) || !s.states.lagging() {
		s.scans.waitingSince = now
	}
	if !slices.Equal(s.states, next) {
		s.states = append(partitionStates(nil), next...)
	}
	s.observedAt, s.interrupted, s.lagLostAt = now, false, time.Time{}

	*sample = rules.sum(rows)
	sample.Arrived, sample.Consumers, sample.Rebalancing, sample.CountsReplicas = scalers.Known(float64(s.arrived)), group.Count, group.Rebalancing, group.Streams
	if len(rows) == 0 && !s.given() {
		sample.KeepAwake = "the trigger names no topic, and the group's topics are not known until it has a member or a commit"
	}
	// A share group's start offset trails its work, so what it finishes is left to follow from its lag.
	if !group.Shared() {
		sample.Finished = scalers.Known(float64(s.finished))
		assign(sample, rows, group)
		rules.limit(sample, rows, group)
	}
	return reshaped
}

// assign gives each of the sample's partitions its owner.
func assign(sample *scalers.Sample, rows []row, group cluster.Members) {
	if sample.Assignor = scalers.Balanced; group.Ranges {
		sample.Assignor = scalers.Ranges
	}
	for _, a := range group.Assignments {
		if a.Topic == "" {
			if at := slices.IndexFunc(rows, func(r row) bool { return r.topic.ID == a.TopicID }); at >= 0 {
				a.Topic = rows[at].topic.Name
			}
		}
		for _, id := range a.Partitions {
			i, counted := sort.Find(len(rows), func(i int) int { return cmp.Or(cmp.Compare(a.Topic, rows[i].topic.Name), cmp.Compare(id, rows[i].ID)) })
			if counted {
				sample.Partitions[i].Owner = a.Member
			}
		}
	}
}

// attendance returns how much of the time since the last sample is known to have
// had consumers, and whether the group has been without them for long.
func (s *source) attendance(group cluster.Members, now time.Time) (attended time.Duration, vacant bool) {
	if group.Count.Value == 0 {
		return 0, now.Sub(s.attendedAt) >= min(vacancy, s.stuckAfter)
	}
	if s.attendedAt.Equal(s.observedAt) && !s.observedAt.IsZero() && !s.interrupted {
		attended = now.Sub(s.observedAt)
	}
	s.attendedAt = now
	return attended, false
}

func (s *source) lastStates() partitionStates {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.states
}

// ends is the longpoll.Ends of the partitions where a new record would be work.
func (s *source) ends(yield func(string, cluster.Position) bool) {
	for _, k := range s.lastStates() {
		end := cluster.Position{Key: cluster.Key{Topic: k.topic.Name, Partition: k.id}, Offset: k.high}
		if !k.ignored && !k.topic.Unreadable.Load() && !yield(k.topic.Partitions[k.id].Leader.Address, end) {
			return
		}
	}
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
func (s *source) recentMembers(now time.Time) (cluster.Members, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members, now.Sub(s.describedAt) < membersLife
}

func (s *source) setMembers(m cluster.Members, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members, s.describedAt = m, now
}
