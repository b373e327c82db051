// Package pagecache works out which Kafka records each broker still has in the
// operating system's page cache. It does no I/O and reads no clock.
//
// A cache holds roughly the last so many bytes that entered it. For each broker a
// ledger records when each range of offsets entered, by a write or by a read from
// disk, and so has a horizon in time behind which records are on disk. Where the
// kernel's own account is at hand, it says what is cold and how large the cache
// is, and the ledger only says what goes next.
package pagecache

import "time"

// A Partition names a log.
type Partition struct {
	Topic string
	ID    int32
}

// Bounds are a log's first offset, and the one after its last.
type Bounds struct {
	Start, End int64
}

// A Report is one broker's logs at one moment.
type Report struct {
	Broker int32
	At     time.Time
	// Sizes has the bytes of every replica, leader or follower.
	Sizes map[Partition]int64
	// CacheBytes, above 0, is the size of its cache, in place of the one that the Model was given.
	CacheBytes float64
	// Kernel is nil unless an agent answered.
	Kernel *Kernel
}

// Kernel is the operating system's own account of a broker's cache.
type Kernel struct {
	// Free is the memory into which the cache can grow.
	Free int64
	Logs map[Partition]Residency
}

// Residency is how much of one log is cached.
type Residency struct {
	Cached int64
	// Cold is in order of offset.
	Cold []Range
	// ColdFrom, if set, is the offset from which the rest of the log is cold too.
	ColdFrom *int64
}

// A Range is the offsets from From up to To, of which Records are not cached.
type Range struct {
	From, To       int64
	Records, Bytes float64
}

// within returns the share of the range that lies between two offsets.
func (r Range) within(from, to int64) Range {
	from, to = max(from, r.From), min(to, r.To)
	if to <= from {
		return Range{}
	}
	share := float64(to-from) / float64(r.To-r.From)
	return Range{From: from, To: to, Records: r.Records * share, Bytes: r.Bytes * share}
}

// A Position is a group's place in one partition.
type Position struct {
	Partition
	Leader int32
	// Next is the offset that the group reads next, and End the end of the log.
	Next, End int64
	// Lag is how many of the offsets between them count as work.
	Lag float64
}
