package kafkatest

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// second returns another topic for the fixture's group.
func (f *Fixture) second(partitions int) *Fixture {
	other := f.cluster.NewFixture(f.t, partitions)
	other.Group = f.Group
	return other
}

// awaitMembers waits until a classic group is stable with so many.
func (f *Fixture) awaitMembers(count int) {
	Eventually(f.t, func() error {
		groups, err := f.Admin.DescribeGroups(f.t.Context(), f.Group)
		if g := groups[f.Group]; err == nil && (g.State != "Stable" || len(g.Members) != count) {
			err = fmt.Errorf("the group is %s with %d members", g.State, len(g.Members))
		}
		return err
	})
}

func (p Probe) awaitGroup(consumers int, backlog float64) scalertest.Answer {
	p.t.Helper()
	return p.Await(func(t assert.TestingT, a scalertest.Answer) {
		assert.Equal(t, scalers.Known(consumers), a.Sample.Consumers)
		assert.InDelta(t, backlog, a.Sample.Backlog(), 0)
	})
}

func assignedTopic(t *testing.T, c Cluster, options ...kgo.Opt) {
	f := c.NewFixture(t, 2)
	f.Produce(200, 300)
	p := f.Probe("topic", "", reset, earliest, target, "500")
	assert.NotEmpty(t, p.Next().Sample.KeepAwake, "nothing is known of the group yet")

	member := f.Join(options...)
	assert.Empty(t, p.awaitGroup(1, 500).Sample.KeepAwake)
	member.Close()
	p.awaitGroup(0, 500)
}

func abandonedTopic(t *testing.T, c Cluster, options ...kgo.Opt) {
	f := c.NewFixture(t, 1)
	old := f.second(1)
	logs([]int{5}, 5)(f)
	logs([]int{3010}, 10)(old)
	p := f.Probe("topic", "")
	p.awaitGroup(0, 3000)

	member := f.Join(options...)
	answer := p.awaitGroup(1, 0)
	assert.False(t, answer.Active)
	assert.Contains(t, fmt.Sprint(answer.Sample.Notes), old.Topic)
	member.Close()
	assert.False(t, p.awaitGroup(0, 0).Active, "the old topic must not wake the workload again")

	old.Commit(20)
	p.awaitGroup(0, 2990)
}

func missingSubscription(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	logs([]int{5}, 1)(f)
	c.Client(t, kgo.ConsumerGroup(f.Group), kgo.ConsumeTopics(f.Topic, f.Topic+"-later"), kgo.DisableAutoCommit())
	f.Probe("topic", "").awaitGroup(1, 4)
}

// RunNewGroups checks, in parallel subtests, the types of group that came with Kafka 4.
func RunNewGroups(t *testing.T, c Cluster) {
	runStories(t, c, map[string]func(*testing.T, Cluster){
		"members of a new-protocol group":                         newProtocolMembers,
		"a new-protocol member's topic counts":                    func(t *testing.T, c Cluster) { assignedTopic(t, c, kgo.ServerSideBalancer()) },
		"a topic that new-protocol members have dropped does not": func(t *testing.T, c Cluster) { abandonedTopic(t, c, kgo.ServerSideBalancer()) },
		"a share group's lag":                                     shareGroupLag,
	})
}

// workerGroup joins as Kafka Connect's workers do.
func workerGroup(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.ProtocolType, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = f.Group, "connect", 120_000, 120_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "sessioned", Metadata: []byte{0, 2}}}
	Eventually(t, func() error {
		reply, err := join.RequestWith(t.Context(), f.producer)
		if err != nil {
			return err
		}
		if join.MemberID = ""; reply.ErrorCode == kerr.MemberIDRequired.Code {
			join.MemberID = reply.MemberID
		}
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	require.ErrorContains(t, f.Probe().AwaitError("is not a consumer group"), `"connect"`)
}

// rarePolls reads each sample with a client of its own, as the server does for a trigger that is polled rarely.
func rarePolls(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	logs([]int{10}, 10)(f)
	parsed := f.Probe("topic", "", reset, earliest, "excludePersistentLag", "true", "persistentLagWindow", "1s").Parsed
	poll := func(check func(assert.TestingT, scalers.Sample)) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			ctx, cancel := context.WithTimeout(t.Context(), scalers.LoginTimeout)
			defer cancel()
			client, err := parsed.Connection.Connect(ctx, slog.New(slog.DiscardHandler))
			require.NoError(c, err)
			defer client.Close()
			sample, err := client.Read(ctx, parsed.Source)
			require.NoError(c, err)
			check(c, sample)
		}, Patience, 500*time.Millisecond)
	}
	poll(func(t assert.TestingT, s scalers.Sample) { assert.Len(t, s.Partitions, 1) })
	f.Produce(20)
	poll(func(t assert.TestingT, s scalers.Sample) { assert.Equal(t, scalers.Known(20.0), s.Arrived) })

	// Deleting a group is what the expiry of its commits does.
	Eventually(t, func() error {
		_, err := f.Admin.DeleteGroup(t.Context(), f.Group)
		return err
	})
	f.Produce(50)
	poll(func(t assert.TestingT, s scalers.Sample) { assert.InDelta(t, 80, s.Backlog(), 0) })
	f.Join()
	poll(func(t assert.TestingT, s scalers.Sample) { assert.InDelta(t, 80, s.Stuck, 0) })
}

// abortedBehindAMember has a consumer that, like most, commits only the records that it was given.
func abortedBehindAMember(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	transaction(3000, kgo.TryAbort, 0)(f)
	f.Join(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	f.awaitMembers(1)
	assert.False(t, f.Probe().AwaitBacklog(0).Active)
}
