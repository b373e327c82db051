package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A groupType is one of Kafka's kinds of group. Each has its own request to describe
// it, which takes a group of another type for one that does not exist.
type groupType int8

const (
	classicGroup groupType = iota
	consumerGroup
	streamsGroup
	shareGroup
	groupTypes
)

// Members is who is in a group.
type Members struct {
	Count       scalers.Optional[int]
	Rebalancing bool
	// Ranges says that all read the same topics under the range assignor.
	Ranges bool
	// Streams says that they are the processes of a Streams application, which has so many Tasks if that is above 0.
	Streams bool
	// Earliest says that a share group starts at the beginning of a log.
	Earliest bool
	Tasks    int
	// Assignments is who has what, unless the group is rebalancing.
	Assignments []Assignment
	groupType   groupType
	// absent says that the group was found under no type.
	absent bool
	// protocol is set for a classic group whose members are not consumers.
	protocol string
	// Topics is sorted, and is what the members read. It is filled in only for a
	// query that wants all positions, and for Streams. AllTopics says that they read no others.
	Topics    []string
	AllTopics bool
}

// An Assignment is the partitions of one topic that a member has.
type Assignment struct {
	Member, Topic string
	// TopicID is zero in a classic group. Some brokers give it without Topic.
	TopicID    [16]byte
	Partitions []int32
}

// Shared reports whether it is a share group, whose members take records and not partitions.
func (m Members) Shared() bool { return m.groupType == shareGroup }

// after fills in what a description leaves out from the last one. A group that is
// empty or rebalancing names no assignor, and one that could not be described has no type.
func (m Members) after(last Members) Members {
	if !m.Count.Known && !m.absent && m.groupType == classicGroup {
		m.groupType = last.groupType
	}
	if len(m.Assignments) > 0 || m.groupType != last.groupType && !m.absent {
		return m
	}
	if last.Streams && !m.Streams { // so its threads cannot be told apart
		m.Count.Value = min(m.Count.Value, max(last.Count.Value, 1))
	}
	m.Ranges, m.Streams, m.Tasks = last.Ranges, m.Streams || last.Streams, last.Tasks
	return m
}

// check refuses a group whose work is not in its positions.
func (m Members) check(group string, c Commits) error {
	if m.protocol != "" && len(c.Topics()) == 0 {
		return fmt.Errorf("group %s is not a consumer group: its members use the protocol %s, and it has no commits", Quote(group), Quote(m.protocol))
	}
	return nil
}

// A describeQuery is a group to describe, and the type that it had last.
type describeQuery struct {
	likely     groupType
	withTopics bool
}

// describeRequests returns a request for each type, about the groups that match it.
func (l *brokerConn) describeRequests(queries map[string]describeQuery, matches func(string, describeQuery, groupType) bool) []kmsg.Request {
	var requests []kmsg.Request
	for t := range groupTypes {
		var groups []string
		for group, q := range queries {
			if matches(group, q, t) {
				groups = append(groups, group)
			}
		}
		request := [...]kmsg.Request{
			classicGroup:  &kmsg.DescribeGroupsRequest{Groups: groups},
			consumerGroup: &kmsg.ConsumerGroupDescribeRequest{Groups: groups},
			streamsGroup:  &kmsg.StreamsGroupDescribeRequest{Groups: groups},
			shareGroup:    &kmsg.ShareGroupDescribeRequest{GroupIDs: groups},
		}[t]
		if len(groups) > 0 && l.supports(kmsg.Key(request.Key()), 0) {
			requests = append(requests, request)
		}
	}
	return requests
}

// describeLikely returns the requests that describe each group as the type that it had last.
func (l *brokerConn) describeLikely(queries map[string]describeQuery) []kmsg.Request {
	return l.describeRequests(queries, func(_ string, q describeQuery, t groupType) bool { return t == q.likely })
}

// describe takes the replies to describeLikely, and asks about the groups that
// they lack as every other type. It returns what it found before an error too.
func (l *brokerConn) describe(queries map[string]describeQuery, replies []kmsg.Response) (map[string]Members, error) {
	found := descriptions{queries, make(map[string]Members, len(queries))}
	found.add(replies)
	replies, err := l.exchange(l.describeRequests(queries, func(group string, q describeQuery, t groupType) bool {
		_, ok := found.groups[group]
		return !ok && t != q.likely
	})...)
	if found.add(replies); err != nil {
		return found.groups, err
	}
	for group := range queries {
		if _, ok := found.groups[group]; !ok {
			found.groups[group] = Members{absent: l.supports(kmsg.DescribeGroups, 0)}
		}
	}
	return found.groups, nil
}

