package nats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// reply builds a consumer's state. Its arguments are in the order of a message's life.
func reply(pending, deliveries, position, ackPending, redelivered int64) *consumerInfo {
	info := &consumerInfo{Time: noon, Pending: &pending, AckPending: &ackPending, Redelivered: redelivered}
	info.Delivered.Count, info.Delivered.Position = deliveries, position
	return info
}

func TestTotals(t *testing.T) {
	remade := reply(50, 900, 900, 0, 0)
	remade.Created = noon
	overtaken := reply(10, 0, 0, 0, 0)
	overtaken.Time = noon.Add(-time.Second)
	for name, c := range map[string]struct {
		replies           []*consumerInfo
		arrived, finished float64
	}{
		"the first read is no arrival":  {[]*consumerInfo{reply(50, 7, 7, 1, 0)}, 0, 0},
		"backlog stays at zero":         {[]*consumerInfo{reply(0, 0, 0, 0, 0), reply(0, 100, 100, 0, 0)}, 100, 100},
		"filtered":                      {[]*consumerInfo{reply(0, 0, 0, 0, 0), reply(0, 10, 1000, 2, 0)}, 10, 8},
		"retried and finished":          {[]*consumerInfo{reply(0, 0, 0, 0, 0), reply(0, 30, 10, 0, 0)}, 10, 10},
		"one message fails for ever":    {[]*consumerInfo{reply(0, 5, 90, 1, 1), reply(0, 500, 90, 1, 1)}, 0, 0},
		"expired":                       {[]*consumerInfo{reply(90, 0, 0, 0, 0), reply(0, 0, 90, 0, 0)}, 0, 0},
		"made again":                    {[]*consumerInfo{reply(0, 5, 5, 0, 0), remade}, 0, 0},
		"deliveries not yet replicated": {[]*consumerInfo{reply(10, 0, 0, 0, 0), reply(10, 0, 0, 4, 0), reply(10, 4, 4, 4, 0)}, 4, 0},
		"replies out of order":          {[]*consumerInfo{reply(10, 0, 0, 0, 0), reply(0, 10, 10, 0, 0), overtaken, reply(0, 10, 10, 0, 0)}, 0, 10},
	} {
		var s source
		var got []float64
		for _, info := range c.replies {
			sample := s.record(info)
			got = []float64{sample.Arrived.Value, sample.Finished.Value}
		}
		assert.Equal(t, []float64{c.arrived, c.finished}, got, name)
	}
}

func TestDoubt(t *testing.T) {
	from := func(leader string, since time.Duration, pending, deliveries int64, others ...peerInfo) *consumerInfo {
		info := reply(pending, deliveries, deliveries, 0, 0)
		info.Cluster = &clusterInfo{Leader: leader, Replicas: others}
		if since > 0 {
			info.Cluster.LeaderSince = noon.Add(-since)
		}
		return info
	}
	b, silent := peerInfo{Name: "b"}, peerInfo{Name: "c", Silence: electionTimeout}
	for name, c := range map[string]struct {
		before, now *consumerInfo
		want        error
	}{
		"single server":              {reply(9, 0, 0, 0, 0), reply(0, 0, 0, 0, 0), nil},
		"election":                   {nil, from("", 0, 0, 0, b), errNoLeader},
		"follower":                   {nil, from("b", 0, 0, 0, b), errNoLeader},
		"one member is silent":       {nil, from("a", time.Hour, 5, 0, b, silent), nil},
		"both members are silent":    {nil, from("a", time.Hour, 5, 0, silent, silent), errCutOff},
		"new leader with a count":    {nil, from("a", time.Millisecond, 5, 0, b), nil},
		"new leader with zero":       {nil, from("a", time.Millisecond, 0, 0, b), errUnsettled},
		"settled leader with zero":   {nil, from("a", time.Hour, 0, 0, b), nil},
		"old server, first answer":   {nil, from("a", 0, 0, 0, b), errUnsettled},
		"old server, second answer":  {from("a", 0, 0, 0, b), from("a", 0, 0, 0, b), nil},
		"old server, leader changed": {from("c", 0, 0, 0, b), from("a", 0, 0, 0, b), errUnsettled},
		"vanished":                   {from("a", 0, 9, 0), from("a", 0, 0, 0), errUnsettled},
		"delivered":                  {from("a", 0, 9, 0), from("a", 0, 0, 9), nil},
	} {
		assert.Equal(t, c.want, doubt(c.before, c.now), name)
	}
}
