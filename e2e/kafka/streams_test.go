package kafka

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// streamsGroup joins by the Streams protocol, as a thread of Kafka Streams does, and commits nothing.
func streamsGroup(t *testing.T, c kafkatest.Cluster) {
	f := c.NewFixture(t, 2)
	f.Produce(200, 300)
	join := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	join.Group, join.MemberID, join.ProcessID, join.RebalanceTimeoutMillis = f.Group, rand.Text(), new(rand.Text()), 60_000
	join.ActiveTasks, join.StandbyTasks, join.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	join.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
		{SubtopologyID: "0", SourceTopics: []string{f.Topic}},
	}}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(join.Key(), 0)
	client := c.Client(t, kgo.MaxVersions(versions))
	p := f.Probe("topic", "", "offsetResetPolicy", "earliest")
	p.Await(func(check assert.TestingT, a scalertest.Answer) {
		// Each try joins again, so that the member outlasts a slow machine.
		reply, err := join.RequestWith(t.Context(), client.Broker(0))
		if assert.NoError(check, err) {
			assert.NoError(check, kerr.ErrorForCode(reply.ErrorCode))
		}
		assert.Equal(check, scalers.Known(1), a.Sample.Consumers)
		assert.InDelta(check, 500, a.Sample.Backlog(), 0)
	})
	groups, err := f.Admin.ListGroupsByType(t.Context(), []string{"streams"})
	require.NoError(t, err)
	assert.Contains(t, groups, f.Group)
}
