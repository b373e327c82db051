package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

const (
	// unsubscribeAfter is how long members must do without a topic that they once read
	// before it stays out when they have gone. A replica's consumers leave one by one.
	unsubscribeAfter = time.Minute
	// lagMemory is how long a topic that had lag and is said to be gone is an error.
	lagMemory = 10 * time.Second
	// denialLife is how long a topic that the login may not describe is not asked about.
	// Brokers log each denial.
	denialLife = time.Minute
)

// A topicUse is what a source that names no topic knows of one of its group's.
type topicUse struct {
	// subscribed says that members have been seen to read it.
	subscribed bool
	// unreadSince is when members were first seen not to, and commits its commits' sum
	// when they last were. abandoned says that it stays out until that sum changes.
	unreadSince time.Time
	commits     int64
	abandoned   bool

	deniedUntil time.Time
}

// chooseTopics returns, in order, the topics that a source which names none
// counts, and a note on those that it leaves out.
//
// Live members say which they read. Without them it is the topics with commits,
// less those that members were seen to abandon. Kafka expires the commits of a
// group that has long had no members, so topics are remembered too.
func (s *source) chooseTopics(c cluster.Commits, m cluster.Members, now time.Time) (names, notes []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	committed := c.Topics()
	if s.uses == nil {
		s.uses = map[string]topicUse{}
	}
	for _, name := range committed {
		if _, known := s.uses[name]; !known {
			s.uses[name] = topicUse{}
		}
	}
	for _, name := range m.Topics {
		s.uses[name] = topicUse{subscribed: true, deniedUntil: s.uses[name].deniedUntil}
	}
	if len(s.uses) > cluster.MaxTopics {
		s.uses = nil
		return nil, nil, fmt.Errorf("the group reads more than the limit of %d topics", cluster.MaxTopics)
	}

	var unread, denied []string
	for name, use := range s.uses {
		_, live := slices.BinarySearch(m.Topics, name)
		_, hasCommits := slices.BinarySearch(committed, name)
		left := m.AllTopics && !live
		if left {
			if use.unreadSince.IsZero() {
				use.unreadSince = now
			}
			use.commits, use.abandoned = c.Sum(name), !use.subscribed || now.Sub(use.unreadSince) >= unsubscribeAfter
		} else if use.abandoned && hasCommits && c.Sum(name) != use.commits {
			use = topicUse{}
		}
		s.uses[name] = use
		switch {
		// Where other commits remain, this topic's were deleted on purpose.
		case !hasCommits && (use.abandoned || !use.subscribed && len(committed) > 0):
			delete(s.uses, name)
		case left || use.abandoned:
			unread = append(unread, name)
		case now.Before(use.deniedUntil):
			denied = append(denied, name)
		default:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, slices.Concat(leftOut(unread, "the group's members no longer subscribe"), leftOut(denied, "the login lacks the Describe permission")), nil
}

func leftOut(topics []string, why string) []string {
	switch len(topics) {
	case 0:
		return nil
	case 1:
		return []string{fmt.Sprintf("Topic %s is left out: %s.", topics[0], why)}
	}
	return []string{fmt.Sprintf("Topic %s and %d more are left out: %s.", slices.Min(topics), len(topics)-1, why)}
}

// passOver reports whether a source goes on without a topic that it does not name, whose
// lookup failed. Commits, subscriptions and listings can name a topic that does not exist. But
// a broker may only be behind, so lag does not vanish on its first word.
func (s *source) passOver(topic string, err error, now time.Time) bool {
	_, missing := errors.AsType[cluster.MissingTopicError](err)
	denied := errors.Is(err, cluster.ErrTopicDenied)
	if slices.Contains(s.named, topic) || !missing && !denied {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.states, func(k partitionState) bool { return k.lagging && k.topic.Name == topic }) {
		if s.lagLostAt.IsZero() {
			s.lagLostAt = now
		}
		if now.Sub(s.lagLostAt) < lagMemory {
			return false
		}
	}
	if use, known := s.uses[topic]; known && denied {
		use.deniedUntil = now.Add(denialLife)
		s.uses[topic] = use
	} else {
		delete(s.uses, topic)
	}
	return true
}
