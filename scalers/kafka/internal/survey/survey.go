package survey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// Brokers are surveyed every surveyBase, and less often by surveyPerItem for
	// each replica and commit that a survey met, up to surveyMax.
	surveyBase    = 4 * time.Second
	surveyPerItem = 500 * time.Microsecond
	surveyMax     = 30 * time.Second
	// surveyTimeout bounds each step of a survey.
	surveyTimeout = 10 * time.Second
)

// A survey tells the model what has happened on every broker. Its requests number
// a few for each broker, however many triggers there are.
type survey struct {
	*Surveyor
	clusterID string
	brokers   map[int32]*cluster.Broker
	leaders   map[cluster.Key]int32
	sizeOf    func(broker int32) (float64, error)

	// results guards the fields below while brokers are asked side by side.
	results sync.Mutex
	reports []pagecache.Report
	commits []groupCommit
	// found has each broker's trouble, and silent those that are not asked again.
	found  map[int32]error
	silent map[int32]bool
}

type groupCommit struct {
	group string
	cluster.Position
}

func (s *survey) run(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	var err error
	if s.clusterID, s.leaders, err = s.cluster.Leaders(listing); err != nil {
		return fmt.Errorf("listing the cluster's topics: %w", err)
	}
	s.brokers, s.silent = s.cluster.Brokers(), map[int32]bool{}
	s.agents.keep(s.brokers)
	s.sizeOf = s.querySizes(ctx)
	s.eachBroker(ctx, s.measure)
	s.locked(func(m *pagecache.Model) {
		for id := range s.brokers {
			if !slices.ContainsFunc(s.reports, func(r pagecache.Report) bool { return r.Broker == id }) {
				m.Miss(id)
			}
		}
	})
	if len(s.reports) == 0 {
		return nil
	}

	var known, fresh []pagecache.Report
	moving := map[pagecache.Partition]bool{}
	for _, report := range s.reports {
		s.locked(func(m *pagecache.Model) {
			if m.Moving(report, moving); m.Follows(report) {
				known = append(known, report)
			} else {
				fresh = append(fresh, report)
			}
		})
	}
	bounds := s.bounds(ctx, slices.Collect(maps.Keys(moving)))
	committedAt := time.Now()
	s.eachBroker(ctx, s.listCommits)

	// Commits go first: what the groups read belongs to the time that the reports end.
	s.noteCommits(committedAt)
	for _, report := range known {
		s.locked(func(m *pagecache.Model) { m.Observe(report, bounds) })
	}
	if len(fresh) > 0 {
		past := s.model.Seed(fresh, bounds, func(at time.Time, partitions []pagecache.Partition) map[pagecache.Partition]int64 {
			return s.offsets(ctx, partitions, at.UnixMilli())
		})
		s.locked(func(m *pagecache.Model) { m.Adopt(past) })
		s.noteCommits(committedAt)
	}
	s.locked(func(m *pagecache.Model) { m.Tally(time.Now()) })
	return nil
}

// pause returns how long after this survey began the next is due. Refusals are
// retried slowly, because brokers log each one.
func (s *survey) pause(err error) time.Duration {
	for _, trouble := range s.found {
		err = errors.Join(err, trouble)
	}
	switch {
	case errors.Is(err, scalers.ErrLogin):
		return kit.LongestPause
	case errors.Is(err, cluster.ErrMayNotDescribe) && len(s.reports) == 0:
		return surveyMax
	}
	replicas := 0
	for _, report := range s.reports {
		replicas += len(report.Sizes)
	}
	items := max(replicas, len(s.leaders)) + len(s.commits)
	return min(surveyBase+time.Duration(items)*surveyPerItem, surveyMax)
}

// eachBroker runs one step on all brokers at once. A broker that lets the time
// run out is left out of the later steps.
func (s *survey) eachBroker(ctx context.Context, step func(context.Context, int32)) {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(s.brokers)), func(id int32) bool { return s.silent[id] })
	var steps sync.WaitGroup
	for _, id := range ids {
		steps.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
			defer cancel()
			err := scalers.Guard(func() error { step(ctx, id); return nil })
			s.results.Lock()
			defer s.results.Unlock()
			if s.silent[id] = ctx.Err() != nil; err != nil {
				s.found[id] = err
			}
		})
	}
	steps.Wait()
}

