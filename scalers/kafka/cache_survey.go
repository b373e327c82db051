package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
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

var errMayNotDescribe = errors.New("the login lacks the Describe permission on the cluster, which the model needs for DescribeLogDirs")

// A survey tells the model what has happened on every broker. Its requests number
// a few for each broker, however many triggers there are.
type survey struct {
	*pageCache
	clusterID string
	brokers   map[int32]*broker
	leaders   map[pagecache.Partition]int32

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
	pagecache.Partition
	offset int64
}

func (s *survey) run(ctx context.Context) error {
	if err := s.mapCluster(ctx); err != nil {
		return fmt.Errorf("listing the cluster's topics: %w", err)
	}
	s.agents.keep(s.brokers)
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
		past := s.model.Seed(fresh, bounds, s.lowestCommits(), func(at time.Time, partitions []pagecache.Partition) map[pagecache.Partition]int64 {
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
		return time.Minute
	case errors.Is(err, errMayNotDescribe) && len(s.reports) == 0:
		return surveyMax
	}
	replicas := 0
	for _, report := range s.reports {
		replicas += len(report.Sizes)
	}
	items := max(replicas, len(s.leaders)) + len(s.commits)
	return min(surveyBase+time.Duration(items)*surveyPerItem, surveyMax)
}

// mapCluster finds the brokers, and the leader of each partition that we may describe.
func (s *survey) mapCluster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	reply, err := s.cluster.metadata(ctx, nil, false)
	if err != nil {
		return err
	}
	if reply.ClusterID != nil {
		s.clusterID = *reply.ClusterID
	}
	s.brokers, s.leaders, s.silent = s.cluster.brokers(), map[pagecache.Partition]int32{}, map[int32]bool{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			s.leaders[pagecache.Partition{Topic: *t.Topic, ID: p.Partition}] = p.Leader
		}
	}
	return nil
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

// measure gets a broker's report from its agent, or else from the broker itself.
func (s *survey) measure(ctx context.Context, id int32) {
	report, err := s.agents.report(ctx, id, s.clusterID)
	if report.Sizes == nil && s.modelled {
		var sizesErr error
		if report, sizesErr = s.describeLogDirs(ctx, id); err == nil {
			err = sizesErr
		} else if sizesErr != nil {
			err = fmt.Errorf("%w; and %w", err, sizesErr)
		}
	} else if err != nil {
		err = fmt.Errorf("%w; and there is no pageCacheBytes to fall back on", err)
	}
	s.results.Lock()
	defer s.results.Unlock()
	if s.found[id] = err; report.Sizes != nil {
		s.reports = append(s.reports, report)
	}
}

func (s *survey) describeLogDirs(ctx context.Context, id int32) (pagecache.Report, error) {
	report := pagecache.Report{Broker: id}
	type timed struct {
		*kmsg.DescribeLogDirsResponse
		at time.Time
	}
	reply, err := ask(ctx, s.brokers[id], func(l *link) (reply timed, err error) {
		reply.at = time.Now()
		reply.DescribeLogDirsResponse, err = send[*kmsg.DescribeLogDirsResponse](l, &kmsg.DescribeLogDirsRequest{})
		return reply, err
	})
	if err != nil {
		return report, fmt.Errorf("DescribeLogDirs: %w", err)
	}
	switch code := sarama.KError(reply.ErrorCode); {
	// Before Kafka 3.2 a refusal is only an empty list.
	case code == sarama.ErrClusterAuthorizationFailed, code == sarama.ErrNoError && len(reply.Dirs) == 0:
		return report, errMayNotDescribe
	case code != sarama.ErrNoError:
		return report, fmt.Errorf("DescribeLogDirs on broker %d: %w", id, code)
	}
	report.At = reply.at
	replicas := 0
	for _, dir := range reply.Dirs {
		for _, t := range dir.Topics {
			replicas += len(t.Partitions)
		}
	}
	report.Sizes = make(map[pagecache.Partition]int64, replicas)
	for _, dir := range reply.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				if !p.IsFuture {
					report.Sizes[pagecache.Partition{Topic: t.Topic, ID: p.Partition}] = min(max(p.Size, 0), mostLogBytes)
				}
			}
		}
	}
	return report, nil
}

func (s *survey) bounds(ctx context.Context, partitions []pagecache.Partition) map[pagecache.Partition]pagecache.Bounds {
	ends := s.offsets(ctx, partitions, sarama.OffsetNewest)
	bounds := make(map[pagecache.Partition]pagecache.Bounds, len(ends))
	for p, start := range s.offsets(ctx, partitions, sarama.OffsetOldest) {
		if end, ok := ends[p]; ok && end != math.MaxInt64 {
			bounds[p] = pagecache.Bounds{Start: min(start, end), End: end}
		}
	}
	return bounds
}

// offsets asks each leader once for its partitions' offsets at a time. Where no
// record is that new, the offset is math.MaxInt64. Failures are left out.
func (s *survey) offsets(ctx context.Context, partitions []pagecache.Partition, at int64) map[pagecache.Partition]int64 {
	byLeader := map[int32][]key{}
	for _, p := range partitions {
		if leader, ok := s.leaders[p]; ok {
			byLeader[leader] = append(byLeader[leader], key{p.Topic, p.ID})
		}
	}
	found := make(map[pagecache.Partition]int64, len(partitions))
	s.eachBroker(ctx, func(ctx context.Context, id int32) {
		if len(byLeader[id]) == 0 {
			return
		}
		replies, err := listOffsets(ctx, s.brokers[id], offsetQuery{byLeader[id], at, sarama.ReadUncommitted})
		if err != nil {
			s.cluster.log.Debug("listing offsets for the page cache failed", "error", err)
			return
		}
		s.results.Lock()
		defer s.results.Unlock()
		for _, k := range byLeader[id] {
			if got, ok := replies[0][k]; ok && got.code == sarama.ErrNoError {
				if got.offset < 0 {
					got.offset = math.MaxInt64
				}
				found[pagecache.Partition{Topic: k.topic, ID: k.partition}] = got.offset
			}
		}
	})
	return found
}
