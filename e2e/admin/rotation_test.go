package admin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func (s site) testNewCertificates(t *testing.T) {
	const restartKEDA, fallbackReplicas = "rollout restart deployment/keda-operator", 3
	deploy := func(name string, spec map[string]any) *harness.Scaled {
		return s.cluster.Deploy(t, harness.Workload{
			Namespace: "owner", Name: name, Spec: spec, Sentinel: spec["fallback"] != nil,
			Triggers: []harness.Trigger{s.trigger(map[string]string{"scalerType": "redis", "connectionRef": "shared", "listName": name})},
		})
	}
	pushed := deploy("pushed", map[string]any{"pollingInterval": 3600})
	polled := deploy("polled", map[string]any{"fallback": map[string]any{"failureThreshold": 5, "replicas": fallbackReplicas}})
	polled.WaitCondition(t, "Active", "False")
	s.WaitFlag(t, polled, "no_stream", false)
	polled.HoldsReplicas(t, 0, 8*time.Second) // the sentinel gets through
	assert.NotContains(t, s.helmUpgrade(t, `logLevel: info`), restartKEDA)

	before := s.template(t)
	assert.Contains(t, s.helmUpgrade(t, `tls: {generation: 3}`), restartKEDA)
	assert.NotEqual(t, before, s.template(t), "the pods are replaced")

	// KEDA 2.17 wakes nothing by fallback, and keeps its old certificates for polls too.
	recent := !harness.Oldest()
	if recent { // A server that is up, but with certificates that do not match KEDA's, is an outage too.
		s.Restart(t)
		polled.WaitReplicas(t, fallbackReplicas)
	}
	s.syncVolumes(t)
	s.Restart(t)
	if recent { // In the new pod, polls come back unaided and streams do not.
		polled.WaitReplicas(t, 0)
		s.WaitFlag(t, polled, "no_stream", true)
	}

	s.cluster.RestartOperator(t)
	s.WaitFlag(t, polled, "no_stream", false)
	s.WaitFlag(t, pushed, "no_stream", false)
	pushed.HoldsReplicas(t, 0, 5*time.Second) // its one poll is over
	s.broker.push(t, "pushed", 1)
	pushed.WaitReplicas(t, 1)
}
