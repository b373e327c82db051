package pagecache

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// A view is one trigger on a server of its own, so that its metrics stand alone.
type view struct {
	t        *testing.T
	server   *harness.Server
	manifest string
	evaluate func() (harness.Answer, error)
}

func newView(t *testing.T, k *harness.Kafka, topic string, keys map[string]string) *view {
	metadata := map[string]string{
		"scalerType": "kafka", "bootstrapServers": k.Bootstrap(harness.Plaintext), "consumerGroup": topic, "topic": topic, "lagThreshold": "1000000",
	}
	maps.Copy(metadata, keys)
	server := harness.Serve(t)
	keda, trigger := harness.Dial(t, server.Addr), server.Trigger("external", metadata)
	ref := harness.Ref(topic, trigger.Metadata)
	manifest, err := json.Marshal(map[string]any{
		"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": map[string]string{"name": topic, "namespace": ref.GetNamespace()},
		"spec": map[string]any{"triggers": []any{map[string]any{"type": trigger.Type, "metadata": trigger.Metadata}}},
	})
	require.NoError(t, err)
	return &view{t, server, string(manifest), func() (harness.Answer, error) { return keda.Evaluate(t.Context(), ref) }}
}

func (v *view) metric(name string, labels ...string) float64 {
	return v.server.Metric(v.t, "backlog_scaler_trigger_"+name, labels...)
}

// await waits until the split comes from an origin, and explain shows a text.
func (v *view) await(origin, text string, check func(harness.Answer) error) {
	v.t.Helper()
	harness.Eventually(v.t, "a split from the "+origin, func() error {
		answer, err := v.evaluate()
		if err != nil {
			return err
		}
		if page, err := v.server.Admin("/metrics"); err != nil || !strings.Contains(page, `origin="`+origin+`"`) {
			return errors.Join(errors.New("/metrics has another origin"), err)
		}
		if err := check(answer); err != nil {
			return err
		}
		if said := v.explain(); !strings.Contains(said, text) || !strings.Contains(said, origin) {
			return fmt.Errorf("explain lacks %q or the origin: %s", text, said)
		}
		return nil
	})
}

func (v *view) explain() string {
	said, complaint, _ := harness.Try(harness.Command{Path: harness.Binary(v.t), Args: []string{"explain", "-f", "-", "--server", v.server.Addr}, Stdin: v.manifest})
	return said + complaint
}

func near(what string, got, want, within float64) error {
	if math.Abs(got-want) > within {
		return fmt.Errorf("%s is %v, not within %v of %v", what, got, within, want)
	}
	return nil
}

var strayNote = regexp.MustCompile(`(\d+) of the disk lag left the cache out of order`)

// strays returns the records that explain says were evicted out of order, as the machine may do at any time.
func (v *view) strays() float64 {
	match := strayNote.FindStringSubmatch(v.explain())
	if match == nil {
		return 0
	}
	count, err := strconv.ParseFloat(match[1], 64)
	require.NoError(v.t, err)
	return count
}

// splits checks the metrics, and that a record on disk counts twice for KEDA, but for a few strays.
func (v *view) splits(lag float64, onDisk func() float64, share float64) func(harness.Answer) error {
	return func(answer harness.Answer) error {
		disk, strays := v.metric("disk_lag"), v.strays()
		return errors.Join(
			near("disk lag", disk, onDisk(), share*lag), near("tail lag", v.metric("tail_lag"), lag-disk, 0),
			near("the strays", strays, 0, lag/20), near("the value", answer.Value, lag+disk-strays, 0),
		)
	}
}

func TestPageCache(t *testing.T) {
	k := harness.StartKafka(t, harness.KafkaOptions{Users: map[string]string{"tenant": "s3cret"}, ACLs: true})
	_, port := startAgent(t, k.Nodes[0], harness.Command{})

	// The model counts every topic on the broker, so it goes first, alone.
	t.Run("model", func(t *testing.T) { testModel(t, k) })
	t.Run("size from Prometheus", func(t *testing.T) { testSizeFromPrometheus(t, k) })
	for name, test := range map[string]func(*testing.T, *harness.Kafka, string){
		"agent": testAgent, "one stray page": testStrayPage, "small batches": testSmallBatches, "agent as another user": testAgentAsAnotherUser, "without permission": testWithoutPermission,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, k, port)
		})
	}
}

