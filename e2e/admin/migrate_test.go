package admin

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// resourceVersion would make the apply a conflict whenever KEDA wrote the status in between.
var resourceVersion = regexp.MustCompile(`(?m)^ *resourceVersion: .*\n`)

// migrateLive runs "kubectl get | backlog-scaler migrate | kubectl apply" as the manual does.
func (s site) migrateLive(t *testing.T, namespace string, objects ...string) {
	migrated, report, err := harness.Try(harness.Command{
		Path:  harness.Binary(t),
		Args:  []string{"migrate", "--scaler-address", s.Addr, "-"},
		Stdin: s.cluster.Kubectl(t, append([]string{"get", "--namespace", namespace, "--output=yaml"}, objects...)...),
		Dir:   t.TempDir(),
	})
	require.NoError(t, err, report)
	require.Contains(t, report, "1 converted, 0 left alone")
	apply := s.cluster.KubectlCommand("apply", "--filename=-")
	apply.Stdin = resourceVersion.ReplaceAllString(migrated, "")
	harness.Run(t, apply)
	triggers := s.cluster.Kubectl(t, "get", "--namespace", namespace, objects[0], "--output=jsonpath={.spec.triggers[*].type}")
	assert.Contains(t, triggers, "external")
}

func (s site) testMigratedObject(t *testing.T) {
	s.broker.setPassword(t, "migrated", "migrated-s3cret")
	s.cluster.Apply(t, login("migrated", "migrated-s3cret"))
	deploy := func(name string) *harness.Scaled {
		return s.cluster.Deploy(t, harness.Workload{Namespace: "migrated", Name: name, Triggers: []harness.Trigger{{
			Type:              "redis",
			Metadata:          map[string]string{"address": s.broker.addr, "username": "migrated", "listName": "jobs", "listLength": "10", "unsafeSsl": "false"},
			AuthenticationRef: map[string]string{"name": "login"},
		}}, Spec: map[string]any{"fallback": map[string]any{"failureThreshold": 3, "replicas": 9}}})
	}
	original, migrated := deploy("original"), deploy("migrated")
	both := func(replicas int) {
		t.Helper()
		original.WaitReplicas(t, replicas)
		migrated.WaitReplicas(t, replicas)
	}
	s.broker.push(t, "jobs", 20)
	both(2)

	s.migrateLive(t, "migrated", "scaledobject/migrated", "triggerauthentication/login")
	// A sentinel that KEDA could not read would soon bring the fallback.
	assert.Equal(t, "external-push metrics-api",
		s.cluster.Kubectl(t, "get", "--namespace", "migrated", "scaledobject/migrated", "--output=jsonpath={.spec.triggers[*].type}"))
	migrated.HoldsReplicas(t, 2, 6*time.Second)
	s.broker.push(t, "jobs", 30)
	both(5)
	s.broker.drain(t, "jobs")
	both(0)
	s.broker.push(t, "jobs", 1)
	both(1)
}

func (s site) testMigratedJob(t *testing.T) {
	s.broker.setPassword(t, "jobs", "jobs-s3cret")
	for _, strategy := range []string{"accurate", "eager"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			s.testMigratedStrategy(t, strategy)
		})
	}
	job := s.cluster.DeployJob(t, harness.Workload{
		Env: map[string]string{"PASSWORD": "jobs-s3cret"},
		Triggers: []harness.Trigger{{Type: "redis", Metadata: map[string]string{
			"address": s.broker.addr, "username": "jobs", "passwordFromEnv": "PASSWORD", "listName": "reports", "listLength": "1",
		}}},
		Consumer: func(ctx context.Context) error { return s.broker.admin.LPop(ctx, "reports").Err() },
	})
	s.migrateLive(t, job.Namespace, "scaledjob/"+job.Name)
	s.broker.push(t, "reports", 3)
	harness.Eventually(t, "jobs to take all three", func() error {
		left, err := s.broker.admin.LLen(t.Context(), "reports").Result()
		if left > 0 {
			return fmt.Errorf("%d are left", left)
		}
		return err
	})
}
