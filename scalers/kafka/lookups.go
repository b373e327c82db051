package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// Lookups tell how near a lag is to deletion: the topics' settings, the logs' sizes and
// the records' times. A failure costs only that, and never the sample.
const (
	// wakeGap is how recent a sample with no lag must be for the next to be a wake, which waits for no lookup.
	wakeGap = 45 * time.Second
	// A read gives them up to lookupTimeout, and starts no further pass after searchTime or searchPasses.
	lookupTimeout, searchTime, searchPasses = time.Second, 250 * time.Millisecond, 24
	// searchPause follows a search that failed.
	searchPause = 30 * time.Second
	// Logs are weighed every weighEvery, or every weighRefused after a refusal, which brokers log.
	weighEvery, weighRefused = 15 * time.Second, 5 * time.Minute
)

// A lookupState is when a source's lookups are next due.
type lookupState struct {
	searchAt, weighAt time.Time
	// weighErr is why the logs' sizes are not known.
	weighErr error
}

func (s *source) updateLookups(change func(*lookupState)) lookupState {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.lookups)
	return s.lookups
}

func (s *source) lookupState() lookupState { return s.updateLookups(func(*lookupState) {}) }

// needsSize reports whether a limit or a budget in bytes applies to a log.
func (g *groupRead) needsSize(l *tiers.Log) bool {
	return l.Lag > 0 && (l.Kept.Bytes > 0 || l.Local.Bytes > 0 || l.RemoteLag() > 0 && g.source.remote.MaxRemoteBytesPerSecond > 0)
}

// staleTopics returns those with lag whose settings are due.
func (r *round) staleTopics(g *groupRead) (stale []*cluster.Topic) {
	for i := range g.rows {
		if row := &g.rows[i]; row.lag > 0 && row.topic.Retention.Load().Due(r.began) && (stale == nil || stale[len(stale)-1] != row.topic) {
			stale = append(stale, row.topic)
		}
	}
	return stale
}

func (r *round) searches(g *groupRead) []tiers.Lookup {
	if r.began.Before(g.source.lookupState().searchAt) {
		return nil
	}
	return g.source.past.Lookups(g.logs, r.began)
}

// unweighed returns the indexes of the logs whose sizes are due.
func (r *round) unweighed(g *groupRead) (due []int) {
	if r.began.Before(g.source.lookupState().weighAt) {
		return nil
	}
	for i := range g.logs {
		if g.needsSize(&g.logs[i]) {
			due = append(due, i)
		}
	}
	return due
}

func (r *round) wantsLookups(g *groupRead) bool {
	return g.logs != nil && !g.newLag && (r.staleTopics(g) != nil || r.unweighed(g) != nil || r.searches(g) != nil)
}

// lookUp loads the settings, and then has each leader weigh and search its logs.
func (r *round) lookUp(reads []*groupRead) {
	limit := lookupTimeout
	if deadline, ok := r.ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()
	var stale []*cluster.Topic
	for _, g := range reads {
		stale = append(stale, r.staleTopics(g)...)
	}
	r.cluster.LoadRetention(ctx, stale)

	parts, toWeigh := brokerBatches{}, map[*groupRead][]int{}
	for _, g := range reads {
		for i := range g.logs {
			if setLimits(&g.logs[i], g.rows[i].topic); g.logs[i].Lag > 0 {
				parts.add(g.rows[i].Leader, g)
			}
		}
		toWeigh[g] = r.unweighed(g)
	}
	r.fanOut(reads, parts, func(part *brokerBatch) {
		if part.broker.Scanning.Acquire(ctx, 1) == nil {
			defer part.broker.Scanning.Release(1)
			r.weigh(ctx, part, toWeigh)
			r.search(ctx, part)
		}
	}, func() {}, r.addTiers)
}

// weigh asks a leader for the sizes of its logs among those that are due.
func (r *round) weigh(ctx context.Context, part *brokerBatch, due map[*groupRead][]int) {
	each := func(f func(*groupRead, int)) {
		for _, g := range part.reads {
			for _, i := range due[g] {
				if g.rows[i].Leader == part.broker {
					f(g, i)
				}
			}
		}
	}
	var partitions []cluster.Key
	if each(func(g *groupRead, i int) { partitions = append(partitions, g.rows[i].key()) }); partitions == nil {
		return
	}
	sizes, _, err := part.broker.LogSizes(ctx, partitions)
	every := weighEvery
	if errors.Is(err, cluster.ErrMayNotDescribe) {
		every = weighRefused
	}
	each(func(g *groupRead, i int) {
		row := &g.rows[i]
		g.source.past.Weigh(&g.logs[i], sizes[row.key()], max(row.start, row.localStart))
		// All sources fall due together, so that they share a request.
		g.source.updateLookups(func(s *lookupState) { s.weighAt, s.weighErr = r.began.Truncate(every).Add(every), err })
	})
}

// search looks up offsets by time on one leader, for as long as that tells more.
func (r *round) search(ctx context.Context, part *brokerBatch) {
	type job struct {
		*groupRead
		*tiers.Log
	}
	for began, pass := time.Now(), 0; pass < searchPasses && time.Since(began) < searchTime && ctx.Err() == nil; pass++ {
		// A request names a partition once. Groups that wanted another time learn from the answer too.
		var jobs []job
		times := map[cluster.Key]int64{}
		for _, g := range part.reads {
			for _, lookup := range r.searches(g) {
				if g.rows[lookup.Index].Leader == part.broker {
					jobs, times[cluster.Key(lookup.Partition)] = append(jobs, job{g, lookup.Log}), lookup.At.UnixMilli()
				}
			}
		}
		if jobs == nil {
			return
		}
		answers, err := part.broker.ListOffsets(ctx, cluster.OffsetQuery{Partitions: slices.Collect(maps.Keys(times)), Times: times})
		if err != nil {
			r.cluster.Log.Debug("looking up offsets by time failed", "error", err)
		}
		for _, j := range jobs {
			k := cluster.Key(j.Partition)
			got, ok := answers[0][k]
			if !ok || got.Err != nil || !j.source.past.Learn(j.Log, time.UnixMilli(times[k]), got.Offset, time.UnixMilli(got.Timestamp), r.began) {
				j.source.updateLookups(func(s *lookupState) { s.searchAt = r.began.Add(searchPause) })
			}
		}
	}
}
