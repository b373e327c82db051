package cluster

import (
	"context"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that stand for the two ends of a log.
const (
	Newest = sarama.OffsetNewest
	Oldest = sarama.OffsetOldest
)

// An OffsetQuery asks for partitions' offsets at a time in Unix milliseconds, or at
// Newest or Oldest. The partitions may repeat.
type OffsetQuery struct {
	Partitions    []Key
	At            int64
	ReadCommitted bool
}

// Listed is one partition's answer. Its Offset is negative if no record is as new as was asked.
type Listed struct {
	Offset int64
	Err    error
}

// request reorders the partitions.
func (q OffsetQuery) request() *kmsg.ListOffsetsRequest {
	partitions := q.Partitions
	slices.SortFunc(partitions, Key.compare)
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1}
	if q.ReadCommitted {
		request.IsolationLevel = int8(sarama.ReadCommitted)
	}
	asked, first := make([]kmsg.ListOffsetsRequestTopicPartition, 0, len(partitions)), 0
	for i, k := range partitions {
		if i == 0 || k != partitions[i-1] {
			asked = append(asked, kmsg.ListOffsetsRequestTopicPartition{Partition: k.Partition, CurrentLeaderEpoch: -1, Timestamp: q.At})
		}
		if i+1 == len(partitions) || k.Topic != partitions[i+1].Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: k.Topic, Partitions: asked[first:]})
			first = len(asked)
		}
	}
	return request
}

// ListOffsets answers the queries, in order, in one round trip. An empty one costs no request.
func (b *Broker) ListOffsets(ctx context.Context, queries ...OffsetQuery) ([]map[Key]Listed, error) {
	found := make([]map[Key]Listed, len(queries))
	var requests []kmsg.Request
	var answers []map[Key]Listed
	for i, q := range queries {
		if len(q.Partitions) > 0 {
			found[i] = make(map[Key]Listed, len(q.Partitions))
			requests, answers = append(requests, q.request()), append(answers, found[i])
		}
	}
	if len(requests) == 0 {
		return found, nil
	}
	replies, err := ask(ctx, b, func(l *brokerConn) ([]kmsg.Response, error) { return l.exchange(requests...) })
	for i, reply := range replies {
		for _, t := range reply.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				answers[i][Key{t.Topic, p.Partition}] = Listed{p.Offset, errorOf(p.ErrorCode)}
			}
		}
	}
	return found, err
}
