package kafkatest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// sibling returns a topic for the fixture's group whose name starts with the fixture's.
func (f *Fixture) sibling(suffix string, partitions int) *Fixture {
	other := f.second(0)
	other.Topic = f.Topic + suffix
	other.Create(partitions)
	return other
}

func topicList(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 2)
	second, unlisted := f.second(3), f.second(1)
	logs([]int{5, 5}, 0, 1)(f)
	logs([]int{10, 10, 10}, 0, 0, 0)(second)
	logs([]int{100}, 0)(unlisted)
	f.Probe("topic", f.Topic+", "+second.Topic).AwaitBacklog(39)
	f.Probe("topic", f.Topic+","+second.Topic, "partitionLimitation", "1").AwaitBacklog(14)
	assert.ErrorContains(t, f.Probe("topic", f.Topic+","+f.Topic+"-typo").AwaitError("does not exist"), "-typo")
}

func topicPattern(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Produce(1000)
	p := f.Probe("topic", "", "topicPattern", f.Topic+`-\d+`, reset, earliest)
	answer := p.Next()
	assert.False(t, answer.Active)
	assert.Contains(t, fmt.Sprint(answer.Sample.Notes), "topicPattern")

	first, longer := f.sibling("-1", 2), f.sibling("-1-dead", 1)
	longer.Produce(500)
	first.Produce(3, 4)
	assert.True(t, p.AwaitBacklog(7).Active, "a group that has never run")
	second := f.sibling("-2", 1)
	second.Produce(10)
	p.AwaitBacklog(17)
	second.Commit(10)
	p.AwaitBacklog(7)
	second.Delete()
	p.Await(func(t assert.TestingT, a scalertest.Answer) { assert.Len(t, a.Sample.Partitions, 2) })

	assert.ErrorContains(t, f.Probe("topic", "", "topicPattern", "^"+f.Topic+"-").AwaitError("only the start"), first.Topic)
}

func capFollowsTheAssignor(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 2)
	second := f.second(3)
	p := f.Probe("topic", f.Topic+","+second.Topic)
	capped := func(members, most int) {
		t.Helper()
		p.Await(func(t assert.TestingT, a scalertest.Answer) {
			assert.Equal(t, scalers.Known(members), a.Sample.Consumers)
			assert.Equal(t, scalers.Known(most), a.Sample.MaxConsumers)
		})
	}
	join := func(assignor kgo.GroupBalancer, topics ...string) *kgo.Client {
		return c.Client(t, kgo.ConsumerGroup(f.Group), kgo.ConsumeTopics(topics...), kgo.Balancers(assignor), kgo.DisableAutoCommit())
	}
	capped(0, 5)
	both := join(kgo.RangeBalancer(), f.Topic, second.Topic)
	capped(1, 3)
	both.Close()
	capped(0, 3)

	// With a consumer for each topic, every partition can have its own.
	one, other := join(kgo.RangeBalancer(), f.Topic), join(kgo.RangeBalancer(), second.Topic)
	capped(2, 5)
	one.Close()
	other.Close()
	join(kgo.CooperativeStickyBalancer(), f.Topic, second.Topic)
	capped(1, 5)
}
