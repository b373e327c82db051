package cluster

import (
	"encoding/binary"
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
	// Ranges says that the assignor is range. Assignments is who has what, unless the group is rebalancing.
	Ranges      bool
	Assignments []Assignment
	groupType   groupType
	// absent says that the group was found under no type.
	absent bool
	// protocol is set for a classic group whose members are not consumers.
	protocol string
	// Topics is sorted, and is what the members read. It is filled in only for a
	// source that names no topic. allTopics says that they read no others.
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

// check refuses a group whose work is not in its commits.
func (m Members) check(group string, c Commits) error {
	switch {
	case m.groupType == shareGroup:
		return fmt.Errorf("group %s is a share group, which has no commits to measure; only consumer and Streams groups are supported", Quote(group))
	case m.protocol != "" && len(c.Topics()) == 0:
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
			for _, g := range reply.Groups {
				d.addGroup(shareGroup, g.GroupID, g.ErrorCode, g.GroupState, len(g.Members), func(topicSet) bool { return false })
			}
		}
	}
}

// addGroup calls topics if they are wanted. It adds them to the set, and reports whether it could read them all.
func (d descriptions) addGroup(t groupType, group string, errorCode int16, state string, count int, topics func(topicSet) bool) {
	query, asked := d.queries[group]
	switch code := sarama.KError(errorCode); {
	case !asked, code == sarama.ErrGroupIDNotFound, code == sarama.ErrUnsupportedVersion:
	// The classic request calls a group of another type Dead, or shows it without its members.
	case t == classicGroup && code == sarama.ErrNoError && count == 0 && state != "Empty" && !strings.HasSuffix(state, "Rebalance"):
	case code == sarama.ErrTopicAuthorizationFailed: // about a member's topic, so the group is of this type
		d.groups[group] = Members{groupType: t}
	case code != sarama.ErrNoError:
		if _, found := d.groups[group]; !found {
			d.groups[group] = Members{}
		}
	default:
		m := Members{Count: scalers.Known(count), groupType: t}
		m.Rebalancing = strings.HasSuffix(state, "Rebalance") || state == "Assigning" || state == "Reconciling"
		if query.withTopics {
			set := topicSet{}
			m.AllTopics = topics(set) && state == "Stable" && count > 0 && len(set) > 0
			m.Topics = slices.Sorted(maps.Keys(set))
		}
		d.groups[group] = m
	}
}

func (d descriptions) addClassic(g *kmsg.DescribeGroupsResponseGroup) {
	consumers := g.ProtocolType == "consumer" || g.ProtocolType == ""
	d.addGroup(classicGroup, g.Group, g.ErrorCode, g.State, len(g.Members), func(set topicSet) bool {
		if !consumers {
			return false
		}
		whole := true
		for _, m := range g.Members {
			// A subscription and an assignment each start with a version and a list of topics.
			subscription, assignment := &cursor{rest: m.ProtocolMetadata}, &cursor{rest: m.MemberAssignment}
			i16(subscription)
			subscription.each(func() { set.add(string(subscription.text())) })
			i16(assignment)
			assignment.each(func() {
				set.add(string(assignment.text()))
				numbers(assignment)
			})
			whole = whole && !subscription.broken
		}
		return whole
	})
	if m, found := d.groups[g.Group]; found && !consumers {
		m.protocol = g.ProtocolType
		d.groups[g.Group] = m
	} else if g.State == "Stable" {
		var assignments []Assignment
		for _, m := range g.Members {
			c := &cursor{rest: m.MemberAssignment}
			i16(c)
			c.each(func() {
				a := Assignment{Member: m.MemberID, Topic: string(c.text())}
				c.each(func() {
					if id := c.take(4); len(id) == 4 {
						a.Partitions = append(a.Partitions, int32(binary.BigEndian.Uint32(id)))
					}
				})
				assignments = appendAssignment(assignments, a)
			})
		}
		d.assign(g.Group, g.Protocol, assignments)
	}
}

// appendAssignment leaves out empty ones, so that a reply cannot take more memory than its size warrants.
func appendAssignment(assignments []Assignment, a Assignment) []Assignment {
	if len(a.Partitions) == 0 || len(assignments) >= MaxPartitions {
		return assignments
	}
	return append(assignments, a)
}

func (d descriptions) assign(group, assignor string, assignments []Assignment) {
	if m, found := d.groups[group]; found {
		m.Ranges, m.Assignments = assignor == "range", assignments
		d.groups[group] = m
	}
}

func (d descriptions) addConsumer(g *kmsg.ConsumerGroupDescribeResponseGroup) {
	d.addGroup(consumerGroup, g.Group, g.ErrorCode, g.State, len(g.Members), func(set topicSet) bool {
		for _, m := range g.Members {
			set.add(m.SubscribedTopics...)
			// The topics that a pattern matches show only in assignments.
			for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
				set.add(t.Topic)
			}
		}
		return true
	})
	if g.State == "Stable" {
		var assignments []Assignment
		for _, m := range g.Members {
			for _, t := range m.Assignment.TopicPartitions {
				assignments = appendAssignment(assignments, Assignment{m.MemberID, t.Topic, t.TopicID, t.Partitions})
			}
		}
		d.assign(g.Group, g.AssignorName, assignments)
	}
}

func (d descriptions) addStreams(g *kmsg.StreamsGroupDescribeResponseGroup) {
	d.addGroup(streamsGroup, g.Group, g.ErrorCode, g.State, len(g.Members), func(set topicSet) bool {
		if g.Topology == nil {
			return false
		}
		for _, part := range g.Topology.Subtopologies {
			set.add(part.SourceTopics...)
			for _, t := range part.RepartitionSourceTopics {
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
