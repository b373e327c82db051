package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Trigger is one entry of a ScaledObject's or ScaledJob's triggers.
type Trigger struct {
	Type              string            `json:"type"`
	Name              string            `json:"name,omitempty"`
	MetricType        string            `json:"metricType,omitempty"`
	Metadata          map[string]string `json:"metadata"`
	AuthenticationRef map[string]string `json:"authenticationRef,omitempty"`
}

// Workload describes something for KEDA to scale.
type Workload struct {
	// Namespace defaults to a new one, and Name to "worker".
	Namespace, Name string
	Triggers        []Trigger
	// Sentinel adds the sentinel triggers that the object needs.
	Sentinel bool
	// Spec holds fields of the ScaledObject's or ScaledJob's spec. They override
	// pollingInterval 1, maxReplicaCount 20 and, for a ScaledObject, cooldownPeriod 5.
	Spec map[string]any
	// Env is the container's environment, which FromEnv keys read.
	Env map[string]string
	// Consumer runs in each pod. If it is nil, pods are ready but do nothing.
	Consumer Consumer
	// Startup is how long a new pod waits before it is ready and runs that.
	Startup time.Duration
}

// Scaled is a workload that KEDA scales.
type Scaled struct {
	*Kubelet
	Namespace, Name string

	cluster  *Cluster
	resource schema.GroupVersionResource
}

// Deploy makes a Deployment of no replicas and its ScaledObject, and runs its pods.
func (c *Cluster) Deploy(t testing.TB, workload Workload) *Scaled {
	t.Helper()
	s := c.newScaled(t, ScaledObjects, workload)
	c.create(t, Deployments, s.Namespace, object{
		"kind":     "Deployment",
		"metadata": object{"name": s.Name},
		"spec": object{
			"replicas": 0,
			"selector": object{"matchLabels": object{"app": s.Name}},
			"template": s.podTemplate(workload.Env, "Always"),
		},
	})
	s.create(t, "ScaledObject", workload, object{"scaleTargetRef": object{"name": s.Name}, "cooldownPeriod": 5})
	return s
}

// DeployJob makes a ScaledJob and runs its pods.
func (c *Cluster) DeployJob(t testing.TB, workload Workload) *Scaled {
	t.Helper()
	s := c.newScaled(t, ScaledJobs, workload)
	s.create(t, "ScaledJob", workload, object{"jobTargetRef": object{"template": s.podTemplate(workload.Env, "Never")}})
	return s
}

func (c *Cluster) newScaled(t testing.TB, resource schema.GroupVersionResource, workload Workload) *Scaled {
	t.Helper()
	s := &Scaled{Namespace: workload.Namespace, Name: cmp.Or(workload.Name, "worker"), cluster: c, resource: resource}
	if s.Namespace == "" {
		s.Namespace = c.Namespace(t)
	}
	s.Kubelet = c.runPods(t, s.Namespace, "app="+s.Name, workload.Startup, workload.Consumer)
	return s
}

func (s *Scaled) podTemplate(variables map[string]string, restartPolicy string) object {
	env := []object{}
	for name, value := range variables {
		env = append(env, object{"name": name, "value": value})
	}
	return object{
		"metadata": object{"labels": object{"app": s.Name}},
		"spec": object{
			"restartPolicy": restartPolicy,
			"containers": []object{{
				"name": "worker", "image": "worker", "env": env,
				"resources": object{"requests": object{"cpu": "1", "memory": "1Gi"}},
			}},
		},
	}
}

// create makes KEDA's object, and deletes it with the test so that KEDA stops polling.
func (s *Scaled) create(t testing.TB, kind string, workload Workload, spec object) {
	t.Helper()
	triggers := workload.Triggers
	if workload.Sentinel {
		triggers = slices.Concat(triggers, s.sentinels(t, kind, workload))
	}
	maps.Copy(spec, object{"pollingInterval": 1, "maxReplicaCount": 20, "triggers": triggers})
	maps.Copy(spec, workload.Spec)
	s.cluster.create(t, s.resource, s.Namespace, object{"kind": kind, "metadata": object{"name": s.Name}, "spec": spec})
	t.Cleanup(func() {
		// The test may have deleted it already.
		_ = s.cluster.Dynamic.Resource(s.resource).Namespace(s.Namespace).Delete(context.Background(), s.Name, metav1.DeleteOptions{})
	})
}

// Replicas returns the Deployment's desired replica count.
func (s *Scaled) Replicas(t testing.TB) int {
	t.Helper()
	replicas, _, err := unstructured.NestedInt64(s.cluster.Get(t, Deployments, s.Namespace, s.Name).Object, "spec", "replicas")
	require.NoError(t, err)
	return int(replicas)
}

// WaitReplicas waits until the Deployment wants that many replicas, and has them running.
func (s *Scaled) WaitReplicas(t testing.TB, want int) {
	t.Helper()
	s.WaitBetween(t, want, want)
}

// WaitBetween is [Scaled.WaitReplicas] for any count from least to most.
func (s *Scaled) WaitBetween(t testing.TB, least, most int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d to %d replicas", least, most), func() error { return s.between(t, least, most) })
}

// HoldsReplicas fails the test unless the count stays at want for the whole period.
func (s *Scaled) HoldsReplicas(t testing.TB, want int, period time.Duration) {
	t.Helper()
	Holds(t, period, fmt.Sprintf("%d replicas", want), func() error { return s.between(t, want, want) })
}

func (s *Scaled) between(t testing.TB, least, most int) error {
	t.Helper()
	desired, running := s.Replicas(t), s.Running()
	if min(desired, running) < least || max(desired, running) > most {
		return fmt.Errorf("%d desired and %d running, with conditions %v", desired, running, s.conditions(t))
	}
	return nil
}

// WaitCondition waits until a condition of KEDA's object, such as Ready, Active
// or Fallback, has a status such as "True". It returns the condition's message.
func (s *Scaled) WaitCondition(t testing.TB, kind, status string) (message string) {
	t.Helper()
	Eventually(t, kind+" to be "+status, func() error {
		conditions := s.conditions(t)
		for _, entry := range conditions {
			if condition := entry.(object); condition["type"] == kind && condition["status"] == status {
				message, _ = condition["message"].(string)
				return nil
			}
		}
		return fmt.Errorf("the conditions are %v", conditions)
	})
	return message
}

func (s *Scaled) conditions(t testing.TB) []any {
	t.Helper()
	conditions, _, err := unstructured.NestedSlice(s.cluster.Get(t, s.resource, s.Namespace, s.Name).Object, "status", "conditions")
	require.NoError(t, err)
	return conditions
}
