package kafka_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestFarAway(t *testing.T) {
	t.Parallel()
	tap := &kafkatest.Tap{}
	kafkatest.FarAway(t, startSecureFake(t, tap).Cluster, tap)
}

// Before Kafka 3.0 each group takes requests of its own.
func TestManyGroupsOnAnOldDistantBroker(t *testing.T) {
	t.Parallel()
	tap := &kafkatest.Tap{}
	tap.Via(func(address string) string { return scalertest.Relay(t, address, 200*time.Millisecond) })
	f := newFleet(t, kafkatest.StartFakeBehind(t, tap, kfake.MaxVersions(kversion.V2_8_0())), 150, 1)
	kafkatest.Eventually(t, func() error { return errors.Join(f.errorsWithin(4 * time.Second)...) })
}

func TestReauthentication(t *testing.T) {
	t.Parallel()
	tap := &kafkatest.Tap{}
	c := startSecureFake(t, tap, kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "4000"}))
	kafkatest.Reauthentication(t, c.Cluster, tap, 4*time.Second)
}

// A read asks its coordinator before its leaders, so it would otherwise meet their dead sockets one timeout after another.
func TestLostSocketsCostOneRead(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 1, 3)
	for node := range int32(3) {
		require.NoError(t, f.Brokers.MoveTopicPartition(name(0), node, node))
	}
	f.mustRead()
	f.Strand()
	require.ErrorContains(t, errors.Join(f.errorsWithin(scalers.DefaultTimeout)...), "no answer")
	// The one that may remain is a spare whose login was under way.
	require.Eventually(t, func() bool { return f.Sockets() <= 1 }, kafkatest.Patience, 10*time.Millisecond)
	f.mustRead()
}

func TestSlowDrain(t *testing.T) {
	t.Parallel()
	tap := &kafkatest.Tap{}
	kafkatest.SlowDrain(t, kafkatest.StartFakeBehind(t, tap).Cluster, tap, 2000)
}

func TestAThrottledFetchStopsFetchesAndNoReads(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	f.Begin(1)(kgo.TryCommit)
	f.Commit(1)
	var fetches atomic.Int32
	c.Answer(kmsg.Fetch, func(request kmsg.Request) kmsg.Response {
		fetches.Add(1)
		reply := request.ResponseKind().(*kmsg.FetchResponse)
		reply.ThrottleMillis = 300_000
		return reply
	})
	p := f.Probe()
	p.Await(func(t assert.TestingT, _ scalertest.Answer) { assert.Positive(t, fetches.Load()) })
	p.AwaitBacklog(1)
	before := fetches.Load()
	p.Wakes()
	for range 8 { // past the pause after a scan that got nowhere
		time.Sleep(500 * time.Millisecond)
		p.AwaitBacklog(1)
	}
	assert.Equal(t, before, fetches.Load())
}

func TestAThrottledRequestStopsAllToThatBroker(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	f.Commit(0)
	var asked atomic.Int32
	c.Answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
		asked.Add(1)
		reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.ThrottleMillis = 300_000
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: f.Topic, Partitions: make([]kmsg.ListOffsetsResponseTopicPartition, 1)}}
		return reply
	})
	require.Error(t, f.Probe().AwaitError("throttles the login's requests"))
	assert.EqualValues(t, 1, asked.Load())
}

// costlyCommits is 8 MiB that would decode to over 600: each topic is empty, but for a tagged field.
type costlyCommits struct{ *kmsg.OffsetFetchResponse }

func (costlyCommits) AppendTo(body []byte) []byte {
	const topics = 8 << 20 / 5
	body = append(body, 0, 0, 0, 0, 2, 1) // no throttle, and one group with no name
	body = binary.AppendUvarint(body, topics+1)
	body = append(body, bytes.Repeat([]byte{1, 1, 1, 9, 0}, topics)...)
	return append(body, 0, 0, 0, 0)
}

func flood(t *testing.T) *kafkatest.Fixture {
	c := kafkatest.StartFake(t)
	f := c.NewFixture(t, 1)
	c.Answer(kmsg.OffsetFetch, func(request kmsg.Request) kmsg.Response {
		return costlyCommits{request.ResponseKind().(*kmsg.OffsetFetchResponse)}
	})
	return f
}

func TestAReplyThatWouldDecodeToTooMuchIsRefused(t *testing.T) {
	t.Parallel()
	require.Error(t, flood(t).Probe().AwaitError("over the limit of 64 MiB"))
}
