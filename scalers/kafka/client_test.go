package kafka_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestRequestsFollowBrokersNotTriggers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 300, 3)
	f.produce(f.all()...)
	// A slow machine splits a read into more waves, so the bounds leave room for that.
	f.mustRead()
	byKind, total := f.TakeRequests()
	assert.LessOrEqual(t, byKind[kmsg.FindCoordinator], 3)
	assert.Less(t, total, 100, "%v", byKind)
	f.mustRead()
	byKind, total = f.TakeRequests()
	assert.Zero(t, byKind[kmsg.FindCoordinator])
	assert.Less(t, total, 60, "%v", byKind)
	assert.LessOrEqual(t, f.Sockets(), 6)
}

func TestALargeBatchIsReadWhole(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 3, 1)
	f.produce(0, 1, 1)
	for i := range 4500 { // more than two rounds
		f.sources, f.backlogs = append(f.sources, f.sources[i%3]), append(f.backlogs, f.backlogs[i%3])
	}
	f.mustRead()
}

func TestASilentBrokerHoldsUpNoOthers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 40, 1)
	f.produce(f.all()...)
	f.SetFault(1, kafkatest.Silent)
	elsewhere, needy := 0, map[int]bool{}
	for i := range f.sources {
		if needy[i] = f.needs(i, 1); !needy[i] {
			elsewhere++
		}
	}
	require.Positive(t, elsewhere)

	for range 3 { // from cold, and then with leaders and coordinators known
		ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
		var answered, failed atomic.Int32
		// The read ends only when every trigger that could be answered has been.
		f.read(ctx, func(i int, err error) {
			if needy[i] {
				assert.Error(t, err)
				failed.Add(1)
			} else if assert.NoError(t, err) && int(answered.Add(1)) == elsewhere {
				cancel()
			}
		})
		require.ErrorIs(t, ctx.Err(), context.Canceled)
		cancel()
		assert.EqualValues(t, len(f.sources)-elsewhere, failed.Load())
	}
	f.SetFault(1, kafkatest.Healthy)
	f.mustRead()
}

func TestADeadBrokerFailsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 40, 1)
	f.produce(f.all()...)
	f.mustRead()
	f.SetFault(2, kafkatest.HangsUp)
	for i, err := range f.errors() {
		if f.needs(i, 2) {
			assert.ErrorContains(t, err, f.Brokers.ListenAddrs()[2])
			assert.NotErrorIs(t, err, scalers.ErrLogin)
		} else {
			assert.NoError(t, err)
		}
	}
	f.SetFault(2, kafkatest.Healthy)
	f.mustRead()
}

func TestMovesCauseNoError(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 30, 3)
	f.produce(f.all()...)
	for range 5 {
		f.mustRead()
		f.Brokers.ShufflePartitionLeaders()
		f.Brokers.RehashCoordinators()
	}
	require.NoError(t, f.Brokers.RemoveNode(1))
	f.mustRead()
}

func TestOneLiveBootstrapServerIsEnough(t *testing.T) {
	t.Parallel()
	c, silent := kafkatest.StartFake(t), kafkatest.StartFake(t)
	for node := range int32(3) {
		silent.SetFault(node, kafkatest.Silent)
	}
	f := c.NewFixture(t, 1)
	f.Produce(3)
	f.Commit(0)
	f.Probe("bootstrapServers", silent.Keys["bootstrapServers"]+","+c.Brokers.ListenAddrs()[0]).AwaitBacklog(3)
	assert.Eventually(t, func() bool { return silent.Sockets() == 0 }, kafkatest.Patience, 10*time.Millisecond)
}

func TestHalfAnAnswerIsAnError(t *testing.T) {
	t.Parallel()
	asksForStart := func(request kmsg.Request) bool {
		return request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == -2
	}
	for want, breakIt := range map[string]func(*kafkatest.Fake, *kafkatest.Fixture){
		"missing from the reply of broker": func(c *kafkatest.Fake, _ *kafkatest.Fixture) {
			c.Answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response { return request.ResponseKind() })
		},
		"Disk error": func(c *kafkatest.Fake, _ *kafkatest.Fixture) {
			c.Brokers.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, When: asksForStart, Err: kerr.KafkaStorageError, Count: -1})
		},
		"/1 is missing from its coordinator's reply": func(c *kafkatest.Fake, f *kafkatest.Fixture) {
			c.Answer(kmsg.OffsetFetch, func(request kmsg.Request) kmsg.Response {
				reply := request.ResponseKind().(*kmsg.OffsetFetchResponse)
				reply.Groups = []kmsg.OffsetFetchResponseGroup{{Group: f.Group, Topics: []kmsg.OffsetFetchResponseGroupTopic{
					{Topic: f.Topic, Partitions: make([]kmsg.OffsetFetchResponseGroupTopicPartition, 1)},
				}}}
				return reply
			})
		},
		"still loading": func(c *kafkatest.Fake, _ *kafkatest.Fixture) {
			c.Brokers.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.StartFake(t)
			f := c.NewFixture(t, 2)
			f.Produce(10, 10)
			p := f.Probe("offsetResetPolicy", "earliest")
			p.AwaitBacklog(20)
			breakIt(c, f)
			_, err := p.Read()
			require.Error(t, err)
			require.Error(t, p.AwaitError(want))
		})
	}
}

