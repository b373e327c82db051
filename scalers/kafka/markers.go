package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A partition is first asked for probeBytes. If its lag is within markerLag, or the
	// source's has proved to start with offsets that are not work, it gets a share of
	// scanBytes, up to maxPartitionScanBytes. A reply's first batch comes whole in any case.
	probeBytes            = 2 << 10
	maxPartitionScanBytes = 256 << 10
	scanBytes             = 4 << 20
	// One round makes up to scanPasses fetches from a broker, within scanTimeout.
	scanPasses  = 3
	scanTimeout = time.Second
	// A scan that gets nowhere is tried again after a pause that doubles up to this.
	maxScanPause = 5 * time.Minute
)

// A scan is what fetching showed of the offsets in [from, to).
type scan struct {
	from, to int64
	// skipped is how many of them are markers, aborted records or gaps.
	skipped int64
	// since is when lag was first seen at from, in Unix seconds.
	since uint32
	// pause follows a fetch that got nowhere, and ends at retryAt, in Unix seconds.
	pause, retryAt uint32
}

func (s *scan) foundWork() bool { return s.skipped < s.to-s.from }

// A scanJob is a row to scan, and its reading.
type scanJob struct {
	*reading
	row *row
}

// prepareScan reports whether the row's lag might be no work at all, and is worth
// a fetch: it is small, it is not moving, and no record has been found in it.
func (row *row) prepareScan(r rules, allowance scanAllowance, now time.Time) bool {
	at := r.progress(row.offsets)
	if row.scan.from != at.position || row.scan.to > row.high || row.scan.to < at.position {
		row.scan = scan{from: at.position, to: at.position}
	}
	if at.lag == 0 {
		row.scan.since = 0
		return false
	} else if row.scan.since == 0 {
		row.scan.since = uint32(now.Unix())
	}
	moved := row.last != nil && (row.last.commit != row.commit || row.last.high != row.high)
	if moved {
		row.scan.pause, row.scan.retryAt = 0, 0
	}
	return (!moved || allowance.first) && !row.scan.foundWork() && allowance.covers(at.lag, max(now.Unix()-int64(row.scan.since), 0)) &&
		now.Unix() >= int64(row.scan.retryAt) && !row.topic.unreadable.Load()
}

// scanRecords extends the scans of rows that b leads. A failure leaves their lag
// as it was, which is never too low.
func (r *round) scanRecords(b *broker, jobs []scanJob) {
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, scanTimeout)
	defer cancel()
	select {
	case b.scanning <- struct{}{}:
		defer func() { <-b.scanning }()
	case <-ctx.Done():
		return
	}
	// foundWork has the readings whose scans have got anywhere.
	foundWork := map[*reading]bool{}
	for pass := 0; pass < scanPasses && len(jobs) > 0 && ctx.Err() == nil; pass++ {
		if fetchAt, _ := b.throttle(); time.Now().Before(fetchAt) {
			return
		}
		r.scanOnce(ctx, b, jobs, foundWork)
		jobs = slices.DeleteFunc(jobs, func(job scanJob) bool {
			row := job.row
			return foundWork[job.reading] || row.scan.to >= row.end || int64(row.scan.retryAt) > r.began.Unix() || row.topic.unreadable.Load()
		})
	}
}

