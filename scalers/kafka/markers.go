package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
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
	// leading is how many of those come before the first work.
	leading int64
	// since is when lag was first seen at from, in Unix seconds.
	since uint32
	// pause follows a fetch that got nowhere, and ends at retryAt, in Unix seconds.
	pause, retryAt uint32
}

func (s *scan) foundWork() bool { return s.skipped < s.to-s.from }

// A scanJob is a row to scan, and its reading.
type scanJob struct {
	*groupRead
	row *row
}

// prepareScan reports whether the row's lag might be no work at all, and is worth
// a fetch: it is small, it is not moving, and no record has been found in it.
func (row *row) prepareScan(r rules, allowance scanAllowance, now time.Time) bool {
	at := r.progress(row.offsets)
	if row.scan.from != at.position || row.scan.to > row.high || row.scan.to < at.position {
		row.scan = scan{from: at.position, to: at.position}
	}
	if at.lag == 0 || r.shared { // a share group passes over markers by itself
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
		now.Unix() >= int64(row.scan.retryAt) && !row.topic.Unreadable.Load()
}

// scanRecords extends the scans of rows that b leads. A failure leaves their lag
// as it was, which is never too low.
func (r *round) scanRecords(b *cluster.Broker, jobs []scanJob) {
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, scanTimeout)
	defer cancel()
	if b.Scanning.Acquire(ctx, 1) != nil {
		return
	}
	defer b.Scanning.Release(1)
	// foundWork has the reads whose scans have got anywhere.
	foundWork := map[*groupRead]bool{}
	for pass := 0; pass < scanPasses && len(jobs) > 0 && ctx.Err() == nil; pass++ {
		if !b.MayFetch() {
			return
		}
		r.scanOnce(ctx, b, jobs, foundWork)
		jobs = slices.DeleteFunc(jobs, func(job scanJob) bool {
			row := job.row
			return foundWork[job.groupRead] || row.scan.to >= row.end || int64(row.scan.retryAt) > r.began.Unix() || row.topic.Unreadable.Load()
		})
	}
}

func (r *round) scanOnce(ctx context.Context, b *cluster.Broker, jobs []scanJob, foundWork map[*groupRead]bool) {
	// A request names a partition once. Groups at another offset of it wait for the next.
	offsets, promising := make(map[cluster.Key]int64, len(jobs)), map[cluster.Key]bool{}
	var from []cluster.Position
	for _, job := range jobs {
		k := job.row.key()
		if _, taken := offsets[k]; !taken {
			offsets[k] = job.row.scan.to
			_, advanced := foundWork[job.groupRead]
			promising[k] = advanced || job.row.end-job.row.scan.to <= markerLag
			from = append(from, cluster.Position{Key: k, Offset: job.row.scan.to})
		}
	}
	share := int32(min(max(scanBytes/len(from), probeBytes), maxPartitionScanBytes))
	replies, err := b.Fetch(ctx, from, scanBytes, func(k cluster.Key) int32 {
		if promising[k] {
			return share
		}
		return probeBytes
	})
	if err != nil {
		r.cluster.Log.Debug("fetching to look for transaction markers failed", "error", err)
	}
	size := 0
	for _, reply := range replies {
		size += len(reply.Bytes)
	}

	for _, job := range jobs {
		row := job.row
		before := row.scan.to
		if offsets[row.key()] != before {
			continue
		}
		reply, ok := replies[row.key()]
		if ok = ok && reply.Err == nil; ok {
			if got := row.scan.extend(reply, row.end); row.scan.to > before {
				foundWork[job.groupRead] = foundWork[job.groupRead] || got.work
				job.source.chargeScan(job.scans, got)
			}
		}
		// A batch that is over its partition's limit comes only as the reply's first, so it has not had its turn.
		crowdedOut := size > 0 && ok && len(reply.Bytes) == 0
		if row.scan.to == before && !crowdedOut {
			row.scan.pause = min(max(2*row.scan.pause, 2), uint32(maxScanPause.Seconds()))
			row.scan.retryAt = uint32(r.began.Unix()) + row.scan.pause
		}
	}
}

// A yield is what one partition's reply held.
type yield struct {
	// records is its size, in records like those of its whole batches.
	records             int64
	work, transactional bool
}

// extend takes in the batches that a fetch from s.to returned, up to the offset end.
func (s *scan) extend(reply cluster.Fetched, end int64) (got yield) {
	var read int64
	for batch := range reply.Batches {
		read, got.records = read+batch.Bytes, got.records+min(max(batch.Records, 1), batch.Bytes)
		got.transactional = got.transactional || batch.Transactional
		if batch.First < 0 || batch.Next <= batch.First || batch.Next > end {
			break
		}
		work := min(max(batch.Records, 0), batch.Next-max(batch.First, s.to))
		if batch.Skipped {
			work = 0
		}
		if batch.Next > s.to {
			if s.leading == s.to-s.from && work == 0 {
				s.leading = batch.Next - s.from
			} else if s.leading == s.to-s.from {
				s.leading = max(batch.First, s.to) - s.from
			}
			s.skipped, s.to = s.skipped+batch.Next-s.to-work, batch.Next
		}
	}
	got.records, got.work = got.records*int64(len(reply.Bytes))/max(read, 1), s.foundWork()
	return got
}
