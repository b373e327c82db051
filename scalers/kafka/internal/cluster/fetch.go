package cluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Key names a partition.
type Key struct {
	Topic     string
	Partition int32
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Topic, other.Topic), cmp.Compare(k.Partition, other.Partition))
}

// A Position is an offset in a partition.
type Position struct {
	Key
	Offset int64
}

// newFetch returns a consumer's Fetch from each position, which it sorts.
func newFetch(from []Position, totalBytes int32, partitionBytes func(Key) int32) *kmsg.FetchRequest {
	slices.SortFunc(from, func(a, b Position) int { return a.compare(b.Key) })
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.MaxBytes = -1, -1, totalBytes
	for _, at := range from {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != at.Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: at.Topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = at.Partition, at.Offset, partitionBytes(at.Key)
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}
	return request
}

// Fetched is one partition's part of the reply to a Fetch.
type Fetched struct {
	// Err is ErrReadDenied if the login lacks the Read permission.
	Err error
	// High is the end of the log.
	High    int64
	Bytes   []byte
	Aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// ErrReadDenied is a Fetch of a topic that the login may not read.
var ErrReadDenied = errors.New("the login lacks the Read permission")

// fetched sorts a reply by partition, and notes what its errors say of their topics.
func (c *Cluster) fetched(reply *kmsg.FetchResponse) map[Key]Fetched {
	found := map[Key]Fetched{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			got := Fetched{errorOf(p.ErrorCode), p.HighWatermark, p.RecordBatches, p.AbortedTransactions}
			if errors.Is(got.Err, sarama.ErrTopicAuthorizationFailed) {
				got.Err = ErrReadDenied
				c.denyRead(t.Topic)
			} else if got.Err != nil {
				c.Invalidate(t.Topic)
			}
			found[Key{t.Topic, p.Partition}] = got
		}
	}
	return found
}

// MayFetch reports whether the login's quota allows a Fetch now.
func (b *Broker) MayFetch() bool {
	fetchAt, _ := b.throttle()
	return !time.Now().Before(fetchAt)
}

// Fetch returns the committed records from each position, without waiting for any.
func (b *Broker) Fetch(ctx context.Context, from []Position, totalBytes int32, partitionBytes func(Key) int32) (map[Key]Fetched, error) {
	request := newFetch(from, totalBytes, partitionBytes)
	request.IsolationLevel = int8(sarama.ReadCommitted) // only this lists aborted transactions
	reply, err := ask(ctx, b, func(l *brokerConn) (*kmsg.FetchResponse, error) { return send[*kmsg.FetchResponse](l, request) })
	if err != nil {
		return nil, err
	}
	return b.cluster.fetched(reply), nil
}

// A Batch is the header of a record batch, which covers the offsets from First up to Next.
type Batch struct {
	First, Next, Records, Bytes int64
	Transactional               bool
	// Skipped says that consumers pass over it: it is a marker, or was aborted.
	Skipped bool
}

// Bits of a record batch's attributes.
const transactionalBatch, controlBatch = 1 << 4, 1 << 5

// Batches yields the headers in order. It stops at a batch that is cut short, or is
// in a format from before transactions.
func (f Fetched) Batches(yield func(Batch) bool) {
	const prefix = 12                                // a batch's first offset, and the size of the rest
	aborted, aborting := f.Aborted, map[int64]bool{} // by producer
	slices.SortFunc(aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	for rest := f.Bytes; len(rest) >= prefix; {
		size := prefix + int64(binary.BigEndian.Uint32(rest[8:]))
		var header kmsg.RecordBatch
		if size > int64(len(rest)) || header.ReadFrom(rest[:size]) != nil || header.Magic != 2 {
			return
		}
		b := Batch{
			First: header.FirstOffset, Next: header.FirstOffset + int64(header.LastOffsetDelta) + 1, Records: int64(header.NumRecords),
			Bytes: size, Transactional: header.Attributes&transactionalBatch != 0,
		}
		for ; len(aborted) > 0 && aborted[0].FirstOffset < b.Next; aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		if b.Skipped = b.Transactional && aborting[header.ProducerID]; header.Attributes&controlBatch != 0 {
			b.Skipped = true
			delete(aborting, header.ProducerID)
		}
		if rest = rest[size:]; !yield(b) {
			return
		}
	}
}
