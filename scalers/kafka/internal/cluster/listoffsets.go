package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that stand for the two ends of a log, and for the start of what the broker has on its own disk.
const (
	Newest      = sarama.OffsetNewest
	Oldest      = sarama.OffsetOldest
	OldestLocal = -4
	// localStart is the version of ListOffsets, from Kafka 3.5, that knows OldestLocal.
	localStart = 8
)

// An OffsetQuery asks for partitions' offsets at a time in Unix milliseconds, or at
// one of those. The partitions may repeat.
type OffsetQuery struct {
	Partitions []Key
	At         int64
	// Times, if set, has each partition's own in place of At.
	Times         map[Key]int64
	ReadCommitted bool
}

// Listed is one partition's answer. Its Offset is negative if no record is as new as was asked.
type Listed struct {
	Offset int64
	// Timestamp is that record's, in Unix milliseconds.
	Timestamp int64
	Err       error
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
			asked = append(asked, kmsg.ListOffsetsRequestTopicPartition{Partition: k.Partition, CurrentLeaderEpoch: -1, Timestamp: cmp.Or(q.Times[k], q.At)})
		}
		if i+1 == len(partitions) || k.Topic != partitions[i+1].Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: k.Topic, Partitions: asked[first:]})
			first = len(asked)
		}
	}
	return request
}

// ListOffsets answers the queries, in order, in one round trip. An empty one costs no request,
// and neither does OldestLocal on a broker from before tiered storage, which gives no answers.
func (b *Broker) ListOffsets(ctx context.Context, queries ...OffsetQuery) ([]map[Key]Listed, error) {
	found := make([]map[Key]Listed, len(queries))
	requests := make([]kmsg.Request, len(queries))
	for i, q := range queries {
		if len(q.Partitions) > 0 {
			requests[i] = q.request()
		}
	}
	if !slices.ContainsFunc(requests, func(r kmsg.Request) bool { return r != nil }) {
		return found, nil
	}
	answers, err := ask(ctx, b, func(l *brokerConn) ([]map[Key]Listed, error) {
		var sent []kmsg.Request
		var asked []int
		for i, request := range requests {
			if request != nil && (queries[i].At != OldestLocal || l.supports(kmsg.ListOffsets, localStart)) {
				sent, asked = append(sent, request), append(asked, i)
			}
		}
		replies, err := l.exchange(sent...)
		answers := make([]map[Key]Listed, len(queries))
		for i, reply := range replies {
			listed := make(map[Key]Listed, len(queries[asked[i]].Partitions))
			for _, t := range reply.(*kmsg.ListOffsetsResponse).Topics {
				for _, p := range t.Partitions {
					listed[Key{t.Topic, p.Partition}] = Listed{p.Offset, p.Timestamp, errorOf(p.ErrorCode)}
				}
			}
			answers[asked[i]] = listed
		}
		return answers, err
	})
	copy(found, answers)
	return found, err
}
