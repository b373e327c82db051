package rq

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
)

func url(server *redis.Server) string { return "redis://:" + redis.Password + "@" + server.Addr }

// enqueue has RQ add n jobs, each of which runs until the file gate exists. flags are for rq enqueue.
func enqueue(t *testing.T, server *redis.Server, queue, gate string, n int, flags ...string) {
	wait := fmt.Sprintf("until [ -e '%s' ]; do sleep 0.2; done", gate)
	for range n {
		harness.Run(t, Python(t, slices.Concat([]string{"-m", "rq.cli", "enqueue", "--url", url(server), "--queue", queue, "--timeout", "600"}, flags, []string{"os.system", wait})...))
	}
}

func worker(t *testing.T, server *redis.Server, queue string) harness.Command {
	command := Python(t, "-m", "rq.cli", "worker", "--url", url(server), queue)
	command.Name = "rq-worker"
	return command
}

func TestKEDAScalesRQWorkers(t *testing.T) {
	t.Parallel()
	const jobs = 6
	broker, addr := redis.Start(t, redis.Release()), harness.Addr(t)
	server, cluster := harness.Serve(t, "--config", ConfigFile(t, addr)), harness.StartCluster(t)
	metadata, gate, pod := Keys(broker, "emails"), filepath.Join(t.TempDir(), "gate"), worker(t, broker, "emails")
	delete(metadata, "password")
	metadata["passwordFromEnv"], metadata["threshold"] = "REDIS_PASSWORD", "2"
	workload := cluster.Deploy(t, harness.Workload{
		Triggers: []harness.Trigger{server.Trigger("external-push", metadata)},
		Env:      map[string]string{"REDIS_PASSWORD": redis.Password},
		Consumer: func(ctx context.Context) error {
			process := harness.Start(t, pod)
			<-ctx.Done()
			return process.Stop()
		},
	})
	// The plugin starts late, so the HPA's first metric is a stand-in.
	workload.WaitEvent(t, "the rq plugin at "+addr+" is not reachable")
	plugin := StartPlugin(t, addr)
	workload.WaitCondition(t, "Active", "False")
	assert.Zero(t, workload.Replicas(t))

	enqueue(t, broker, "emails", gate, jobs)
	workload.WaitReplicas(t, 3)
	broker.AwaitReply(t, "3", "ZCARD", "rq:wip:emails")
	workload.HoldsReplicas(t, 3, 8*time.Second)

	plugin.Kill()
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	broker.AwaitReply(t, fmt.Sprint(jobs), "ZCARD", "rq:finished:emails")
	workload.HoldsReplicas(t, 3, 12*time.Second)
	plugin.Restart(t)
	workload.WaitReplicas(t, 0)
}

func TestThePlugin(t *testing.T) {
	t.Parallel()
	broker, addr := redis.Start(t, redis.Release()), harness.Addr(t)
	StartPlugin(t, addr)
	config := ConfigFile(t, addr)
	server := harness.Serve(t, "--config", config)
	client, gate := harness.Dial(t, server.Addr), filepath.Join(t.TempDir(), "gate")
	broker.Do(t, "SET", "rq:queue:no-list", "x")

	t.Run("counts queued, running and due jobs", func(t *testing.T) {
		enqueue(t, broker, "mixed", gate, 3)
		enqueue(t, broker, "mixed", gate, 1, "--schedule-in", "1")
		enqueue(t, broker, "mixed", gate, 1, "--schedule-in", "1h")
		harness.Start(t, worker(t, broker, "mixed"))
		defer func() { assert.NoError(t, os.WriteFile(gate, nil, 0o600)) }()
		broker.AwaitReply(t, "1", "ZCARD", "rq:wip:mixed")
		client.AwaitValue(t, harness.Ref("mixed", Keys(broker, "mixed")), 4)
		object, err := json.Marshal(map[string]any{"kind": "ScaledObject", "spec": map[string]any{"triggers": []harness.Trigger{server.Trigger("external", Keys(broker, "mixed"))}}})
		require.NoError(t, err)
		said := harness.Run(t, harness.Command{Path: harness.Binary(t), Args: []string{"explain", "--config", config, "-f", "-"}, Stdin: string(object)})
		assert.Contains(t, said, "3 waiting, 1 in flight")
	})
	t.Run("pushes", func(t *testing.T) {
		stream := client.IdleStream(t.Context(), t, harness.Ref("idle", Keys(broker, "idle")))
		broker.AwaitReply(t, "__redis__:invalidate", "PUBSUB", "CHANNELS")
		enqueue(t, broker, "idle", gate, 1)
		harness.AwaitWake(t, stream)
		assert.Positive(t, server.Metric(t, "backlog_scaler_wakes_total", `scaler_type="rq"`))
	})
	t.Run("tells a refused login", func(t *testing.T) {
		keys := Keys(broker, "any")
		keys["password"] = "wrong-horse"
		assert.ErrorContains(t, client.AwaitError(t, harness.Ref("wrong", keys)), "login refused")
	})
	for _, bad := range []string{"queue=no-list", fmt.Sprint("port=", harness.Port(t))} {
		args := []string{"check-plugin", addr, "--bad-key", bad}
		for key, value := range Keys(broker, "any") {
			if key != "scalerType" {
				args = append(args, "--key", key+"="+value)
			}
		}
		assert.NotContains(t, harness.Run(t, harness.Command{Path: harness.Binary(t), Args: args}), "unchecked")
	}
}
