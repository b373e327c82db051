// Package kafkatest holds the cases that the Kafka scaler must get right, so
// that the same ones run against a fake broker and a real one.
package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// Patience bounds a wait that should end soon, on however slow a machine.
const Patience = 90 * time.Second

// A Cluster is the broker under test.
type Cluster struct {
	// Keys are the scaler's connection keys.
	Keys map[string]string
	// Client returns a client that may do anything, and is closed when the test ends.
	Client func(t testing.TB, options ...kgo.Opt) *kgo.Client
}

// A Fixture is a topic and a group that no other test uses.
type Fixture struct {
	Topic, Group string
	Admin        *kadm.Client

	t        *testing.T
	cluster  Cluster
	producer *kgo.Client
}

// NewFixture names a topic and a group, and creates the topic unless partitions is 0.
func (c Cluster) NewFixture(t *testing.T, partitions int) *Fixture {
	t.Helper()
	return c.newFixture(t, c.newProducer(t), partitions)
}

func (c Cluster) newProducer(t *testing.T) *kgo.Client {
	return c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func (c Cluster) newFixture(t *testing.T, producer *kgo.Client, partitions int) *Fixture {
	t.Helper()
	name := strings.ToLower(rand.Text()[:10])
	f := &Fixture{Topic: "topic-" + name, Group: "group-" + name, t: t, cluster: c, producer: producer, Admin: kadm.NewClient(producer)}
	if partitions > 0 {
		f.Create(partitions)
	}
	return f
}

// Eventually retries f until it succeeds.
func Eventually(t *testing.T, f func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := f(); err != nil; err = f() {
		if time.Now().After(deadline) {
			require.NoError(t, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Create makes the topic, and waits for its leaders.
func (f *Fixture) Create(partitions int) {
	f.t.Helper()
	f.create(partitions, f.Topic)
}

func (f *Fixture) create(partitions int, topics ...string) {
	f.t.Helper()
	Eventually(f.t, func() error {
		created, err := f.Admin.CreateTopics(f.t.Context(), int32(partitions), -1, nil, topics...)
		for _, topic := range created {
			if !errors.Is(topic.Err, kerr.TopicAlreadyExists) {
				err = errors.Join(err, topic.Err)
			}
		}
		if err != nil {
			return err
		}
		ends, err := f.Admin.ListEndOffsets(f.t.Context(), topics...)
		return errors.Join(err, ends.Error())
	})
}

// Delete deletes the topic.
func (f *Fixture) Delete() {
	f.t.Helper()
	_, err := f.Admin.DeleteTopic(f.t.Context(), f.Topic)
	require.NoError(f.t, err)
	f.producer.PurgeTopicsFromClient(f.Topic)
}

// Produce appends so many records to each partition, from 0 upwards.
func (f *Fixture) Produce(counts ...int) {
	f.t.Helper()
	f.produce(f.producer, counts)
}

func (f *Fixture) produce(client *kgo.Client, counts []int) {
	f.t.Helper()
	var records []*kgo.Record
	for partition, count := range counts {
		for range count {
			records = append(records, &kgo.Record{Topic: f.Topic, Partition: int32(partition), Value: []byte("work")})
		}
	}
	ctx, cancel := context.WithTimeout(f.t.Context(), Patience)
	defer cancel()
	require.NoError(f.t, client.ProduceSync(ctx, records...).FirstErr())
}

// Begin appends records to partition 0 in a transaction, and returns the way to end it.
func (f *Fixture) Begin(count int) (end func(kgo.TransactionEndTry)) {
	f.t.Helper()
	client := f.cluster.Client(f.t, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*time.Minute))
	require.NoError(f.t, client.BeginTransaction())
	f.produce(client, []int{count})
	return func(how kgo.TransactionEndTry) {
		f.t.Helper()
		before := f.end()
		require.NoError(f.t, client.EndTransaction(f.t.Context(), how))
		// The broker writes the marker after it has answered.
		require.Eventually(f.t, func() bool { return f.end() > before }, Patience, 20*time.Millisecond)
	}
}

func (f *Fixture) end() (offset int64) {
	Eventually(f.t, func() error {
		ends, err := f.Admin.ListEndOffsets(f.t.Context(), f.Topic)
		offset = ends[f.Topic][0].Offset
		return errors.Join(err, ends.Error())
	})
	return offset
}

// Commit sets the group's offsets, from partition 0 upwards, while it has no members.
func (f *Fixture) Commit(offsets ...int64) {
	f.t.Helper()
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset(f.Topic, int32(partition), offset, -1)
	}
	Eventually(f.t, func() error { return f.Admin.CommitAllOffsets(f.t.Context(), f.Group, commits) })
}

// Trim deletes partition 0's records before the offset.
func (f *Fixture) Trim(offset int64) {
	f.t.Helper()
	var before kadm.Offsets
	before.AddOffset(f.Topic, 0, offset, -1)
	Eventually(f.t, func() error {
		replies, err := f.Admin.DeleteRecords(f.t.Context(), before)
		return errors.Join(err, replies.Error())
	})
}

// Join adds a member to the group, which commits nothing.
func (f *Fixture) Join(options ...kgo.Opt) *kgo.Client {
	f.t.Helper()
	return f.cluster.Client(f.t, append(options, kgo.ConsumerGroup(f.Group), kgo.ConsumeTopics(f.Topic), kgo.DisableAutoCommit())...)
}

// Keys returns a trigger's keys, with pairs of names and values added. An empty value is no key.
func (f *Fixture) Keys(pairs ...string) map[string]string {
	keys := map[string]string{"topic": f.Topic, "consumerGroup": f.Group}
	maps.Copy(keys, f.cluster.Keys)
	for i := 0; i < len(pairs); i += 2 {
		keys[pairs[i]] = pairs[i+1]
	}
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	return keys
}

// A Probe reads one trigger, and waits out a slow machine.
type Probe struct {
	*scalertest.Probe
	t *testing.T
}

// Probe returns a probe of the trigger with Keys(pairs...).
func (f *Fixture) Probe(pairs ...string) Probe {
	f.t.Helper()
	return Probe{scalertest.NewProbe(f.t, kafka.Scalers()[0], f.Keys(pairs...)), f.t}
}

// Next returns the next answer that is not an error.
func (p Probe) Next() (answer scalertest.Answer) {
	p.t.Helper()
	Eventually(p.t, func() (err error) {
		answer, err = p.Read()
		return err
	})
	return answer
}

// Await returns the first answer that passes the check.
func (p Probe) Await(check func(assert.TestingT, scalertest.Answer)) (answer scalertest.Answer) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		var err error
		answer, err = p.Read()
		require.NoError(c, err)
		check(c, answer)
	}, Patience, 50*time.Millisecond)
	return answer
}

// AwaitBacklog returns the first answer with that backlog.
func (p Probe) AwaitBacklog(want float64) scalertest.Answer {
	p.t.Helper()
	return p.Await(func(t assert.TestingT, a scalertest.Answer) { assert.InDelta(t, want, a.Sample.Backlog(), 0) })
}

// AwaitError waits for a read to fail with the text.
func (p Probe) AwaitError(text string) (err error) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		_, err = p.Read()
		assert.ErrorContains(c, err, text)
	}, Patience, 50*time.Millisecond)
	return err
}
