package cluster

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A classic group's coordinator passes on each member's subscription and assignment as bytes, which are read here.

func (d descriptions) addClassic(g *kmsg.DescribeGroupsResponseGroup) {
	group := Members{Count: scalers.Known(len(g.Members))}
	if g.ProtocolType != "consumer" && g.ProtocolType != "" {
		group.protocol = g.ProtocolType
	} else if g.State == "Stable" {
		group.assignClassic(g)
	}
	d.addGroup(group, g.Group, g.ErrorCode, g.State, func(set topicSet) bool {
		if group.protocol != "" {
			return false
		}
		whole := true
		for _, m := range g.Members {
			subscription := subscribed(m, set.add)
			assigned(m, func(a Assignment) { set.add(a.Topic) })
			whole = whole && !subscription.broken
		}
		return whole
	})
}

// subscribed yields a classic member's topics, and returns a cursor at its assignor's own data.
func subscribed(m kmsg.DescribeGroupsResponseGroupMember, yield func(...string)) *cursor {
	c := &cursor{rest: m.ProtocolMetadata}
	i16(c) // the version
	c.each(func() { yield(string(c.text())) })
	return c
}

// assigned yields a classic member's partitions, and returns a cursor at its assignor's own data.
func assigned(m kmsg.DescribeGroupsResponseGroupMember, yield func(Assignment)) *cursor {
	c := &cursor{rest: m.MemberAssignment}
	i16(c) // the version
	c.each(func() {
		a := Assignment{Member: m.MemberID, Topic: string(c.text())}
		c.each(func() {
			if id := c.take(4); len(id) == 4 {
				a.Partitions = append(a.Partitions, int32(binary.BigEndian.Uint32(id)))
			}
		})
		yield(a)
	})
	return c
}

func (m *Members) assignClassic(g *kmsg.DescribeGroupsResponseGroup) {
	if g.Protocol == streamsAssignor {
		m.assignClassicStreams(g)
		return
	}
	var alike subscriptions
	for _, member := range g.Members {
		var topics []string
		subscribed(member, func(names ...string) { topics = append(topics, names[:min(len(names), MaxTopics-len(topics))]...) })
		alike.add(topics)
		assigned(member, m.assign)
	}
	m.Ranges = g.Protocol == "range" && !alike.differ
}
