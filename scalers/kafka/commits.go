package kafka

import (
	"cmp"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchedOffsetFetch is the version, from Kafka 3.0, at which one request takes many groups.
const batchedOffsetFetch = 8

type (
	topicCommits = kmsg.OffsetFetchResponseGroupTopic
	commit       = kmsg.OffsetFetchResponseGroupTopicPartition
)

// commits is a group's committed offsets, sorted by topic and partition.
type commits []topicCommits

// groupCommits is a coordinator's answer about one group.
type groupCommits struct {
	commits
	code sarama.KError
}

func sortCommits(topics []topicCommits) commits {
	slices.SortFunc(topics, func(a, b topicCommits) int { return cmp.Compare(a.Topic, b.Topic) })
	// The protocol lets a topic appear twice.
	merged := topics[:0]
	for _, t := range topics {
		if last := len(merged) - 1; last >= 0 && merged[last].Topic == t.Topic {
			merged[last].Partitions = append(merged[last].Partitions, t.Partitions...)
		} else {
			merged = append(merged, t)
		}
	}
	for _, t := range merged {
		slices.SortFunc(t.Partitions, func(a, b commit) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	return merged
}

func (c commits) of(topic string) []commit {
	i, ok := slices.BinarySearchFunc(c, topic, func(t topicCommits, name string) int { return cmp.Compare(t.Topic, name) })
	if !ok {
		return nil
	}
	return c[i].Partitions
}

// find returns nil for a partition that the coordinator did not mention.
func (c commits) find(topic string, partition int32) *commit {
	partitions := c.of(topic)
	i, ok := slices.BinarySearchFunc(partitions, partition, func(p commit, id int32) int { return cmp.Compare(p.Partition, id) })
	if !ok {
		return nil
	}
	return &partitions[i]
}

// topics lists, in order, those that have a commit.
func (c commits) topics() []string {
	var names []string
	for _, t := range c {
		if slices.ContainsFunc(t.Partitions, func(p commit) bool { return p.Offset >= 0 || p.ErrorCode != 0 }) {
			names = append(names, t.Topic)
		}
	}
	return names
}

// sum adds up a topic's commits, so that a change in one shows.
func (c commits) sum(topic string) (total int64) {
	for _, p := range c.of(topic) {
		total += p.Offset
	}
	return total
}

// commitRequests asks for all of a group's commits where its Topics is nil.
func (l *link) commitRequests(groups []kmsg.OffsetFetchRequestGroup) []kmsg.Request {
	if l.supports(kmsg.OffsetFetch, batchedOffsetFetch) {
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
	for i, answer := range replies {
		reply := answer.(*kmsg.OffsetFetchResponse)
		if reply.Version >= batchedOffsetFetch {
			for _, group := range reply.Groups {
				found[group.Group] = groupCommits{sortCommits(group.Topics), sarama.KError(group.ErrorCode)}
			}
			continue
		}
		topics := make([]topicCommits, len(reply.Topics))
		for j, t := range reply.Topics {
			topics[j].Topic = t.Topic
			for _, p := range t.Partitions {
				topics[j].Partitions = append(topics[j].Partitions, commit(p))
			}
		}
		found[groups[i].Group] = groupCommits{sortCommits(topics), sarama.KError(reply.ErrorCode)}
	}
	return found
}