func TestAnOversizedReplyIsRefused(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	message := strings.Repeat("x", scalers.MaxReplyBytes)
	c.Answer(kmsg.FindCoordinator, func(request kmsg.Request) kmsg.Response {
		reply := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		reply.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{ErrorMessage: &message}}
		return reply
	})
	require.Error(t, f.Probe().AwaitError("over the limit of 64 MiB"))
}

func TestAForbiddenGroupOrTopicFailsAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 6, 1)
	f.Brokers.Fault(kfake.Fault{Group: name(1), Err: kerr.GroupAuthorizationFailed, Count: -1},
		kfake.Fault{Topic: name(2), Err: kerr.TopicAuthorizationFailed, Count: -1})
	for i, err := range f.errors() {
		if i == 1 || i == 2 {
			assert.ErrorContains(t, err, `"`+name(i)+`": the login lacks the Describe permission`)
			assert.NotErrorIs(t, err, scalers.ErrLogin)
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestRecordsAreFetchedOnlyForASmallStillLag(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	f.Produce(10_001)
	f.Commit(0)
	p := f.Probe()
	fetches := func(backlog float64) int {
		t.Helper()
		p.AwaitBacklog(backlog)
		byKind, _ := c.TakeRequests()
		return byKind[kmsg.Fetch]
	}
	assert.Zero(t, fetches(10_001)+fetches(10_001), "large")
	f.Commit(10_000)
	assert.Zero(t, fetches(1), "the commit has just moved")
	f.Begin(2)(kgo.TryCommit)
	assert.Zero(t, fetches(4), "the end has just moved")
	assert.Positive(t, fetches(3))
	assert.Zero(t, fetches(3)+fetches(3), "remembered")
}

func TestCompactedOffsetsAreAnUpperBoundUntilFetched(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 0)
	require.NoError(t, c.Brokers.CreateTopic(f.Topic, 1, map[string]string{"cleanup.policy": "compact"}))
	f.Commit(0)
	p := f.Probe()
	p.AwaitBacklog(0)
	producer := c.Client(t)
	for i := range 1001 { // more than is ever searched at once
		// The first record keeps a key to itself: kfake would move the log's start past it, and Kafka does not.
		record := &kgo.Record{Topic: f.Topic, Key: []byte{byte(min(i, 1+i%9))}, Value: []byte("state")}
		require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	c.Brokers.Compact()
	assert.InDelta(t, 1001, p.Next().Sample.Backlog(), 0)
	// The newest batch is never compacted, so its key may be there twice.
	p.Await(func(t assert.TestingT, a scalertest.Answer) { assert.InDelta(t, 10.5, a.Sample.Backlog(), 0.5) })
}

func TestRebalancesAreReported(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	c.Answer(kmsg.DescribeGroups, func(request kmsg.Request) kmsg.Response {
		reply := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		reply.Groups = []kmsg.DescribeGroupsResponseGroup{{
			Group: f.Group, State: "PreparingRebalance", Members: []kmsg.DescribeGroupsResponseGroupMember{{MemberID: "a"}},
		}}
		return reply
	})
	f.Probe().Await(func(t assert.TestingT, a scalertest.Answer) {
		assert.True(t, a.Sample.Rebalancing)
		assert.Equal(t, scalers.Known(1), a.Sample.Consumers)
	})
}

func TestWithoutATopicWorkDoesNotVanishWithTheCommits(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	f.Produce(5)
	f.Commit(5)
	fromStart, fromEnd := f.Probe("topic", "", "offsetResetPolicy", "earliest"), f.Probe("topic", "")
	fromStart.AwaitBacklog(0)
	assert.False(t, fromEnd.Next().Active)

	_, err := f.Admin.DeleteGroup(t.Context(), f.Group)
	require.NoError(t, err)
	assert.True(t, fromEnd.Next().Active)
	fromStart.AwaitBacklog(5)
	f.Delete()
	require.Error(t, fromStart.AwaitError("does not exist"))
	assert.Empty(t, fromEnd.Next().Sample.Partitions, "it had no lag to lose")
}

func TestPartitionLimitationMustMatchSomething(t *testing.T) {
	t.Parallel()
	f := kafkatest.StartFake(t).NewFixture(t, 2)
	require.Error(t, f.Probe("partitionLimitation", "5-9").AwaitError("none of them is in 5-9"))
}

// This test is not parallel, so the goroutines that it sees are its own.
func TestCloseReleasesEverything(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("100 clients", func(t *testing.T) {
		c := kafkatest.StartFake(t)
		f := c.NewFixture(t, 3)
		f.Commit(0, 0, 0)
		parsed := f.Probe().Parsed
		for range 100 {
			client, err := parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
			require.NoError(t, err)
			_, err = client.Read(t.Context(), parsed.Source)
			require.NoError(t, err)
			_, err = client.(scalers.Pusher).Push(parsed.Source, func() {}, func(error) {})
			require.NoError(t, err)
			var during sync.WaitGroup
			during.Go(func() { _, _ = client.Read(t.Context(), parsed.Source) })
			require.NoError(t, client.Close())
			during.Wait()
		}
		require.Eventually(t, func() bool { return c.Sockets() == 0 }, kafkatest.Patience, 10*time.Millisecond)
	})
	kafkatest.Eventually(t, func() error {
		return goleak.Find(before, goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*clientConn).read"),
			goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*clientConn).write"))
	})
}
