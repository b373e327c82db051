package drain

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// javaConsumers wakes a group of unknown speed on a steady load, rolls it out, and restarts the server.
// The load needs 9 replicas, the fewest at which a surge of one is within the HPA's tolerance.
func javaConsumers(t *testing.T, cluster *harness.Cluster, flags []string) {
	const partitions, each, perSecond, need = 18, 25 * time.Millisecond, 280, 9
	server, kafka := harness.Serve(t, append(flags, "--state-dir", t.TempDir())...), harness.StartKafka(t, harness.KafkaOptions{})
	orders := newTopic(t, kafka, "orders", partitions, each)
	keys, pod := orders.group(t, "billing", t.TempDir())
	maps.Copy(keys, map[string]string{"scalerType": "kafka", "targetDrainTime": "60s"})
	workload := cluster.Deploy(t, harness.Workload{
		Triggers: []harness.Trigger{server.Trigger("external-push", keys)}, Spec: map[string]any{"maxReplicaCount": partitions},
		Consumer: pod, Startup: 5 * time.Second,
	})
	workload.WaitCondition(t, "Active", "False")

	began, peak, last := time.Now(), 0, 0
	atRest := func() error {
		replicas := workload.Replicas(t)
		lags, err := kafka.Admin.Lag(t.Context(), "billing")
		require.NoError(t, err)
		lag := lags["billing"].Lag.Total()
		if peak = max(peak, replicas); replicas != last {
			t.Logf("after %.0f s: %d replicas, and a lag of %d", time.Since(began).Seconds(), replicas, lag)
		}
		if last = replicas; replicas != need || workload.Running() != need || lag > 10*perSecond {
			return fmt.Errorf("%d replicas, and a lag of %d", replicas, lag)
		}
		return nil
	}
	orders.perSecond.Store(perSecond)
	lastsWithin(t, settled, 10*time.Minute, "the need after a first wake", atRest)
	assert.LessOrEqual(t, peak, 2*need+1, "the wake's peak")

	kubectl := func(args ...string) {
		cluster.Kubectl(t, append(args, "deployment/"+workload.Name, "--namespace", workload.Namespace)...)
	}
	kubectl("patch", "--patch", `{"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}`)
	kubectl("rollout", "restart")
	kubectl("rollout", "status", "--timeout", harness.Patience.String())
	t.Logf("after %.0f s: rolled out", time.Since(began).Seconds())
	assert.Equal(t, need, workload.Replicas(t), "as the rollout ends")
	lastsWithin(t, settled, harness.Patience, "the need after a rollout", atRest)

	server.Restart(t)
	workload.HoldsReplicas(t, need, 2*settled)
}
