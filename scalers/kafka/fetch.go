package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A key names a partition.
type key struct {
	topic     string
	partition int32
}

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.topic, other.topic), cmp.Compare(k.partition, other.partition))
}

// A position is an offset in a partition.
type position struct {
	key
	offset int64
}

// newFetch returns a consumer's Fetch from each position, which it sorts.
func newFetch(from []position, totalBytes int32, partitionBytes func(key) int32) *kmsg.FetchRequest {
	slices.SortFunc(from, func(a, b position) int { return a.compare(b.key) })
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.MaxBytes = -1, -1, totalBytes
	for _, at := range from {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != at.topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: at.topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = at.partition, at.offset, partitionBytes(at.key)
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}
	return request
}
