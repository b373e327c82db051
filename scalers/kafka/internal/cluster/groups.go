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
	// Topics are those whose positions are wanted. None asks for all, and for the topics that the members read.
	Topics []*Topic
	// Members is the last description. It is taken as still true unless Describe is set.
	Members  Members
	Describe bool
}

// wantsAll reports whether every position is asked for. A Streams application makes topics of its own.
func (q GroupQuery) wantsAll() bool { return len(q.Topics) == 0 || q.Members.Streams }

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
	commits, shares map[string]groupCommits
	members         map[string]Members
	noShareLag      bool
}

// ReadGroups answers the queries in order, and reports whether the broker replied. It takes
// one round trip, and up to two more for groups that are not of the kind that they were last.
func (b *Broker) ReadGroups(ctx context.Context, queries []GroupQuery) (groups []Group, answered bool) {
	groups, answered = b.readGroups(ctx, queries)
	var again []GroupQuery
	var at []int
	for i, q := range queries {
		if m := groups[i].Members; m.Shared() != q.Members.Shared() || m.Streams && !q.wantsAll() {
			q.Members, q.Describe = m, false
			again, at = append(again, q), append(at, i)
		}
	}
	if len(again) > 0 {
		second, _ := b.readGroups(ctx, again)
		for j, g := range second {
			groups[at[j]], groups[at[j]].Described = g, true
		}
	}
	return groups, answered
}

// readGroups asks for each group's positions as its last description says to.
func (b *Broker) readGroups(ctx context.Context, queries []GroupQuery) (groups []Group, answered bool) {
	wanted, index := wantedCommits(queries, false)
	shared, sharedIndex := wantedCommits(queries, true)
	describe := map[string]describeQuery{}
	for _, q := range queries {
		if q.Describe {
			describe[q.Name] = describeQuery{q.Members.groupType, q.wantsAll() || describe[q.Name].withTopics}
		}
	}
	facts, err := ask(ctx, b, func(l *brokerConn) (facts groupFacts, err error) {
		commits, shares := l.commitRequests(wanted), l.shareRequests(shared)
		replies, err := l.exchange(slices.Concat(commits, shares, l.describeLikely(describe))...)
		facts.commits, facts.shares = takeCommits(wanted, replies[:min(len(commits), len(replies))]), map[string]groupCommits{}
		if takeShares(facts.shares, replies); err == nil {
			facts.noShareLag = len(shares) == 0
			facts.members, err = l.describe(describe, replies[len(commits)+len(shares):])
		}
		return facts, err
	})
	groups = make([]Group, len(queries))
	for i, q := range queries {
		g, asked, index := &groups[i], wanted, index
		if g.Members = q.Members; q.Members.Shared() {
			asked, index = shared, sharedIndex
		}
		g.takePositions(q, facts, err)
		// Asked for all, a coordinator lists only the partitions that have a commit.
		if g.Err == nil && len(g.Positions) > 0 && asked[index[q.Name]].Topics != nil {
			g.Err = checkComplete(q, g.Positions)
		}
		// A name can pass to a group of another type, which the request for the old type may refuse.
		if _, described := facts.members[q.Name]; q.Describe && (g.Err == nil || described && !g.Moved) {
			g.takeMembers(q, facts, err)
		}
		g.Members.Earliest = facts.shares[q.Name].earliest
		g.Err = cmp.Or(g.Err, g.Members.check(q.Name, g.Positions))
	}
	return groups, err == nil
}

func (g *Group) takePositions(q GroupQuery, facts groupFacts, err error) {
	found := facts.commits
	if q.Members.Shared() {
		found = facts.shares
	}
	switch group, ok := found[q.Name]; {
	case !ok && err != nil:
		g.Err, g.Moved = err, true
	case q.Members.Shared() && facts.noShareLag:
		g.Err = fmt.Errorf("group %s is a share group, whose lag a broker gives only from Kafka 4.2", Quote(q.Name))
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
	if !ok && (q.wantsAll() || len(g.Positions.Topics()) == 0) {
		g.Err = fmt.Errorf("describing group %s: %w", Quote(q.Name), err)
		return
	}
	// A group that has commits and yet is not found is of a type that we cannot describe.
	if m.absent && len(g.Positions.Topics()) == 0 {
		m.Count = scalers.Known(0)
	}
	g.Members, g.Described = m.after(q.Members), true
}

func checkComplete(q GroupQuery, commits Commits) error {
	for _, t := range q.Topics {
		for _, p := range t.Partitions {
			if commits.Find(Key{t.Name, p.ID}) == nil {
				return fmt.Errorf("group %s: partition %s is missing from its coordinator's reply", Quote(q.Name), p.Name)
			}
		}
	}
	return nil
}

// wantedCommits lists each share group once, or else each other group, with every partition
// that the queries need, and gives its index by name.
func wantedCommits(queries []GroupQuery, shared bool) (groups []kmsg.OffsetFetchRequestGroup, index map[string]int) {
	var ids []int32 // 0, 1, 2 and so on, for all topics to share
	for n, q := range queries {
		if q.Members.Shared() != shared {
			continue
		}
		if index == nil {
			groups, index = make([]kmsg.OffsetFetchRequestGroup, 0, len(queries)-n), make(map[string]int, len(queries)-n)
		}
		i, seen := index[q.Name]
		if !seen {
			i, index[q.Name] = len(groups), len(groups)
			groups = append(groups, kmsg.OffsetFetchRequestGroup{Group: q.Name})
		}
		group := &groups[i]
		if q.wantsAll() || seen && group.Topics == nil {
			group.Topics = nil
			continue
		}
		earlier := len(group.Topics)
		for _, t := range q.Topics {
			for len(ids) < len(t.Partitions) {
				ids = append(ids, int32(len(ids)))
			}
			wanted := kmsg.OffsetFetchRequestGroupTopic{Topic: t.Name, Partitions: ids[:len(t.Partitions)]}
			if j := slices.IndexFunc(group.Topics[:earlier], func(other kmsg.OffsetFetchRequestGroupTopic) bool { return other.Topic == t.Name }); j < 0 {
				group.Topics = append(group.Topics, wanted)
			} else if len(group.Topics[j].Partitions) < len(wanted.Partitions) {
				group.Topics[j] = wanted
			}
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