// testModel checks the model's arithmetic on Kafka's sizes and timestamps, for a
// cache that is only said to be small.
func testModel(t *testing.T, k *harness.Kafka) {
	orders, other := newTopic(t, k, "orders", 2, 16*kib, mib), newTopic(t, k, "other", 1, 64*kib, mib)
	require.NoError(t, orders.write(t.Context(), 999))
	require.NoError(t, other.write(t.Context(), 64))
	orders.commit(t, k, "orders", 0)
	agent, port := startAgent(t, k.Nodes[0], harness.Command{})
	v := newView(t, k, "orders", map[string]string{"pageCacheBytes": "12Mi", "pageCacheAgent": port})
	v.await("agent", "", v.splits(1000, func() float64 { return orders.coldRecords(t, 0) }, 0.01))

	require.NoError(t, agent.Stop())
	v = newView(t, k, "orders", map[string]string{"pageCacheBytes": "12Mi", "pageCacheAgent": port})
	cached := func(bytes int64) func() float64 {
		return func() float64 { return 1000 - float64(bytes/orders.batchBytes) }
	}
	v.await("model", "gave no report", v.splits(1000, cached(8*mib), 0.05))
	assert.Equal(t, 1.0, v.metric("cache_degraded"))

	k.Nodes[0].Restart(t)
	require.NoError(t, other.write(t.Context(), 64))
	v.await("model", "", v.splits(1000, cached(4*mib), 0.05))
}

func testAgent(t *testing.T, k *harness.Kafka, port string) {
	events := newTopic(t, k, "events", 2, 64*kib, 16*mib)
	require.NoError(t, events.write(t.Context(), 1999))
	events.commit(t, k, "events", 100)
	v := newView(t, k, "events", map[string]string{"pageCacheAgent": port, "activationLagThreshold": "1000000"})
	kernel := func(from int64) func() float64 { return func() float64 { return events.coldRecords(t, from) } }
	v.await("agent", "", v.splits(1800, kernel(100), 0.01))

	// The ranges start and end inside segments, and one is in the active segment.
	events.evict(t, 0, 0, 400)
	events.evict(t, 1, 300, 600)
	events.evict(t, 1, 850, endless)
	require.Greater(t, events.coldRecords(t, 100), 500.0, "the test's folder must be on a disk")
	v.await("agent", "Disk lag", v.splits(1800, kernel(100), 0.01))
	assert.InEpsilon(t, v.metric("disk_lag")*float64(events.batchBytes), v.metric("disk_lag_bytes"), 0.02)
	assert.Zero(t, v.metric("eviction_seconds"))
	assert.Positive(t, v.metric("lag_seconds"))
	assert.Zero(t, v.metric("cache_degraded"))
	assert.Equal(t, 1.0, v.metric("active"), "eviction wakes whatever the activation threshold")
	assert.Greater(t, events.coldRecords(t, 100), 500.0, "watching brings nothing into the cache")

	// New segments, and a consumer that brings a cold range back in.
	require.NoError(t, events.write(t.Context(), 600))
	client := k.Client(t)
	for offset := int64(300); offset < 600; offset += 10 {
		_, err := events.fetch(t.Context(), client, 1, offset, 10)
		require.NoError(t, err)
	}
	v.await("agent", "", v.splits(2400, kernel(100), 0.01))
}