// descriptions gathers the groups that replies found. One that may not be
// described is among them, with its members unknown.
type descriptions struct {
	queries map[string]describeQuery
	groups  map[string]Members
}

func (d descriptions) add(replies []kmsg.Response) {
	for _, reply := range replies {
		switch reply := reply.(type) {
		case *kmsg.DescribeGroupsResponse:
			for i := range reply.Groups {
				d.addClassic(&reply.Groups[i])
			}
		case *kmsg.ConsumerGroupDescribeResponse:
			for i := range reply.Groups {
				d.addConsumer(&reply.Groups[i])
			}
		case *kmsg.StreamsGroupDescribeResponse:
			for i := range reply.Groups {
				d.addStreams(&reply.Groups[i])
			}
		case *kmsg.ShareGroupDescribeResponse:
			for i := range reply.Groups {
				d.addShare(&reply.Groups[i])
			}
		}
	}
}

// addGroup calls topics if they are wanted. It adds them to the set, and reports whether it could read them all.
func (d descriptions) addGroup(m Members, group string, errorCode int16, state string, topics func(topicSet) bool) {
	query, asked := d.queries[group]
	switch code := sarama.KError(errorCode); {
	case !asked, code == sarama.ErrGroupIDNotFound, code == sarama.ErrUnsupportedVersion:
	// The classic request calls a group of another type Dead, or shows it without its members.
	case m.groupType == classicGroup && code == sarama.ErrNoError && m.Count.Value == 0 && state != "Empty" && !strings.HasSuffix(state, "Rebalance"):
	case code == sarama.ErrTopicAuthorizationFailed: // about a member's topic, so the group is of this type
		d.groups[group] = Members{groupType: m.groupType}
	case code != sarama.ErrNoError:
		if _, found := d.groups[group]; !found {
			d.groups[group] = Members{}
		}
	default:
		m.Rebalancing = m.Rebalancing || strings.HasSuffix(state, "Rebalance") || state == "Assigning" || state == "Reconciling"
		if query.withTopics || m.Streams {
			set := topicSet{}
			m.AllTopics = topics(set) && state == "Stable" && m.Count.Value > 0 && len(set) > 0
			m.Topics = slices.Sorted(maps.Keys(set))
		}
		d.groups[group] = m
	}
}

// assign leaves out empty ones, so that a reply cannot take more memory than its size warrants.
func (m *Members) assign(a Assignment) {
	if len(a.Partitions) > 0 && len(m.Assignments) < MaxPartitions {
		m.Assignments = append(m.Assignments, a)
	}
}

// subscriptions tells whether the members read different topics.
type subscriptions struct {
	first  []string
	differ bool
}

func (s *subscriptions) add(topics []string) {
	if slices.Sort(topics); s.first == nil {
		s.first = topics
	}
	s.differ = s.differ || !slices.Equal(s.first, topics)
}

func (d descriptions) addConsumer(g *kmsg.ConsumerGroupDescribeResponseGroup) {
	group := Members{Count: scalers.Known(len(g.Members)), groupType: consumerGroup}
	if g.State == "Stable" {
		var alike subscriptions
		for _, m := range g.Members {
			alike.add(append([]string{*cmp.Or(m.SubscribedTopicRegex, new(""))}, m.SubscribedTopics...))
			for _, t := range m.Assignment.TopicPartitions {
				group.assign(Assignment{m.MemberID, t.Topic, t.TopicID, t.Partitions})
			}
		}
		group.Ranges = g.AssignorName == "range" && !alike.differ
	}
	d.addGroup(group, g.Group, g.ErrorCode, g.State, func(set topicSet) bool {
		for _, m := range g.Members {
			set.add(m.SubscribedTopics...)
			// The topics that a pattern matches show only in assignments.
			for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
				set.add(t.Topic)
			}
		}
		return true
	})
}

// A topicSet holds names that a topic could have. It stops growing once it is over maxTopics.
type topicSet map[string]bool

func (s topicSet) add(names ...string) {
	for _, name := range names {
		if !s[name] && len(s) <= MaxTopics && TopicName.MatchString(name) {
			s[name] = true
		}
	}
}
