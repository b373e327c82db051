package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
)

// listCommits reads the commits of every group that a broker coordinates and we
// may describe, since a group needs no trigger to disturb the cache. Before
// Kafka 3.0 that would take a request for each group, so it is left undone.
func (s *survey) listCommits(ctx context.Context, id int32) {
	found, err := ask(ctx, s.brokers[id], func(l *link) (map[string]groupCommits, error) {
		if !l.supports(kmsg.OffsetFetch, batchedOffsetFetch) {
			return nil, nil
		}
		listing, err := send[*kmsg.ListGroupsResponse](l, &kmsg.ListGroupsRequest{})
		if err != nil || len(listing.Groups) == 0 {
			return nil, err
		}
		groups := make([]kmsg.OffsetFetchRequestGroup, len(listing.Groups))
		for i, group := range listing.Groups {
			groups[i].Group = group.Group
		}
		replies, err := l.exchange(l.commitRequests(groups)...)
		return takeCommits(groups, replies), err
	})
	if err != nil {
		s.cluster.log.Debug("listing groups for the page cache failed", "error", err)
	}
	s.results.Lock()
	defer s.results.Unlock()
	for name, group := range found {
		for _, t := range group.commits {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					s.commits = append(s.commits, groupCommit{name, pagecache.Partition{Topic: t.Topic, ID: p.Partition}, p.Offset})
				}
			}
		}
	}
}

// noteCommits takes the model in short turns, because reads of lag need it too.
func (s *survey) noteCommits(at time.Time) {
	for commits := range slices.Chunk(s.commits, 1000) {
		s.locked(func(m *pagecache.Model) {
			for _, c := range commits {
				if leader, ok := s.leaders[c.Partition]; ok {
					m.Commit(at, c.group, c.Partition, leader, c.offset)
				}
			}
		})
	}
}

func (s *survey) lowestCommits() map[pagecache.Partition]int64 {
	lowest := map[pagecache.Partition]int64{}
	for _, c := range s.commits {
		if low, ok := lowest[c.Partition]; !ok || c.offset < low {
			lowest[c.Partition] = c.offset
		}
	}
	return lowest
}
