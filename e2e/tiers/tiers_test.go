// Package tiers checks lag in seconds, remote lag and deletion on Apache Kafka with tiered storage.
package tiers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestTiers(t *testing.T) {
	broker := harness.StartKafka(t, harness.KafkaOptions{Tiered: true})
	kafka := kafkatest.Cluster{Client: broker.Client, Keys: map[string]string{"bootstrapServers": broker.Bootstrap(harness.Plaintext)}}
	for name, test := range map[string]func(*testing.T){
		"remote lag":      func(t *testing.T) { remoteLag(t, broker, kafka) },
		"lag in seconds":  func(t *testing.T) { lagInSeconds(t, kafka) },
		"short retention": func(t *testing.T) { shortRetention(t, broker) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// remoteLag takes its truth from the names of the segments on the broker's disk.
func remoteLag(t *testing.T, broker *harness.Kafka, kafka kafkatest.Cluster) {
	const records, commit = 400, 50
	f := kafka.NewFixture(t, 0)
	broker.CreateTopic(t, f.Topic, 1, map[string]string{"remote.storage.enable": "true", "segment.bytes": "1048576", "local.retention.bytes": "1500000"})
	producer, began := broker.Client(t), time.Now().Add(-records*time.Second)
	for i := range records {
		record := &kgo.Record{Topic: f.Topic, Value: make([]byte, 16<<10), Timestamp: began.Add(time.Duration(i) * time.Second)}
		_, _ = rand.Read(record.Value)
		require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	f.Commit(commit)
	localStart := func() float64 {
		segments, err := filepath.Glob(filepath.Join(broker.Nodes[0].LogDir, f.Topic+"-0", "*.log"))
		require.NoError(t, err)
		first, err := strconv.ParseFloat(strings.TrimSuffix(filepath.Base(segments[0]), ".log"), 64)
		require.NoError(t, err)
		return first
	}
	harness.Eventually(t, "segments to leave the disk", func() error {
		if first := localStart(); first < 200 {
			return fmt.Errorf("it starts at %v", first)
		}
		return nil
	})

	f.Probe("maxRemoteBytesPerSecond", "1Mi", "pageCacheBytes", "1Gi", "lagThreshold", "1000").Await(func(t assert.TestingT, a scalertest.Answer) {
		remote, split := localStart()-commit, kafkatest.Split(a.Sample)
		assert.InDelta(t, remote, kafkatest.Finding(a.Sample, "remoteLag").Value, 0)
		assert.InDelta(t, records-commit-remote, split.TailLag+split.DiskLag, 0)
		assert.InDelta(t, records-commit+2*remote, a.Sample.Backlog()+a.Sample.ExtraWork, 0)
		assert.InEpsilon(t, time.Since(began).Seconds()-commit, a.Sample.OldestAge.Value.Seconds(), 0.1)
		assert.InEpsilon(t, (7 * 24 * time.Hour).Seconds(), kafkatest.Finding(a.Sample, "deletionSeconds").Value, 0.01)
		if assert.Len(t, a.Sample.Caps, 1) {
			assert.InEpsilon(t, 64, a.Sample.Caps[0].Rate, 0.02)
		}
	})
	f.Commit(records - 10)
	f.Probe().Await(func(t assert.TestingT, a scalertest.Answer) {
		assert.Zero(t, kafkatest.Finding(a.Sample, "remoteLag").Value)
		assert.Positive(t, kafkatest.Finding(a.Sample, "offloadSeconds").Value)
		assert.InDelta(t, 10, a.Value, 0)
	})
}

// lagInSeconds follows records that arrive while it watches, behind a group that reads half of them.
func lagInSeconds(t *testing.T, kafka kafkatest.Cluster) {
	for name, arrivals := range map[string]func(second int) int{
		"steady": func(int) int { return 10 },
		"bursty": func(second int) int { return 200 * max(1-second%17, 0) },
		"sparse": func(second int) int { return max(1-second%13, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := kafka.NewFixture(t, 1)
			p, producer := f.Probe(), kafka.Client(t)
			var stamps []time.Time
			var worst float64
			for second := range 70 {
				for range arrivals(second) {
					stamps = append(stamps, time.Now())
					producer.Produce(t.Context(), &kgo.Record{Topic: f.Topic, Timestamp: stamps[len(stamps)-1]}, nil)
				}
				require.NoError(t, producer.Flush(t.Context()))
				if time.Sleep(time.Second); second%4 != 0 {
					continue
				}
				f.Commit(int64(len(stamps) / 2))
				asked := time.Now()
				if got, oldest := p.Next().Sample.OldestAge, stamps[len(stamps)/2]; got.Known {
					least, most := asked.Sub(oldest).Seconds(), time.Since(oldest).Seconds()
					off := max(least-got.Value.Seconds(), got.Value.Seconds()-most)
					assert.LessOrEqual(t, off, max(0.1*least, 5))
					worst = max(worst, off)
				} else {
					p.Await(func(t assert.TestingT, a scalertest.Answer) { assert.True(t, a.Sample.OldestAge.Known) })
				}
			}
			t.Logf("at most %.1f s off", worst)
		})
	}
}

// shortRetention has three groups read one topic, under a threshold too high to notice. A replica finishes a third of what arrives.
func shortRetention(t *testing.T, broker *harness.Kafka) {
	const topic, partitions, each, retention = "short", 6, 100 * time.Millisecond, 90 * time.Second
	cluster := harness.StartCluster(t)
	server := harness.Serve(t, "--watch-replicas", "--kubeconfig", cluster.Kubeconfig)
	broker.CreateTopic(t, topic, partitions, map[string]string{"retention.ms": fmt.Sprint(retention.Milliseconds()), "segment.ms": "2000"})

	var taken sync.Map
	type record struct {
		group     string
		partition int32
		offset    int64
	}
	deploy := func(group string, least, most int, trigger func(map[string]string) harness.Trigger) {
		broker.Commit(t, group, topic, make([]int64, partitions)...)
		cluster.Deploy(t, harness.Workload{
			Name: group, Spec: map[string]any{"minReplicaCount": least, "maxReplicaCount": most},
			Triggers: []harness.Trigger{trigger(map[string]string{
				"bootstrapServers": broker.Bootstrap(harness.Plaintext), "topic": topic, "consumerGroup": group, "offsetResetPolicy": "earliest",
				"lagThreshold": "1000000", "activationLagThreshold": "1000000",
			})},
			Consumer: func(ctx context.Context) error {
				// Small fetches keep the backlog on the broker, as large records would.
				client, err := broker.NewClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.FetchMaxPartitionBytes(200),
					kgo.AutoCommitInterval(time.Second), kgo.HeartbeatInterval(time.Second), kgo.BlockRebalanceOnPoll())
				if err != nil {
					return err
				}
				defer client.CloseAllowingRebalance()
				for ctx.Err() == nil {
					due := time.Now()
					for _, r := range client.PollFetches(ctx).Records() {
						taken.Store(record{group, r.Partition, r.Offset}, true)
						due = due.Add(each)
						time.Sleep(time.Until(due))
					}
					client.AllowRebalance()
				}
				return nil
			},
		})
	}
	ours := func(keys map[string]string) harness.Trigger {
		maps.Copy(keys, map[string]string{"scalerType": "kafka"})
		return server.Trigger("external-push", keys)
	}
	deploy("ours", 0, 20, ours)
	deploy("held", 1, 1, ours)
	deploy("built-in", 1, 20, func(keys map[string]string) harness.Trigger { return harness.Trigger{Type: "kafka", Metadata: keys} })

	producer := broker.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for i, began := 0, time.Now(); time.Since(began) < 2*retention; i++ {
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: int32(i % partitions)}).FirstErr())
		kit.Sleep(t.Context(), time.Until(began.Add(time.Duration(i)*each/3)))
	}

	starts, err := broker.Admin.ListStartOffsets(t.Context(), topic)
	require.NoError(t, errors.Join(err, starts.Error()))
	lost, deleted := map[string]int{}, int64(0)
	for partition, start := range starts[topic] {
		deleted += start.Offset
		for _, group := range []string{"ours", "held", "built-in"} {
			for offset := range start.Offset {
				if _, ok := taken.Load(record{group, partition, offset}); !ok {
					lost[group]++
				}
			}
		}
	}
	t.Logf("of %d records that were deleted, the groups lost %v", deleted, lost)
	assert.Zero(t, lost["ours"])
	assert.Positive(t, lost["built-in"])
	metric := func(name, group string) float64 {
		return server.Metric(t, "backlog_scaler_trigger_"+name, `object="`+group+`"`)
	}
	assert.Zero(t, metric("lost_records", "ours"))
	assert.Positive(t, metric("lost_records", "held"))
	assert.InDelta(t, 2, metric("too_slow", "held")+metric("near_deletion", "held"), 0)
}
