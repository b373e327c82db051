package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A GroupQuery asks for a group's positions and members.
type GroupQuery struct {
	Name string
	// Topic is the one whose positions are wanted. Nil asks for all, and for the topics that the members read.
	Topic *Topic
	// Members is the last description. It is taken as still true unless Describe is set.
	Members  Members
	Describe bool
}

// A Group answers a GroupQuery, whichever of Kafka's types of group it is.
type Group struct {
	Positions Commits
	Members   Members
	// Described says that Members is new.
	Described bool
	Err       error
	// Moved says that Err may pass once the coordinator is looked up again.
	Moved bool
}

// groupFacts is a coordinator's answers, by group.
type groupFacts struct {
	commits map[string]groupCommits
	members map[string]Members
}

// ReadGroups answers the queries in order, and reports whether the broker replied. It takes
// one round trip, and a second for groups that are not of the type that they had last.
func (b *Broker) ReadGroups(ctx context.Context, queries []GroupQuery) (groups []Group, answered bool) {
	wanted, index := wantedCommits(queries)
	describe := map[string]describeQuery{}
	for _, q := range queries {
		if q.Describe {
			describe[q.Name] = describeQuery{q.Members.groupType, q.Topic == nil || describe[q.Name].withTopics}
		}
	}
	facts, err := ask(ctx, b, func(l *brokerConn) (facts groupFacts, err error) {
		requests := l.commitRequests(wanted)
		replies, err := l.exchange(slices.Concat(requests, l.describeLikely(describe))...)
		if facts.commits = takeCommits(wanted, replies[:min(len(requests), len(replies))]); err == nil {
			facts.members, err = l.describe(describe, replies[len(requests):])
		}
		return facts, err
	})
	groups = make([]Group, len(queries))
	for i, q := range queries {
		g := &groups[i]
		g.Members = q.Members
		g.takePositions(q, facts, err)
		// Asked for all, a coordinator lists only the partitions that have a commit.
		if g.Err == nil && len(g.Positions) > 0 && wanted[index[q.Name]].Topics != nil {
			g.Err = checkComplete(q, g.Positions)
		}
		if g.Err == nil && q.Describe {
			g.takeMembers(q, facts, err)
		}
		g.Err = cmp.Or(g.Err, g.Members.check(q.Name, g.Positions))
	}
	return groups, err == nil
}

func (g *Group) takePositions(q GroupQuery, facts groupFacts, err error) {
	switch group, ok := facts.commits[q.Name]; {
	case !ok && err != nil:
		g.Err, g.Moved = err, true
	case !ok:
		g.Err = fmt.Errorf("group %s is missing from its coordinator's reply", Quote(q.Name))
	case group.code == sarama.ErrNoError:
		g.Positions = group.Commits
	case group.code != sarama.ErrGroupIDNotFound:
		g.Err, g.Moved = groupError(q.Name, group.code), coordinatorMoved(group.code)
	}
}

// takeMembers leaves the members unknown after a failure, if the lag does not depend
// on them. It does where they give the topics, or where the group may be a share group.
func (g *Group) takeMembers(q GroupQuery, facts groupFacts, err error) {
	m, ok := facts.members[q.Name]
	if !ok && (q.Topic == nil || len(g.Positions.Topics()) == 0) {
		g.Err = fmt.Errorf("describing group %s: %w", Quote(q.Name), err)
		return
	}
	// A group that has commits and yet is not found is of a type that we cannot describe.
	if m.absent && len(g.Positions.Topics()) == 0 {
		m.Count = scalers.Known(0)
	}
	g.Members, g.Described = m, true
}

func checkComplete(q GroupQuery, commits Commits) error {
	for _, p := range q.Topic.Partitions {
		if commits.Find(Key{q.Topic.Name, p.ID}) == nil {
			return fmt.Errorf("group %s: partition %s is missing from its coordinator's reply", Quote(q.Name), p.Name)
		}
	}
	return nil
}

// wantedCommits lists each group once, with every partition that the queries need, and gives its index by name.
func wantedCommits(queries []GroupQuery) ([]kmsg.OffsetFetchRequestGroup, map[string]int) {
	groups := make([]kmsg.OffsetFetchRequestGroup, 0, len(queries))
	index := make(map[string]int, len(queries))
	var ids []int32 // 0, 1, 2 and so on, for all topics to share
	for _, q := range queries {
		i, seen := index[q.Name]
		if !seen {
			i, index[q.Name] = len(groups), len(groups)
			groups = append(groups, kmsg.OffsetFetchRequestGroup{Group: q.Name})
		}
		group, t := &groups[i], q.Topic
		if t == nil || seen && group.Topics == nil {
			group.Topics = nil
			continue
		}
		for len(ids) < len(t.Partitions) {
			ids = append(ids, int32(len(ids)))
		}
		wanted := kmsg.OffsetFetchRequestGroupTopic{Topic: t.Name, Partitions: ids[:len(t.Partitions)]}
		if j := slices.IndexFunc(group.Topics, func(other kmsg.OffsetFetchRequestGroupTopic) bool { return other.Topic == t.Name }); j < 0 {
			group.Topics = append(group.Topics, wanted)
		} else if len(group.Topics[j].Partitions) < len(wanted.Partitions) {
			group.Topics[j] = wanted
		}
	}
	return groups, index
}

// Quote returns a user's text for a message. A secret is hidden only where it
// appears whole, so a text that is too long is left out, and never cut short.
func Quote(text string) string {
	if len(text) > 256 {
		return fmt.Sprintf("(%d bytes)", len(text))
	}
	return strconv.Quote(text)
}
