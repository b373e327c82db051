package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

var batchJobs = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}

// testMigratedStrategy runs a ScaledJob beside its migrated twin. KEDA polls once for
// each edit of a ScaledJob, so the test chooses the moments, and the counts are exact:
// no poll falls between a pod's start and its taking an entry.
func (s site) testMigratedStrategy(t *testing.T, strategy string) {
	original, migrated := s.deployLongJobs(t, strategy), s.deployLongJobs(t, strategy)
	both := []*longJobs{original, migrated}
	s.migrateLive(t, migrated.Namespace, "scaledjob/"+migrated.Name)
	harness.Eventually(t, "KEDA to take up the migrated trigger", func() error {
		status := s.cluster.Get(t, harness.ScaledJobs, migrated.Namespace, migrated.Name).Object["status"]
		if fields, _ := status.(map[string]any); fields["triggersTypes"] != "external" {
			return fmt.Errorf("the status is %v", status)
		}
		return nil
	})
	original.WaitCondition(t, "Ready", "True") // not Active: KEDA can overwrite that from its only poll

	sent := 0
	oneJobEach := func(period time.Duration) {
		t.Helper()
		harness.Holds(t, period, "one job for each entry", func() error {
			if before, after := original.started(t), migrated.started(t); before != sent || after != sent {
				return fmt.Errorf("for %d entries, the original has started %d jobs and the migrated one %d", sent, before, after)
			}
			return nil
		})
	}
	oneJobEach(5 * time.Second)

	// The second poll comes while the first entries are in flight, and within a sample's usual life.
	for _, entries := range []int{3, 2} {
		sent += entries
		for _, j := range both {
			j.send(t, entries)
			j.poll(t)
		}
		harness.Eventually(t, "jobs to take the entries", func() error {
			if before, after := original.taken.Load(), migrated.taken.Load(); min(before, after) < int64(sent) {
				return fmt.Errorf("the original's have taken %d and the migrated one's %d, of %d", before, after, sent)
			}
			return nil
		})
		oneJobEach(time.Second)
	}
	for _, j := range both {
		j.setPollingInterval(t, 1)
	}
	oneJobEach(8 * time.Second)
}

// never is a polling interval, in seconds, that outlasts the test.
const never = 3600

// longJobs is a ScaledJob on a stream of its own. Each job takes one entry and never finishes it.
type longJobs struct {
	*harness.Scaled
	site   site
	stream string
	taken  atomic.Int64
	edits  int
}

func (s site) deployLongJobs(t *testing.T, strategy string) *longJobs {
	j := &longJobs{site: s, stream: "jobs-" + rand.Text()}
	require.NoError(t, s.broker.admin.XGroupCreateMkStream(t.Context(), j.stream, "workers", "0").Err())
	j.Scaled = s.cluster.DeployJob(t, harness.Workload{
		Env: map[string]string{"PASSWORD": "jobs-s3cret"},
		Triggers: []harness.Trigger{{Type: "redis-streams", Metadata: map[string]string{
			"address": s.broker.addr, "username": "jobs", "passwordFromEnv": "PASSWORD",
			"stream": j.stream, "consumerGroup": "workers", "lagCount": "1",
		}}},
		Spec: map[string]any{
			"pollingInterval": never,
			"scalingStrategy": map[string]any{"strategy": strategy},
			"rollout":         map[string]any{"strategy": "gradual"}, // an edit leaves the jobs running
		},
		Consumer: j.work,
	})
	return j
}

func (j *longJobs) work(ctx context.Context) error {
	err := j.site.broker.admin.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: "workers", Consumer: rand.Text(), Streams: []string{j.stream, ">"}, Count: 1, Block: -1,
	}).Err()
	if errors.Is(err, redis.Nil) {
		return nil
	} else if err == nil {
		j.taken.Add(1)
		<-ctx.Done()
	}
	return err
}

func (j *longJobs) started(t *testing.T) int {
	jobs, err := j.site.cluster.Dynamic.Resource(batchJobs).Namespace(j.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	return len(jobs.Items)
}

func (j *longJobs) send(t *testing.T, entries int) {
	for range entries {
		require.NoError(t, j.site.broker.admin.XAdd(t.Context(), &redis.XAddArgs{Stream: j.stream, Values: []string{"work", "long"}}).Err())
	}
}

// poll has KEDA poll once, and waits for the first new job. KEDA loses the poll after
// an edit now and then, when its old loop closes the scalers that the new one is using.
func (j *longJobs) poll(t *testing.T) {
	before := j.started(t)
	var edited time.Time
	harness.Eventually(t, "a poll to start jobs", func() error {
		if j.started(t) > before {
			return nil
		}
		if time.Since(edited) > 15*time.Second {
			j.edits++
			j.setPollingInterval(t, never+j.edits)
			edited = time.Now()
		}
		return fmt.Errorf("there are still %d", before)
	})
}

func (j *longJobs) setPollingInterval(t *testing.T, seconds int) {
	j.site.cluster.Patch(t, harness.ScaledJobs, j.Namespace, j.Name, fmt.Sprintf(`{"spec": {"pollingInterval": %d}}`, seconds))
}
