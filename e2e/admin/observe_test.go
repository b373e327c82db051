package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/internal/observe"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (s site) testObserving(t *testing.T) {
	const namespace = "observed"
	kafka := harness.StartKafka(t, harness.KafkaOptions{})
	orders := kafkatest.Cluster{Client: kafka.Client, Keys: map[string]string{"bootstrapServers": kafka.Bootstrap(harness.Plaintext)}}.NewFixture(t, 1)
	orders.Begin(5)(kgo.TryCommit)
	orders.Commit(5)
	s.broker.setPassword(t, namespace, "observed-s3cret")
	s.cluster.Apply(t, login(namespace, "observed-s3cret"))
	s.broker.push(t, "observed", 20)
	redis := func(list string, keys ...string) []harness.Trigger {
		metadata := map[string]string{"address": s.broker.addr, "username": namespace, "listName": list}
		for pair := range slices.Chunk(keys, 2) {
			metadata[pair[0]] = pair[1]
		}
		if metadata["passwordFromEnv"] != "" {
			return []harness.Trigger{{Type: "redis", Metadata: metadata}}
		}
		return []harness.Trigger{{Type: "redis", Metadata: metadata, AuthenticationRef: map[string]string{"name": "login"}}}
	}
	env := map[string]string{"PASSWORD": "observed-s3cret"}
	for replicas, workload := range map[int]harness.Workload{
		1: {Name: "marker", Triggers: []harness.Trigger{{Type: "kafka", Metadata: orders.Keys()}}},
		6: {Name: "oversized", Triggers: redis("empty"), Spec: map[string]any{"minReplicaCount": 6}},
		4: {Name: "misspelt", Triggers: redis("observed", "listLenght", "20")},
		2: {Name: "sound", Triggers: redis("observed", "listLength", "10", "passwordFromEnv", "PASSWORD"), Env: env},
	} {
		workload.Namespace = namespace
		s.cluster.Deploy(t, workload).WaitReplicas(t, replicas)
	}
	s.cluster.DeployJob(t, harness.Workload{Namespace: namespace, Name: "jobs", Env: env, Triggers: redis("empty", "passwordFromEnv", "PASSWORD")})
	specs := func() string {
		return s.cluster.Kubectl(t, "get", "scaledobjects,scaledjobs,triggerauthentications", "--namespace", namespace, "--output=jsonpath={.items[*].metadata.generation} {.items[*].spec}")
	}
	before := specs()

	report := func(flags ...string) string {
		return harness.Run(t, harness.Command{Path: harness.Binary(t), Args: append([]string{"report", "--server", s.AdminAddr}, flags...)})
	}
	want := map[string]string{
		"marker": "[1 0 0] [read-differently kept-awake]", "oversized": "[6 6 6] [over-provisioned]", "misspelt": "[4 - -] [not-converted]", "sound": "[2 2] []", "jobs": "[0 0 0] []",
	}
	var seen observe.Report
	harness.Eventually(t, "the report", func() error {
		seen = observe.Report{}
		require.NoError(t, json.Unmarshal([]byte(report("--json")), &seen))
		got := map[string]string{}
		for _, o := range seen.Objects {
			kinds, figures := []observe.Kind{}, o.Figures()
			for _, f := range o.Findings {
				kinds = append(kinds, f.Kind)
			}
			if got[o.Name] = fmt.Sprint(figures[:3], " ", slices.Compact(kinds)); o.Name == "sound" { // its pods do no work, so drain-time mode asks for more
				got[o.Name] = fmt.Sprint(figures[:2], " ", kinds)
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("it has %v: %s", got, report())
		}
		return nil
	})
	text := report()
	t.Log("\n" + text)
	page, err := s.Admin("/?state=observed")
	require.NoError(t, err)
	for _, words := range []string{"1 left out: transaction markers", "listLength", "Estimates: neither policy ran"} {
		assert.Contains(t, text, words)
		assert.Contains(t, page, words)
	}
	assert.NotContains(t, text+page+report("--json"), "s3cret")
	assert.Positive(t, *seen.Objects[slices.IndexFunc(seen.Objects, func(o observe.Object) bool { return o.Name == "oversized" })].Estimates.IdlePodHours)
	assert.Equal(t, before, specs())
}
