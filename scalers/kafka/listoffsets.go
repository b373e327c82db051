package kafka

import (
	"context"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An offsetQuery asks for partitions' offsets at a time in Unix milliseconds, or at
// sarama.OffsetNewest or OffsetOldest. The partitions may repeat.
type offsetQuery struct {
	partitions []key
	at         int64
	isolation  sarama.IsolationLevel
}

// A listed is one partition's answer to ListOffsets. Its offset is negative if
// no record is as new as was asked.
type listed struct {
	offset int64
	code   sarama.KError
}

// request reorders the partitions.
func (q offsetQuery) request() *kmsg.ListOffsetsRequest {
	partitions := q.partitions
	slices.SortFunc(partitions, key.compare)
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: int8(q.isolation)}
	asked, first := make([]kmsg.ListOffsetsRequestTopicPartition, 0, len(partitions)), 0
	for i, k := range partitions {
		if i == 0 || k != partitions[i-1] {
			asked = append(asked, kmsg.ListOffsetsRequestTopicPartition{Partition: k.partition, CurrentLeaderEpoch: -1, Timestamp: q.at})
		}
		if i+1 == len(partitions) || k.topic != partitions[i+1].topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: k.topic, Partitions: asked[first:]})
			first = len(asked)
		}
	}
	return request
}

// listOffsets answers the queries, in order, in one round trip. An empty one costs no request.
func listOffsets(ctx context.Context, b *broker, queries ...offsetQuery) ([]map[key]listed, error) {
	found := make([]map[key]listed, len(queries))
	var requests []kmsg.Request
	var answers []map[key]listed
	for i, q := range queries {
		if len(q.partitions) > 0 {
			found[i] = make(map[key]listed, len(q.partitions))
			requests, answers = append(requests, q.request()), append(answers, found[i])
		}
	}
	if len(requests) == 0 {
		return found, nil
	}
	replies, err := ask(ctx, b, func(l *link) ([]kmsg.Response, error) { return l.exchange(requests...) })
	for i, reply := range replies {
		for _, t := range reply.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				answers[i][key{t.Topic, p.Partition}] = listed{p.Offset, sarama.KError(p.ErrorCode)}
			}
		}
	}
	return found, err
}
