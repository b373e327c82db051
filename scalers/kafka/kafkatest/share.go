package kafkatest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ShareFromStart has a share group of the fixture's name start at the beginning of each log.
func (f *Fixture) ShareFromStart() {
	f.t.Helper()
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: f.Group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new(earliest)}},
	}}}
	reply, err := request.RequestWith(f.t.Context(), f.producer)
	require.NoError(f.t, err)
	require.NoError(f.t, kerr.ErrorForCode(reply.Resources[0].ErrorCode))
}

// share adds a member to the share group.
func (f *Fixture) share() *kgo.Client {
	member := f.cluster.Client(f.t, kgo.ShareGroup(f.Group), kgo.ConsumeTopics(f.Topic))
	Eventually(f.t, func() error {
		groups, err := f.Admin.DescribeShareGroups(f.t.Context(), f.Group)
		if err == nil && len(groups[f.Group].Members) == 0 {
			err = errors.New("the share group has no member")
		}
		return err
	})
	return member
}

// finish has a member take and accept so many records.
func (f *Fixture) finish(member *kgo.Client, count int) {
	ctx, cancel := context.WithTimeout(f.t.Context(), Patience)
	defer cancel()
	for count > 0 {
		for _, record := range member.PollRecords(ctx, count).Records() {
			record.Ack(kgo.AckAccept)
			count--
		}
		require.NoError(f.t, ctx.Err())
	}
	require.NoError(f.t, member.FlushAcks(ctx))
}

// ShareGroupThatHasNotStarted needs Apache Kafka, where a member that has only seen an empty
// topic leaves no start offset, and its successor skips what came between.
func ShareGroupThatHasNotStarted(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 2)
	f.share().Close()
	f.Produce(50)
	for _, p := range []Probe{f.Probe(), f.Probe(reset, earliest)} {
		answer := p.awaitGroup(0, 0)
		assert.True(t, answer.Active)
		assert.Contains(t, answer.Sample.KeepAwake, "share.auto.offset.reset")
	}
}

func shareGroupLag(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.ShareFromStart()
	f.Produce(57)
	member := f.share()
	f.finish(member, 57)
	named, all := f.Probe(), f.Probe("topic", "")
	assert.Empty(t, named.awaitGroup(1, 0).Sample.KeepAwake)
	member.Close()
	assert.False(t, f.Probe().awaitGroup(0, 0).Active)

	f.Produce(300)
	for _, p := range []Probe{named, all} {
		assert.InDelta(t, 300, p.awaitGroup(0, 300).Value, 0, "one partition is no cap")
	}
	f.Trim(257)
	named.awaitGroup(0, 100)
	assert.InDelta(t, 100, f.Probe().Next().Sample.Backlog(), 0, "a first read")
}
