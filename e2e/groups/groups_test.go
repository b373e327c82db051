// Package groups takes share groups and Kafka Streams, with Kafka's own Java clients,
// from zero replicas to several and back through real KEDA.
package groups

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// The records keep one replica busy for a minute and a half.
const records, millisecondsEach = 1800, "50"

type world struct {
	kafka   kafkatest.Cluster
	cluster *harness.Cluster
	server  *harness.Server
}

func TestThroughKEDA(t *testing.T) {
	broker := harness.StartKafka(t, harness.KafkaOptions{})
	w := world{
		kafka:   kafkatest.Cluster{Client: broker.Client, Keys: map[string]string{"bootstrapServers": broker.Bootstrap(harness.Plaintext)}},
		cluster: harness.StartCluster(t),
	}
	w.server = harness.Serve(t, "--watch-replicas", "--kubeconfig", w.cluster.Kubeconfig)
	shareWorker, pipeline := harness.Java(t, "ShareWorker", harness.KafkaJars(t)), harness.Java(t, "Pipeline", harness.KafkaStreamsJars(t))

	t.Run("a share group outgrows its one partition in drain-time mode", func(t *testing.T) {
		t.Parallel()
		f := w.kafka.NewFixture(t, 1)
		f.ShareFromStart()
		run := w.deploy(t, f, shareWorker, nil, "targetDrainTime", "20s")
		// Until a member has joined, nothing says that it is a share group.
		run.WaitReplicas(t, 1)
		run.WaitReplicas(t, 0)

		run.send(t)
		run.WaitBetween(t, 2, 4)
		run.finishes(t)
	})

	for _, protocol := range []string{"classic", "streams"} {
		t.Run("Streams by the "+protocol+" protocol", func(t *testing.T) {
			t.Parallel()
			f := w.kafka.NewFixture(t, 1)
			keys := []string{"offsetResetPolicy", "earliest", "consumersPerReplica", "2"}
			run := w.deploy(t, f, pipeline, []string{protocol}, keys...)
			run.WaitCondition(t, "Active", "False")

			run.send(t)
			// The input is soon empty, so only the repartition topic asks for these.
			f.Probe("offsetResetPolicy", "earliest").Await(func(t assert.TestingT, a scalertest.Answer) {
				assert.Equal(t, scalers.Known(2), a.Sample.Consumers, "processes, of two threads each")
				assert.Equal(t, scalers.Known(2), a.Sample.MaxConsumers, "tasks")
				assert.Len(t, a.Sample.Partitions, 2)
			})
			run.HoldsReplicas(t, 2, 3*time.Second)
			run.finishes(t)
		})
	}
}

type run struct {
	*harness.Scaled
	fixture  *kafkatest.Fixture
	producer *kgo.Client
	journal  string
}

func (w world) deploy(t *testing.T, f *kafkatest.Fixture, program func(testing.TB, ...string) harness.Consumer, args []string, pairs ...string) run {
	r := run{fixture: f, journal: t.TempDir(), producer: w.kafka.Client(t, kgo.ProducerBatchMaxBytes(512))}
	keys := f.Keys(append(pairs, "scalerType", "kafka")...)
	r.Scaled = w.cluster.Deploy(t, harness.Workload{
		Triggers: []harness.Trigger{w.server.Trigger("external-push", keys)}, Spec: map[string]any{"maxReplicaCount": 4},
		Consumer: program(t, append([]string{keys["bootstrapServers"], f.Group, f.Topic, millisecondsEach, r.journal}, args...)...),
	})
	return r
}

func (r run) send(t *testing.T) {
	batch := make([]*kgo.Record, records)
	for i := range batch {
		batch[i] = &kgo.Record{Topic: r.fixture.Topic, Value: []byte(strconv.Itoa(i))}
	}
	require.NoError(t, r.producer.ProduceSync(t.Context(), batch...).FirstErr())
}

// finishes waits for zero replicas, by when every record must have been handled.
func (r run) finishes(t *testing.T) {
	r.WaitReplicas(t, 0)
	files, err := filepath.Glob(filepath.Join(r.journal, "*.txt"))
	require.NoError(t, err)
	handled := map[string]bool{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for value := range strings.FieldsSeq(string(text)) {
			handled[value] = true
		}
	}
	assert.Equal(t, records, len(handled)) //nolint:testifylint // Len would print every record
}
