package cluster

import (
	"encoding/hex"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Each thread of a Kafka Streams application is a member of its group. The threads
// of one process count as one here, since a replica is a process.

// streamsAssignor is its assignor's name in a classic group.
const streamsAssignor = "stream"

// The versions of that assignor's data from which it has a second version number, and tasks have a topology's name.
const withNewestVersion, withTopologyName = 3, 10

type task struct {
	subtopology string
	partition   int32
}

func (m *Members) assignClassicStreams(g *kmsg.DescribeGroupsResponseGroup) {
	processes, tasks := map[string]bool{}, map[task]bool{}
	for _, member := range g.Members {
		process := member.MemberID
		if data, _ := streamsData(subscribed(member, func(...string) {})); len(data.rest) >= 16 {
			process = hex.EncodeToString(data.take(16))
		}
		processes[process] = true
		data, version := streamsData(assigned(member, func(a Assignment) {
			a.Member = process
			m.assign(a)
		}))
		// The active tasks come first, each once for every partition that it reads.
		data.each(func() {
			t := task{string(data.take(4)), int32(data.length(4))}
			if version >= withTopologyName {
				t.subtopology += string(data.take(2 * data.length(4)))
			}
			if len(tasks) < MaxPartitions && !data.broken {
				tasks[t] = true
			}
		})
	}
	m.Streams, m.Count, m.Tasks = true, scalers.Known(len(processes)), len(tasks)
}

// streamsData opens the assignor's data, and moves past its version numbers.
func streamsData(c *cursor) (data *cursor, version int) {
	data = &cursor{rest: c.take(c.length(4))}
	if version = data.length(4); version >= withNewestVersion {
		i32(data)
	}
	return data, version
}

func (d descriptions) addStreams(g *kmsg.StreamsGroupDescribeResponseGroup) {
	group, processes := Members{groupType: streamsGroup, Streams: true}, map[string]bool{}
	sources := map[string][]string{} // by subtopology
	if g.Topology != nil {
		for _, part := range g.Topology.Subtopologies {
			topics := part.SourceTopics
			for _, t := range part.RepartitionSourceTopics {
				topics = append(topics, t.Topic)
			}
			sources[part.SubtopologyID] = topics
		}
	}
	for _, m := range g.Members {
		processes[m.ProcessID] = true
		// A process that is warming up its state finishes nothing yet, and more of them would not either.
		group.Rebalancing = group.Rebalancing || len(m.Assignment.WarmupTasks) > 0
		for _, tasks := range m.Assignment.ActiveTasks {
			if g.State != "Stable" || len(tasks.Partitions) == 0 {
				continue
			}
			group.Tasks += len(tasks.Partitions)
			topics := sources[tasks.SubtopologyID]
			for _, topic := range topics[:min(len(topics), MaxPartitions-len(group.Assignments))] {
				group.assign(Assignment{Member: m.ProcessID, Topic: topic, Partitions: tasks.Partitions})
			}
		}
	}
	group.Count = scalers.Known(len(processes))
	d.addGroup(group, g.Group, g.ErrorCode, g.State, func(set topicSet) bool {
		for _, topics := range sources {
			set.add(topics...)
		}
		return g.Topology != nil
	})
}
