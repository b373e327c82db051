package pagecache

import (
	"cmp"
	"math"
	"slices"
)

// The kernel drops some pages for other reasons than age. They say nothing of what goes next.
const (
	// strayShare is how much of the cache may be in logs that have lost newer pages than the rest.
	strayShare = 0.01
	// Cold bytes in a log are strays while they are under both strayBytes and half, or under strayPart, of the cached stretch that they lie in.
	strayBytes, strayPart = 256 << 10, 0.05
)

// measure sets the capacity: how many bytes can enter after an unread record
// before it is evicted. It comes before the ledger has booked the report.
//
// The host's free memory says nothing of a container's limit, so a cache that was
// seen to evict counts as full until it has doubled without evicting again.
func (l *ledger) measure(report Report, configured float64) {
	before, configured := l.kernel, cmp.Or(report.CacheBytes, configured)
	if l.kernel, l.capacity = report.Kernel, configured; l.kernel == nil {
		return
	}
	var cached, evicted, written float64
	for p, log := range l.kernel.Logs {
		cached += float64(log.Cached)
		if r := l.replicas[p]; r != nil && before != nil {
			size := report.Sizes[p]
			written += float64(max(size-r.size, 0))
			if lost := (size - log.Cached) - (r.size - before.Logs[p].Cached); lost > 0 && (!r.located || l.evictedTo(p) > 0) {
				evicted += float64(lost)
			}
		}
	}
	if evicted > written/10 {
		l.fullAt, l.lingering = cached, max(cached-written-l.edge(cached), 0)
	} else if cached > 2*l.fullAt {
		l.fullAt, l.lingering = 0, 0
	}
	room := cached + float64(l.kernel.Free)
	if l.fullAt > 0 {
		room = l.fullAt
	} else if configured > 0 {
		room = min(room, configured)
	}
	l.capacity = max(room, cached) - l.lingering
}

// edge returns the depth of the newest records that the kernel has evicted, or
// +Inf. Linux keeps pages that were read twice for longer than others, so this
// can be far less than the cached bytes.
func (l *ledger) edge(cached float64) float64 {
	// A tail is the cached end of a log, from its newest cold record on.
	type tail struct{ depth, bytes float64 }
	var tails []tail
	for p, log := range l.kernel.Logs {
		if r := l.replicas[p]; r != nil && r.located && log.ColdFrom == nil {
			if from := l.evictedTo(p); from > 0 {
				tails = append(tails, tail{l.depth(r.writtenAt(from - 1)), r.whole(from, r.End).Bytes})
			}
		}
	}
	slices.SortFunc(tails, func(a, b tail) int { return cmp.Compare(a.depth, b.depth) })
	seen := 0.0
	for _, t := range tails {
		if seen += t.bytes; seen > strayShare*cached {
			return t.depth
		}
	}
	return math.Inf(1)
}

// evictedTo returns the offset from which a log's cold records are only strays. The model knows of none.
func (l *ledger) evictedTo(p Partition) int64 {
	if l.kernel == nil {
		return math.MaxInt64
	}
	// A run is cold ranges with less cached between them than they hold.
	var runTo int64
	var run, cold float64
	r, ranges := l.replicas[p], l.cold(l.at, p, 0, math.MaxInt64)
	for i, c := range slices.Backward(ranges) {
		if run == 0 || r.whole(c.To, ranges[i+1].From).Bytes > run {
			runTo, run = c.To, 0
		}
		run, cold = run+c.Bytes, cold+c.Bytes
		from := r.Start
		if i > 0 {
			from = ranges[i-1].To
		}
		if around := r.whole(from, r.End).Bytes; cold >= max(strayPart*around, min(strayBytes, around/2)) {
			return runTo
		}
	}
	return 0
}