// testStrayPage has a lag that is exactly one replica's, so that any weight would ask for a second.
func testStrayPage(t *testing.T, k *harness.Kafka, port string) {
	stray := newTopic(t, k, "stray", 1, 64*kib, 16*mib)
	require.NoError(t, stray.write(t.Context(), 199))
	stray.commit(t, k, "stray", 0)
	stray.evict(t, 0, 96, 99)
	v := newView(t, k, "stray", map[string]string{"pageCacheAgent": port, "lagThreshold": "200"})
	v.await("agent", "", func(answer harness.Answer) error {
		cold := stray.coldRecords(t, 0)
		return errors.Join(near("disk lag", v.metric("disk_lag"), cold, 1), near("the value", answer.Value, 200, 0))
	})
}

// testSmallBatches has many records in a batch, and many batches between index entries.
func testSmallBatches(t *testing.T, k *harness.Kafka, port string) {
	k.CreateTopic(t, "small", 1, nil)
	producer := k.Client(t, kgo.DefaultProduceTopic("small"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(2*kib))
	records := make([]*kgo.Record, 40_000)
	for i := range records {
		records[i] = &kgo.Record{Value: make([]byte, 300)}
	}
	require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	k.Commit(t, "small", "small", 0)

	small := &topic{name: "small", logDir: k.Nodes[0].LogDir, partitions: 1, batchBytes: 1}
	size := small.residencyFrom(t, 0)
	small.evict(t, 0, 0, 8*mib)
	cold := func() float64 { return 40_000 * small.coldRecords(t, 0) / float64(size.cached+size.cold) }
	require.Greater(t, cold(), 15_000.0)
	v := newView(t, k, "small", map[string]string{"pageCacheAgent": port})
	v.await("agent", "", v.splits(40_000, cold, 0.01))
}

func testAgentAsAnotherUser(t *testing.T, k *harness.Kafka, _ string) {
	foreign := newTopic(t, k, "foreign", 1, kib, mib)
	foreign.commit(t, k, "foreign", 0)
	// Only root can run the agent as someone else. Others give it a wrong folder,
	// which it refuses in the same way.
	command, refusal := harness.Command{Args: []string{"--log-dirs", t.TempDir()}}, "has no meta.properties"
	if os.Geteuid() == 0 {
		binary, err := os.ReadFile(harness.Binary(t))
		require.NoError(t, err)
		path := filepath.Join(harness.UnprivilegedDir(t, map[string]string{"backlog-scaler": string(binary)}), "backlog-scaler")
		for _, name := range []string{path, k.Nodes[0].LogDir, filepath.Dir(k.Nodes[0].LogDir)} {
			require.NoError(t, os.Chmod(name, 0o755))
		}
		command, refusal = harness.Command{Path: path, Unprivileged: true}, "run the agent as the broker's user"
	}
	agent, port := startAgent(t, k.Nodes[0], command)
	agent.AwaitLog(t, refusal)
	v := newView(t, k, "foreign", map[string]string{"pageCacheAgent": port, "pageCacheBytes": "1Ti"})
	v.await("model", refusal, v.splits(1, func() float64 { return 0 }, 0))
}

func testWithoutPermission(t *testing.T, k *harness.Kafka, port string) {
	private := newTopic(t, k, "private", 1, 64*kib, 16*mib)
	require.NoError(t, private.write(t.Context(), 499))
	private.commit(t, k, "private", 0)
	_, err := k.Admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:tenant").AllowHosts().Topics("private").Groups("private").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	require.NoError(t, err)

	keys := map[string]string{
		"bootstrapServers": k.Bootstrap(harness.SASLPlaintext), "sasl": "plaintext", "username": "tenant", "password": "s3cret", "pageCacheBytes": "1Mi",
	}
	v := newView(t, k, "private", keys)
	v.await("unknown", "lacks the Describe permission on the cluster", func(a harness.Answer) error { return near("the value", a.Value, 500, 0) })
	assert.Equal(t, 1.0, v.metric("cache_degraded"))

	// The agent needs no such permission.
	private.evict(t, 0, 0, endless)
	keys["pageCacheAgent"] = port
	v = newView(t, k, "private", keys)
	kernel := func() float64 { return private.coldRecords(t, 0) }
	v.await("agent", "", v.splits(500, kernel, 0.01))
	assert.Greater(t, kernel(), 250.0)
}