func (r *round) scanOnce(ctx context.Context, b *broker, jobs []scanJob, foundWork map[*reading]bool) {
	// A request names a partition once. Groups at another offset of it wait for the next.
	offsets, promising := make(map[key]int64, len(jobs)), map[key]bool{}
	var from []position
	for _, job := range jobs {
		k := job.row.key()
		if _, taken := offsets[k]; !taken {
			offsets[k] = job.row.scan.to
			_, advanced := foundWork[job.reading]
			promising[k] = advanced || job.row.end-job.row.scan.to <= markerLag
			from = append(from, position{k, job.row.scan.to})
		}
	}
	share := int32(min(max(scanBytes/len(from), probeBytes), maxPartitionScanBytes))
	request := newFetch(from, scanBytes, func(k key) int32 {
		if promising[k] {
			return share
		}
		return probeBytes
	})
	request.IsolationLevel = int8(sarama.ReadCommitted) // only this lists aborted transactions
	replies, size := r.fetchPartitions(ctx, b, request)

	for _, job := range jobs {
		row := job.row
		before, reply := row.scan.to, replies[row.key()]
		if offsets[row.key()] != before {
			continue
		}
		if reply != nil && sarama.KError(reply.ErrorCode) == sarama.ErrTopicAuthorizationFailed {
			r.cluster.denyRead(row.topic.name)
		} else if reply != nil && reply.ErrorCode == 0 {
			if got := row.scan.extend(reply.RecordBatches, reply.AbortedTransactions, row.end); row.scan.to > before {
				foundWork[job.reading] = foundWork[job.reading] || got.work
				job.source.chargeScan(job.scans, got)
			}
		}
		// A batch that is over its partition's limit comes only as the reply's first, so it has not had its turn.
		crowdedOut := size > 0 && reply != nil && reply.ErrorCode == 0 && len(reply.RecordBatches) == 0
		if row.scan.to == before && !crowdedOut {
			row.scan.pause = min(max(2*row.scan.pause, 2), uint32(maxScanPause.Seconds()))
			row.scan.retryAt = uint32(r.began.Unix()) + row.scan.pause
		}
	}
}

// fetchPartitions returns the reply to a Fetch by partition, and the size of its records.
func (r *round) fetchPartitions(ctx context.Context, b *broker, request *kmsg.FetchRequest) (replies map[key]*kmsg.FetchResponseTopicPartition, size int) {
	reply, err := ask(ctx, b, func(l *link) (*kmsg.FetchResponse, error) { return send[*kmsg.FetchResponse](l, request) })
	if err != nil {
		r.cluster.log.Debug("fetching to look for transaction markers failed", "error", err)
		return nil, 0
	}
	replies = map[key]*kmsg.FetchResponseTopicPartition{}
	for _, t := range reply.Topics {
		for i, p := range t.Partitions {
			replies[key{t.Topic, p.Partition}] = &t.Partitions[i]
			size += len(p.RecordBatches)
		}
	}
	return replies, size
}

// A yield is what one partition's reply held.
type yield struct {
	// records is its size, in records like those of its whole batches.
	records             int64
	work, transactional bool
}

// Bits of a record batch's attributes.
const (
	transactionalBatch = 1 << 4
	controlBatch       = 1 << 5
)

// extend takes in the batches that a fetch from s.to returned, up to the offset
// end. It reads their headers only, and stops at one that is cut short or in a
// format from before transactions.
func (s *scan) extend(batches []byte, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction, end int64) (got yield) {
	slices.SortFunc(aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{} // by producer
	const prefix = 12            // a batch's first offset, and the size of the rest
	sent, read := int64(len(batches)), int64(0)
	for len(batches) >= prefix {
		size := prefix + int64(binary.BigEndian.Uint32(batches[8:]))
		var batch kmsg.RecordBatch
		if size > int64(len(batches)) || batch.ReadFrom(batches[:size]) != nil || batch.Magic != 2 {
			break
		}
		batches = batches[size:]
		read, got.records = read+size, got.records+min(max(int64(batch.NumRecords), 1), size)
		got.transactional = got.transactional || batch.Attributes&transactionalBatch != 0
		next := batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		if batch.FirstOffset < 0 || next <= batch.FirstOffset || next > end {
			break
		}
		for ; len(aborted) > 0 && aborted[0].FirstOffset < next; aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		work := min(max(int64(batch.NumRecords), 0), next-max(batch.FirstOffset, s.to))
		if batch.Attributes&controlBatch != 0 {
			work = 0
			delete(aborting, batch.ProducerID)
		} else if batch.Attributes&transactionalBatch != 0 && aborting[batch.ProducerID] {
			work = 0
		}
		if next > s.to {
			s.skipped, s.to = s.skipped+next-s.to-work, next
		}
	}
	got.records, got.work = got.records*sent/max(read, 1), s.foundWork()
	return got
}
