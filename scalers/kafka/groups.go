package kafka

import (
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// batchedFindCoordinator is the version, from Kafka 3.0, at which one request takes many groups.
const batchedFindCoordinator = 4

func groupError(group string, code sarama.KError) error {
	if code == sarama.ErrGroupAuthorizationFailed {
		return fmt.Errorf("group %s: the login lacks the Describe permission", quote(group))
	}
	return fmt.Errorf("group %s: %w", quote(group), code)
}

// coordinatorMoved reports whether code calls for finding the coordinator again.
func coordinatorMoved(code sarama.KError) bool {
	return code == sarama.ErrNotCoordinatorForConsumer || code == sarama.ErrConsumerCoordinatorNotAvailable ||
		code == sarama.ErrOffsetsLoadInProgress
}

func groupsOf(wave []*reading) []string {
	groups := make(map[string]bool, len(wave))
	for _, g := range wave {
		groups[g.source.group] = true
	}
	return slices.Collect(maps.Keys(groups))
}

// A location is a coordinator's address, or why there is none.
type location struct {
	address string
	code    sarama.KError
}

// findCoordinators fills in the coordinator of each reading that lacks one.
func (r *round) findCoordinators(wave []*reading) {
	wave = slices.DeleteFunc(slices.Clone(wave), func(g *reading) bool { return g.coordinator != "" })
	if len(wave) == 0 {
		return
	}
	groups := groupsOf(wave)
	found, err := askAny(r.ctx, r.cluster, len(groups), func(l *link) (map[string]location, error) { return l.findCoordinators(groups) })
	for _, g := range wave {
		switch at, ok := found[g.source.group]; {
		case ok && at.code == sarama.ErrNoError:
			g.coordinator = at.address
			g.source.setCoordinator(at.address)
		case ok:
			g.err, g.moved = groupError(g.source.group, at.code), coordinatorMoved(at.code)
		case err != nil:
			g.err = err
		default:
			g.err = fmt.Errorf("group %s: its coordinator is missing from the broker's reply", quote(g.source.group))
		}
	}
}

// findCoordinators returns what it found before an error too.
func (l *link) findCoordinators(groups []string) (map[string]location, error) {
	var requests []kmsg.Request
	if l.supports(kmsg.FindCoordinator, batchedFindCoordinator) {
		requests = append(requests, &kmsg.FindCoordinatorRequest{CoordinatorKeys: groups})
	} else {
		for _, group := range groups {
			requests = append(requests, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
		}
	}
	replies, err := l.exchange(requests...)
	found := make(map[string]location, len(groups))
	for i, answer := range replies {
		reply := answer.(*kmsg.FindCoordinatorResponse)
		if reply.Version < batchedFindCoordinator {
			found[groups[i]] = location{joinAddress(reply.Host, reply.Port), sarama.KError(reply.ErrorCode)}
		}
		for _, c := range reply.Coordinators {
			found[c.Key] = location{joinAddress(c.Host, c.Port), sarama.KError(c.ErrorCode)}
		}
	}
	return found, err
}

// askCoordinators reads each group's commits and members.
func (r *round) askCoordinators(wave []*reading) {
	parts := shares{}
	for _, g := range wave {
		parts.add(r.cluster.brokerAt(g.coordinator), g)
	}
	r.stage(wave, parts, r.readGroups, func() {}, r.findTopics)
}

// groupFacts is a coordinator's answers, by group.
type groupFacts struct {
	commits map[string]groupCommits
	members map[string]members
}

// readGroups takes one round trip, and a second for groups that are not of the
// type that they had last. It returns what it found before an error too.
func (l *link) readGroups(wanted []kmsg.OffsetFetchRequestGroup, queries map[string]groupQuery) (facts groupFacts, err error) {
	requests := l.commitRequests(wanted)
	replies, err := l.exchange(slices.Concat(requests, l.describeLikely(queries))...)
	if facts.commits = takeCommits(wanted, replies[:min(len(requests), len(replies))]); err != nil {
		return facts, err
	}
	facts.members, err = l.describe(queries, replies[len(requests):])
	return facts, err
}

func (r *round) readGroups(part *share) {
	wanted, queries := wantedCommits(part.readings), map[string]groupQuery{}
	for _, g := range part.readings {
		if g.members, g.described = g.source.recentMembers(r.began); !g.described {
			group := g.source.group
			queries[group] = groupQuery{g.members.groupType, g.source.topic == "" || queries[group].withTopics}
		}
	}
	facts, err := ask(r.ctx, part.broker, func(l *link) (groupFacts, error) { return l.readGroups(wanted, queries) })
	part.answered = err == nil
	for _, g := range part.readings {
		g.takeCommits(facts.commits, err)
		if g.moved {
			g.source.setCoordinator("")
		}
		if g.err == nil && !g.described {
			r.takeMembers(g, facts.members, err)
		}
		if g.err == nil {
			g.err = g.members.check(g.source.group, g.commits)
		}
	}
}

func (g *reading) takeCommits(found map[string]groupCommits, err error) {
	switch group, ok := found[g.source.group]; {
	case !ok && err != nil:
		g.err, g.moved = err, true
	case !ok:
		g.err = fmt.Errorf("group %s is missing from its coordinator's reply", quote(g.source.group))
	case group.code == sarama.ErrGroupIDNotFound:
		g.commits = nil
	case group.code != sarama.ErrNoError:
		g.err, g.moved = groupError(g.source.group, group.code), coordinatorMoved(group.code)
	default:
		g.commits = group.commits
		g.err = g.checkCommits()
	}
}

// takeMembers leaves the members unknown after a failure, if the lag does not depend
// on them. It does where they give the topics, or where the group may be a share group.
func (r *round) takeMembers(g *reading, found map[string]members, err error) {
	m, ok := found[g.source.group]
	if !ok && (g.source.topic == "" || len(g.commits.topics()) == 0) {
		g.err = fmt.Errorf("describing group %s: %w", quote(g.source.group), err)
		return
	}
	// A group that has commits and yet is not found is of a type that we cannot describe.
	if m.absent && len(g.commits.topics()) == 0 {
		m.count = scalers.Known(0)
	}
	g.members = m
	g.source.setMembers(m, r.began)
}

// checkCommits makes sure that the coordinator answered for each partition of a named topic.
func (g *reading) checkCommits() error {
	for _, t := range g.topics {
		for _, p := range t.partitions {
			if g.commits.find(t.name, p.id) == nil && g.source.only.contains(p.id) && len(g.commits) > 0 && !g.askedForAll {
				return fmt.Errorf("group %s: partition %s is missing from its coordinator's reply", quote(g.source.group), p.name)
			}
		}
	}
	return nil
}

// wantedCommits lists each group once, with every partition that the readings
// need. A reading without a topic needs all of the group's.
func wantedCommits(wave []*reading) []kmsg.OffsetFetchRequestGroup {
	groups := make([]kmsg.OffsetFetchRequestGroup, 0, len(wave))
	index := make(map[string]int, len(wave))
	var ids []int32 // 0, 1, 2 and so on, for all topics to share
	for _, g := range wave {
		i, seen := index[g.source.group]
		if !seen {
			i, index[g.source.group] = len(groups), len(groups)
			groups = append(groups, kmsg.OffsetFetchRequestGroup{Group: g.source.group})
		}
		group := &groups[i]
		if g.source.topic == "" || seen && group.Topics == nil {
			group.Topics = nil
			continue
		}
		t := g.topics[0]
		for len(ids) < len(t.partitions) {
			ids = append(ids, int32(len(ids)))
		}
		wanted := kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, Partitions: ids[:len(t.partitions)]}
		if j := slices.IndexFunc(group.Topics, func(other kmsg.OffsetFetchRequestGroupTopic) bool { return other.Topic == t.name }); j < 0 {
			group.Topics = append(group.Topics, wanted)
		} else if len(group.Topics[j].Partitions) < len(wanted.Partitions) {
			group.Topics[j] = wanted
		}
	}
	for _, g := range wave {
		g.askedForAll = groups[index[g.source.group]].Topics == nil
	}
	return groups
}
