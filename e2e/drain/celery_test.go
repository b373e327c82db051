package drain

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
)

// celeryWorkers takes a step in load on a broker that shows only a backlog.
func celeryWorkers(t *testing.T, cluster *harness.Cluster, server *harness.Server) {
	const taskSeconds, low, high, need = 0.25, 6, 20, 6
	broker := redis.Start(t, redis.Release())
	python := func(args ...string) harness.Command { return redis.Celery(t, broker, args...) }
	workload := cluster.Deploy(t, harness.Workload{
		Triggers: []harness.Trigger{server.Trigger("external-push", map[string]string{
			"scalerType": "redis", "address": broker.Addr, "password": redis.Password, "listName": "celery", "queueFormat": "celery", "targetDrainTime": "60s",
		})},
		Consumer: harness.InPods(t, python("-m", "celery", "--app", "tasks", "worker", "--concurrency", "1")), Startup: 5 * time.Second,
	})
	workload.WaitCondition(t, "Active", "False")

	began, peak, last := time.Now(), 0, 0
	serves := func(perSecond, need int) func() error {
		return func() error {
			replicas, waiting := workload.Replicas(t), broker.Do(t, "LLEN", "celery").(int64)
			if peak = max(peak, replicas); replicas != last {
				t.Logf("after %.0f s: %d replicas, and %d waiting", time.Since(began).Seconds(), replicas, waiting)
			}
			if last = replicas; replicas < need-1 || replicas > need+1 || waiting > int64(2*perSecond) {
				return fmt.Errorf("%d replicas, and %d waiting", replicas, waiting)
			}
			return nil
		}
	}
	harness.Start(t, python("tasks.py", fmt.Sprint(low), fmt.Sprint(taskSeconds)))
	lastsWithin(t, settled, 10*time.Minute, "the low load's need", serves(low, 2))
	harness.Start(t, python("tasks.py", fmt.Sprint(high-low), fmt.Sprint(taskSeconds)))
	lastsWithin(t, settled, 10*time.Minute, "the high load's need", serves(high, need))
	assert.LessOrEqual(t, peak, 2*need+1, "the peak")
}
