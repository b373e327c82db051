// Package drain tests drain-time mode through real KEDA and the real HPA, with real
// consumers of NATS, Kafka and Celery.
package drain

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const (
	lowLoad, highLoad = 12, 40
	// need is the replicas that the high load keeps nine tenths busy.
	need = highLoad / 0.9 / replicaRate
	// settled is how long a state must last to count.
	settled = 20 * time.Second
)

func TestDrainTime(t *testing.T) {
	nats := harness.StartNATS(t, harness.NATSOptions{})
	cluster := harness.StartCluster(t)
	flags := []string{"--watch-replicas", "--kubeconfig", cluster.Kubeconfig}
	shared := harness.Serve(t, flags...)

	deploy := func(t *testing.T, server *harness.Server, name string, keys map[string]string) (*service, *harness.Scaled) {
		s := newService(t, nats, name)
		maps.Copy(keys, s.queue.Metadata)
		return s, cluster.Deploy(t, harness.Workload{Triggers: []harness.Trigger{server.Trigger("external-push", keys)}, Consumer: s.consume})
	}
	// step runs the low load until it is being served, and then the high one.
	step := func(t *testing.T, s *service, workload *harness.Scaled) {
		s.produce(t, lowLoad)
		lasts(t, settled, "the low load to be served", func() error {
			if workload.Running() == 0 {
				return errors.New("no replica runs")
			}
			return nil
		})
		s.produce(t, highLoad-lowLoad)
	}

	t.Run("Java consumers", func(t *testing.T) {
		t.Parallel()
		javaConsumers(t, cluster, slices.Clone(flags))
	})

	// This one runs alone. Beside a dozen JVMs that are starting, a ready pod's worker takes so long to start that it seems slow.
	t.Run("Celery workers", func(t *testing.T) { celeryWorkers(t, cluster, shared) })

	t.Run("settles at the need with the queue near empty, and stays through a restart", func(t *testing.T) {
		t.Parallel()
		server := harness.Serve(t, flags...)
		s, workload := deploy(t, server, "drain", map[string]string{"targetDrainTime": "20s"})
		step(t, s, workload)
		lasts(t, settled, "the need, with under a second of work waiting", func() error {
			if replicas, waiting := workload.Replicas(t), s.waiting(t); math.Abs(float64(replicas)-need) > 1 || waiting > highLoad {
				return fmt.Errorf("%d replicas for a need of %.1f, and %d waiting", replicas, need, waiting)
			}
			return nil
		})
		t.Logf("%d replicas for a need of %.1f, and %d waiting", workload.Replicas(t), need, s.waiting(t))

		server.Restart(t)
		harness.Holds(t, settled+10*time.Second, "enough replicas after a restart of the server", func() error {
			if replicas := workload.Replicas(t); float64(replicas) < need-1 {
				return fmt.Errorf("%d replicas for a need of %.1f", replicas, need)
			}
			return nil
		})
	})

	t.Run("a threshold leaves a standing queue", func(t *testing.T) {
		t.Parallel()
		const threshold = 5 * replicaRate
		s, workload := deploy(t, shared, "threshold", map[string]string{"lagThreshold": fmt.Sprint(threshold)})
		step(t, s, workload)
		lasts(t, settled, "enough replicas, with over two seconds of work waiting", func() error {
			if replicas, waiting := workload.Replicas(t), s.waiting(t); replicas*replicaRate < highLoad-replicaRate || waiting < 2*highLoad {
				return fmt.Errorf("%d replicas, and %d waiting", replicas, waiting)
			}
			return nil
		})
		t.Logf("%d replicas, and %d waiting", workload.Replicas(t), s.waiting(t))
	})

	for name, keys := range map[string]map[string]string{
		"learned": {"targetDrainTime": "10s"},
		"given":   {"targetDrainTime": "10s", "replicaRate": fmt.Sprint(replicaRate)},
	} {
		t.Run("maxDrainRate holds in a burst with the rate "+name, func(t *testing.T) {
			t.Parallel()
			const burst, limit, window = 1500, 3.5 * replicaRate, 10 * time.Second
			keys["maxDrainRate"] = fmt.Sprint(limit)
			s, workload := deploy(t, shared, name, keys)
			s.queue.Send(t, burst)
			most := 0
			harness.Eventually(t, "the burst to drain", func() error {
				most = max(most, workload.Running())
				if waiting := s.waiting(t); waiting > 0 {
					return fmt.Errorf("%d waiting", waiting)
				}
				return nil
			})
			peak := s.peakRate(window)
			t.Logf("at most %d replicas and %.1f messages a second, for a limit of %v", most, peak, limit)
			require.LessOrEqual(t, peak, limit)
			require.GreaterOrEqual(t, most, 3, "the limit is used")
		})
	}
}

// lasts waits until check has passed for a whole period.
func lasts(t *testing.T, period time.Duration, what string, check func() error) {
	t.Helper()
	lastsWithin(t, period, harness.Patience, what, check)
}

// lastsWithin is lasts with its own limit on the wait.
func lastsWithin(t *testing.T, period, limit time.Duration, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for since := began; time.Since(since) < period; time.Sleep(250 * time.Millisecond) {
		if err := check(); err != nil {
			since = time.Now()
			require.Less(t, time.Since(began), limit, "waiting for %s: %v", what, err)
		}
	}
}
