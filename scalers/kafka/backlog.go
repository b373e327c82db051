package kafka

import (
	"fmt"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

const noCommit = -1

// rules is how a trigger counts.
type rules struct {
	// earliest is where a group without a usable commit starts: the log's start, or else its end.
	earliest bool
	// mayMiss allows zero replicas where that would skip records.
	mayMiss       bool
	readCommitted bool
	// stuckAfter, above 0, is how long a commit stands still before its lag is left out.
	stuckAfter time.Duration

	uncapped, capToLagging, even bool
	// shared says that the group is a share group.
	shared bool
}

// of returns the rules for a group. Where a share group starts is its own setting, whatever the keys say.
func (r rules) of(group cluster.Members) rules {
	if r.shared = group.Shared(); r.shared {
		r.earliest = group.Earliest
	}
	return r
}

// offsets is what the brokers said of one partition.
type offsets struct {
	// commit is a share group's start offset, from which so many records are unfinished.
	commit, unfinished int64
	// start is the log's first offset. It is read only where there can be lag,
	// and equals high elsewhere.
	start int64
	// localStart is the first that is not only in remote storage, or 0 if that was not asked.
	localStart int64
	// high is the log's end, and end is how far of it the group may read.
	end, high int64
	scan      scan
}

// progress is where a group stands in one partition.
type progress struct {
	// position is the offset that the group reads next.
	position int64
	// lag is the work from there to the end.
	lag int64
	// committed says that position is the group's commit, and not a reset.
	committed bool
	// stuck says that lag is left out as persistent.
	stuck bool
}

func (r rules) progress(o offsets) progress {
	p := progress{position: o.high}
	if o.commit <= o.high && (o.start <= o.commit || r.shared && o.commit != noCommit) {
		p.position, p.committed = max(o.commit, o.start), true
	} else if r.earliest {
		p.position = o.start
	}
	p.lag = max(o.end-p.position, 0)
	if r.shared && p.committed {
		p.lag = min(p.lag, o.unfinished) // which goes on counting records that were deleted
	} else if o.scan.from == p.position && o.scan.to <= o.end {
		p.lag -= o.scan.skipped
	}
	return p
}

// skips reports whether a consumer that starts later would pass over new records.
func (r rules) skips(p progress) bool { return !p.committed && !r.earliest }

// lost returns how many records were deleted unread since the last sample, which may be nil.
func (r rules) lost(row *row, last *partitionState) int64 {
	from := row.commit
	switch {
	case !row.mayLag(r, row.high), strings.HasSuffix(row.topic.Name, "-repartition"): // Streams deletes those itself, right after a commit
		return 0
	case last != nil && last.committed && !last.lagging:
		from = max(from, last.end)
	case last != nil:
		from = max(from, last.start)
	case row.commit == noCommit, row.start == row.commit+1: // one offset after a commit is likely a transaction's marker
		return 0
	}
	return max(row.start-from, 0)
}

// sum adds up rows whose progress is known.
func (r rules) sum(rows []row) scalers.Sample {
	sample := scalers.Sample{Partitions: make([]scalers.Partition, len(rows))}
	var skipping int
	for i := range rows {
		row := &rows[i]
		part := scalers.Partition{Name: row.Name, Note: r.note(row), Topic: row.topic.Name, Arrived: float64(row.end), Finished: float64(row.position)}
		if row.stuck {
			sample.Stuck += float64(row.lag)
		} else if row.lag > 0 {
			part.Backlog = float64(row.lag)
			sample.Waiting += part.Backlog
		}
		if r.skips(row.progress) {
			skipping++
		}
		sample.Partitions[i] = part
	}
	switch {
	case skipping == 0 || r.mayMiss:
	case r.shared:
		sample.KeepAwake = fmt.Sprintf("the share group has not started on %d of %d partitions, and unless its share.auto.offset.reset is seen to be earliest it would skip what arrives while it has no consumer",
			skipping, len(rows))
	default:
		sample.KeepAwake = fmt.Sprintf("the group has no usable commit on %d of %d partitions, and under offsetResetPolicy latest it would skip what arrives while it has no consumer",
			skipping, len(rows))
	}
	return sample
}

// limit says how many consumers can have work: one for each partition, or for each task of Streams.
// The range assignor shares out each topic alone, from the first consumer on, so only the widest topic counts.
func (r rules) limit(sample *scalers.Sample, rows []row, group cluster.Members) {
	var widest, width, lagging int
	for i := range rows {
		if width++; i > 0 && rows[i].topic != rows[i-1].topic {
			width = 1
		}
		if widest = max(widest, width); rows[i].lag > 0 && !rows[i].stuck {
			lagging++
		}
	}
	useful := len(rows)
	if group.Ranges {
		useful = widest
	} else if group.Tasks > 0 {
		useful = min(useful, group.Tasks)
	}
	switch {
	case useful == 0:
	case r.capToLagging:
		sample.MaxConsumers = scalers.Known(min(lagging, useful))
	case !r.uncapped:
		sample.MaxConsumers = scalers.Known(useful)
	}
	if r.even {
		sample.EvenOver = useful
	}
}

// note says why a row's backlog is not its end less its commit, or may be too high.
func (r rules) note(row *row) string {
	switch {
	case row.stuck:
		return fmt.Sprintf("%d left out: the commit has stood still for %v with consumers attached", row.lag, r.stuckAfter)
	case row.commit == noCommit && r.earliest:
		return "no commit: counted from the start of the log"
	case row.commit == noCommit:
		return "no commit: the group would start at the end of the log"
	case !row.committed && r.earliest:
		return fmt.Sprintf("the commit, %d, is outside the log: counted from its start, %d", row.commit, row.start)
	case !row.committed:
		return fmt.Sprintf("the commit, %d, is outside the log: the group would start at its end, %d", row.commit, row.high)
	case r.shared:
		return ""
	case row.lag < row.end-row.position:
		return fmt.Sprintf("%d left out: transaction markers, aborted records or compacted offsets", row.end-row.position-row.lag)
	case row.end < row.high:
		return fmt.Sprintf("%d left out: in or behind an open transaction", row.high-max(row.end, row.position))
	case row.lag > 0 && row.lag <= maxScanLag && row.topic.Unreadable.Load():
		return "may include transaction markers: the login lacks the Read permission"
	}
	return ""
}
