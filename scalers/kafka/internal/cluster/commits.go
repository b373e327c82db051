package cluster

import (
	"context"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchedOffsetFetch is the version, from Kafka 3.0, at which one request takes many groups.
const batchedOffsetFetch = 8

// A Commit is a group's offset in a partition, which is negative if it has none.
type Commit struct {
	Position
	Err error
	// Unfinished is a share group's lag. Its offset is where that starts, and records after it may be done.
	Unfinished int64
}

// Commits is a group's, sorted by topic and partition.
type Commits []Commit

// groupCommits is a coordinator's answer about one group.
type groupCommits struct {
	Commits
	code sarama.KError
	// earliest says that a share group starts at the beginning of a log.
	earliest bool
}

func (c Commits) search(k Key) (int, bool) {
	return slices.BinarySearchFunc(c, k, func(c Commit, k Key) int { return c.compare(k) })
}

// Find returns nil for a partition that the coordinator did not mention.
func (c Commits) Find(k Key) *Commit {
	if i, ok := c.search(k); ok {
		return &c[i]
	}
	return nil
}

// Topics lists, in order, those that have a commit.
func (c Commits) Topics() (names []string) {
	for _, commit := range c {
		if (commit.Offset >= 0 || commit.Err != nil) && (names == nil || names[len(names)-1] != commit.Topic) {
			names = append(names, commit.Topic)
		}
	}
	return names
}

// Sum adds up a topic's commits, so that a change in one shows.
func (c Commits) Sum(topic string) (total int64) {
	for i, _ := c.search(Key{Topic: topic}); i < len(c) && c[i].Topic == topic; i++ {
		total += c[i].Offset
	}
	return total
}

// commitRequests asks for all of a group's commits where its Topics is nil.
func (l *brokerConn) commitRequests(groups []kmsg.OffsetFetchRequestGroup) []kmsg.Request {
	if len(groups) > 0 && l.supports(kmsg.OffsetFetch, batchedOffsetFetch) {
		return []kmsg.Request{&kmsg.OffsetFetchRequest{Groups: groups}}
	}
	requests := make([]kmsg.Request, len(groups))
	for i, group := range groups {
		request := &kmsg.OffsetFetchRequest{Group: group.Group}
		for _, t := range group.Topics {
			request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
		requests[i] = request
	}
	return requests
}

// takeCommits reads the replies to commitRequests(groups), or the first of them.
func takeCommits(groups []kmsg.OffsetFetchRequestGroup, replies []kmsg.Response) map[string]groupCommits {
	found := make(map[string]groupCommits, len(groups))
	var all Commits
	add := func(topic string, p kmsg.OffsetFetchResponseGroupTopicPartition) {
		all = append(all, Commit{Position: Position{Key{topic, p.Partition}, p.Offset}, Err: errorOf(p.ErrorCode)})
	}
	end := func(group string, code int16) {
		slices.SortFunc(all, func(a, b Commit) int { return a.compare(b.Key) })
		found[group], all = groupCommits{Commits: all, code: sarama.KError(code)}, make(Commits, 0, min(len(all), 32))
	}
	for i, answer := range replies {
		reply := answer.(*kmsg.OffsetFetchResponse)
		for _, group := range reply.Groups {
			for _, t := range group.Topics {
				for _, p := range t.Partitions {
					add(t.Topic, p)
				}
			}
			end(group.Group, group.ErrorCode)
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				add(t.Topic, kmsg.OffsetFetchResponseGroupTopicPartition(p))
			}
		}
		if reply.Version < batchedOffsetFetch {
			end(groups[i].Group, reply.ErrorCode)
		}
	}
	return found
}

// AllCommits reads the commits of every group that the broker coordinates and we may
// describe. Before Kafka 3.0 that would take a request for each group, so it finds none.
func (b *Broker) AllCommits(ctx context.Context) (map[string]Commits, error) {
	found, err := ask(ctx, b, func(l *brokerConn) (map[string]groupCommits, error) {
		if !l.supports(kmsg.OffsetFetch, batchedOffsetFetch) {
			return nil, nil
		}
		listing, err := send[*kmsg.ListGroupsResponse](l, &kmsg.ListGroupsRequest{})
		if err != nil || len(listing.Groups) == 0 {
			return nil, err
		}
		groups := make([]kmsg.OffsetFetchRequestGroup, len(listing.Groups))
		for i, group := range listing.Groups {
			groups[i].Group = group.Group
		}
		replies, err := l.exchange(l.commitRequests(groups)...)
		return takeCommits(groups, replies), err
	})
	all := make(map[string]Commits, len(found))
	for name, group := range found {
		all[name] = group.Commits
	}
	return all, err
}
