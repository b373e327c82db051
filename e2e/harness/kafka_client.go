package harness

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// NewClient returns a superuser's client that bypasses Advertise. The caller closes it.
func (k *Kafka) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(k.Bootstrap(internal), ",")...),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.ProducerLinger(0),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

// Client is [Kafka.NewClient] for a client that is closed when the test ends.
func (k *Kafka) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := k.NewClient(options...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// connect makes the shared clients. Kafka creates its offsets topic when a group
// is first asked about, so that is done here and not in the middle of a test.
func (k *Kafka) connect(t testing.TB) {
	t.Helper()
	k.producer = k.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	k.Admin = kadm.NewClient(k.producer)
	Eventually(t, "Kafka's group coordinator", func() error {
		if _, err := k.Admin.FetchOffsets(t.Context(), "harness"); !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		return nil
	})
}

// addSCRAMUsers is for ZooKeeper mode, which has no storage tool to take them.
func (k *Kafka) addSCRAMUsers(t testing.TB, users map[string]string) {
	t.Helper()
	for name, password := range users {
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			Eventually(t, "the SCRAM credentials of "+name, func() error {
				altered, err := k.Admin.AlterUserSCRAMs(t.Context(), nil,
					[]kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: 4096, Password: password}})
				return errors.Join(err, altered.Error())
			})
		}
	}
}

// CreateTopic makes a topic and waits until all its partitions have leaders.
func (k *Kafka) CreateTopic(t testing.TB, topic string, partitions int, config map[string]string) {
	t.Helper()
	pointers := map[string]*string{}
	for key, value := range config {
		pointers[key] = &value
	}
	Eventually(t, "the creation of topic "+topic, func() error {
		// A request that timed out may still have made it.
		if _, err := k.Admin.CreateTopic(t.Context(), int32(partitions), -1, pointers, topic); !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		return nil
	})
	Eventually(t, "the leaders of topic "+topic, func() error {
		ends, err := k.Admin.ListEndOffsets(t.Context(), topic)
		return errors.Join(err, ends.Error())
	})
}

// Produce appends count small records to a partition.
func (k *Kafka) Produce(t testing.TB, topic string, partition, count int) {
	t.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte("work")}
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	require.NoError(t, k.producer.ProduceSync(ctx, records...).FirstErr())
}

// Commit sets the offsets of a group with no members, from partition 0 upwards.
func (k *Kafka) Commit(t testing.TB, group, topic string, offsets ...int64) {
	t.Helper()
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset(topic, int32(partition), offset, -1)
	}
	Eventually(t, "a commit by group "+group, func() error {
		return k.Admin.CommitAllOffsets(t.Context(), group, commits)
	})
}