// measure gets a broker's report from its agent, or else from the broker itself if its cache's size is known.
func (s *survey) measure(ctx context.Context, id int32) {
	report, err := s.agents.report(ctx, id, s.clusterID)
	also := func(next error) {
		if err == nil {
			err = next
		} else if next != nil {
			err = fmt.Errorf("%w; and %w", err, next)
		}
	}
	size, sizeErr := s.sizeOf(id)
	if report.Sizes == nil {
		if also(sizeErr); size > 0 || s.sizes.Fixed > 0 {
			report, sizeErr = s.describeLogDirs(ctx, id)
			also(sizeErr)
		} else {
			also(errors.New("there is no pageCacheBytes to fall back on"))
		}
	}
	report.CacheBytes = size
	s.results.Lock()
	defer s.results.Unlock()
	if s.found[id] = err; report.Sizes != nil {
		s.reports = append(s.reports, report)
	}
}

func (s *survey) describeLogDirs(ctx context.Context, id int32) (pagecache.Report, error) {
	sizes, at, err := s.brokers[id].LogSizes(ctx, nil)
	if err != nil {
		return pagecache.Report{}, err
	}
	report := pagecache.Report{Broker: id, At: at, Sizes: make(map[pagecache.Partition]int64, len(sizes))}
	for k, size := range sizes {
		report.Sizes[partitionOf(k)] = min(max(size, 0), mostLogBytes)
	}
	return report, nil
}

func partitionOf(k cluster.Key) pagecache.Partition {
	return pagecache.Partition{Topic: k.Topic, ID: k.Partition}
}

func (s *survey) bounds(ctx context.Context, partitions []pagecache.Partition) map[pagecache.Partition]pagecache.Bounds {
	ends := s.offsets(ctx, partitions, cluster.Newest)
	bounds := make(map[pagecache.Partition]pagecache.Bounds, len(ends))
	for p, start := range s.offsets(ctx, partitions, cluster.Oldest) {
		if end, ok := ends[p]; ok && end != math.MaxInt64 {
			bounds[p] = pagecache.Bounds{Start: min(start, end), End: end}
		}
	}
	return bounds
}

// offsets asks each leader once for its partitions' offsets at a time. Where no
// record is that new, the offset is math.MaxInt64. Failures are left out.
func (s *survey) offsets(ctx context.Context, partitions []pagecache.Partition, at int64) map[pagecache.Partition]int64 {
	byLeader := map[int32][]cluster.Key{}
	for _, p := range partitions {
		k := cluster.Key{Topic: p.Topic, Partition: p.ID}
		if leader, ok := s.leaders[k]; ok {
			byLeader[leader] = append(byLeader[leader], k)
		}
	}
	found := make(map[pagecache.Partition]int64, len(partitions))
	s.eachBroker(ctx, func(ctx context.Context, id int32) {
		replies, err := s.brokers[id].ListOffsets(ctx, cluster.OffsetQuery{Partitions: byLeader[id], At: at})
		if err != nil {
			s.cluster.Log.Debug("listing offsets for the page cache failed", "error", err)
			return
		}
		s.results.Lock()
		defer s.results.Unlock()
		for _, k := range byLeader[id] {
			if got, ok := replies[0][k]; ok && got.Err == nil {
				if got.Offset < 0 {
					got.Offset = math.MaxInt64
				}
				found[partitionOf(k)] = got.Offset
			}
		}
	})
	return found
}

// listCommits reads the commits of every group, since a group needs no trigger to disturb the cache.
func (s *survey) listCommits(ctx context.Context, id int32) {
	found, err := s.brokers[id].AllCommits(ctx)
	if err != nil {
		s.cluster.Log.Debug("listing groups for the page cache failed", "error", err)
	}
	s.results.Lock()
	defer s.results.Unlock()
	for group, commits := range found {
		for _, c := range commits {
			if c.Err == nil && c.Offset >= 0 {
				s.commits = append(s.commits, groupCommit{group, c.Position})
			}
		}
	}
}

// noteCommits takes the model in short turns, because reads of lag need it too.
func (s *survey) noteCommits(at time.Time) {
	for commits := range slices.Chunk(s.commits, 1000) {
		s.locked(func(m *pagecache.Model) {
			for _, c := range commits {
				if leader, ok := s.leaders[c.Key]; ok {
					m.Commit(at, c.group, partitionOf(c.Key), leader, c.Offset)
				}
			}
		})
	}
}
