package cluster

import (
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// shareLag is the version of DescribeShareGroupOffsets, from Kafka 4.2, that gives lag.
	shareLag = 1
	// shareReset is the group's setting for where it starts. Its members have no say in that.
	shareReset = "share.auto.offset.reset"
)

// shareRequests asks where share groups stand, and where they would start. A group's Topics is nil for all.
func (l *brokerConn) shareRequests(groups []kmsg.OffsetFetchRequestGroup) []kmsg.Request {
	if len(groups) == 0 || !l.supports(kmsg.DescribeShareGroupOffsets, shareLag) {
		return nil
	}
	offsets, configs := &kmsg.DescribeShareGroupOffsetsRequest{}, &kmsg.DescribeConfigsRequest{}
	for _, g := range groups {
		group := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: g.Group}
		for _, t := range g.Topics {
			group.Topics = append(group.Topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
		offsets.Groups = append(offsets.Groups, group)
		configs.Resources = append(configs.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.Group, ConfigNames: []string{shareReset},
		})
	}
	return []kmsg.Request{offsets, configs}
}

// takeShares adds the replies to shareRequests, or the first of them. A group whose
// settings may not be read is taken to start at the end, which is the safe guess.
func takeShares(found map[string]groupCommits, replies []kmsg.Response) {
	for _, reply := range replies {
		switch reply := reply.(type) {
		case *kmsg.DescribeShareGroupOffsetsResponse:
			for _, g := range reply.Groups {
				found[g.GroupID] = groupCommits{Commits: sharePositions(g.Topics), code: sarama.KError(g.ErrorCode)}
			}
		case *kmsg.DescribeConfigsResponse:
			for _, r := range reply.Resources {
				if group, ok := found[r.ResourceName]; ok {
					group.earliest = slices.ContainsFunc(r.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
						return c.Name == shareReset && c.Value != nil && *c.Value == "earliest"
					})
					found[r.ResourceName] = group
				}
			}
		}
	}
}

func sharePositions(topics []kmsg.DescribeShareGroupOffsetsResponseGroupTopic) (all Commits) {
	for _, t := range topics {
		for _, p := range t.Partitions {
			// Where the lag is unknown, all that follows the start offset may be unfinished.
			unfinished := p.Lag
			if unfinished < 0 {
				unfinished = 1<<63 - 1
			}
			all = append(all, Commit{Position{Key{t.Topic, p.Partition}, p.StartOffset}, errorOf(p.ErrorCode), unfinished})
		}
	}
	slices.SortFunc(all, func(a, b Commit) int { return a.compare(b.Key) })
	return all
}

func (d descriptions) addShare(g *kmsg.ShareGroupDescribeResponseGroup) {
	d.addGroup(Members{Count: scalers.Known(len(g.Members)), groupType: shareGroup}, g.GroupID, g.ErrorCode, g.GroupState, func(set topicSet) bool {
		for _, m := range g.Members {
			set.add(m.SubscribedTopicNames...)
		}
		return true
	})
}
