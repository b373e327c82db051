package keda

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// settle outlasts the HPA's stabilization window.
const settle = 10 * time.Second

// idleCPU asks for one replica, as the cluster's pods use a hundredth of their request.
var idleCPU = harness.Trigger{Type: "cpu", MetricType: "Utilization", Metadata: map[string]string{"value": "80"}}

// ourOwnFaults has the broker well, and our server refusing a trigger or gone.
func ourOwnFaults(t *testing.T, cluster *harness.Cluster) {
	w := world{cluster, harness.Serve(t, "--watch-replicas", "--trigger-authentication", "--secret-refresh=1s", "--kubeconfig", cluster.Kubeconfig)}
	nats := startNATS(t)
	full := func(t *testing.T, name string) harness.Queue {
		queue := nats.queue(t, name)
		queue.Send(t, messages)
		return queue
	}
	together(t, map[string]func(*testing.T){
		"a misspelt key":            func(t *testing.T) { w.misspeltKey(t, full(t, "misspelt")) },
		"credentials granted later": func(t *testing.T) { w.grantedLater(t, full(t, "granted")) },
	})
	t.Run("the server is down", func(t *testing.T) { w.serverDown(t, full(t, "busy"), nats.queue(t, "empty")) })
}

func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func withFallback(failureThreshold, replicas int) map[string]any {
	return map[string]any{"fallback": map[string]any{"failureThreshold": failureThreshold, "replicas": replicas}}
}

// deployAwake keeps KEDA's default cooldown. KEDA 2.21 takes a poll of a failing object for an idle one if an
// edit or the HPA's failed call closes its scalers meanwhile, and would scale it to zero if the cooldown had passed.
func (w world) deployAwake(t *testing.T, workload harness.Workload) *harness.Scaled {
	spec := map[string]any{"cooldownPeriod": 300}
	maps.Copy(spec, workload.Spec)
	workload.Spec = spec
	return w.Deploy(t, workload)
}

func (w world) misspeltKey(t *testing.T, queue harness.Queue) {
	trigger := w.server.Trigger("external-push", queue.Metadata)
	scaled := w.deployAwake(t, harness.Workload{Triggers: []harness.Trigger{trigger, idleCPU}})
	scaled.WaitReplicas(t, replicas)

	trigger.Metadata["lagTreshold"] = "5"
	scaled.Edit(t, map[string]any{"triggers": []harness.Trigger{trigger, idleCPU}})
	job := w.DeployJob(t, harness.Workload{Triggers: []harness.Trigger{w.server.Trigger("external", trigger.Metadata)}})
	scaled.WaitEvent(t, "lagTreshold")
	scaled.HoldsReplicas(t, replicas, settle)
	job.WaitEvent(t, "lagTreshold")
	require.Zero(t, job.Running())
}

// grantedLater has a threshold of its own, which the HPA's target must not miss.
func (w world) grantedLater(t *testing.T, queue harness.Queue) {
	keys := maps.Clone(queue.Metadata)
	delete(keys, "natsServers")
	keys["triggerAuthentication"], keys["lagThreshold"] = "login", "20"
	namespace := w.Namespace(t)
	var all []*harness.Scaled
	// An object with fallback stays Ready, so KEDA never writes its HPA again.
	for name, spec := range map[string]map[string]any{"plain": nil, "fallback": withFallback(1000, 1)} {
		scaled := w.Deploy(t, harness.Workload{Namespace: namespace, Name: name, Spec: spec, Triggers: []harness.Trigger{w.server.Trigger("external", keys), idleCPU}})
		scaled.WaitEvent(t, `no TriggerAuthentication "login"`)
		all = append(all, scaled)
	}

	w.Kubectl(t, "create", "secret", "generic", "login", "--namespace", namespace, "--from-literal=url="+queue.Metadata["natsServers"])
	w.Apply(t, `
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: login, namespace: `+namespace+`}
spec:
  secretTargetRef: [{parameter: natsServers, name: login, key: url}]`)
	for _, scaled := range all {
		scaled.WaitReplicas(t, replicas/2)
		scaled.HoldsReplicas(t, replicas/2, settle/2)
	}
}

// serverDown uses external triggers where it can, as no stream makes KEDA write their HPAs again.
func (w world) serverDown(t *testing.T, busy, empty harness.Queue) {
	const fallbackReplicas = replicas + 3
	ours := w.server.Trigger("external", busy.Metadata)
	ours.Name = "queue"
	guarded := func(spec map[string]any, triggers ...harness.Trigger) *harness.Scaled {
		return w.deployAwake(t, harness.Workload{Triggers: triggers, Spec: spec, Sentinel: true})
	}
	formulaSpec := withFallback(2, fallbackReplicas)
	formulaSpec["advanced"] = map[string]any{"scalingModifiers": map[string]any{"formula": "queue", "target": "10"}}
	var (
		control = w.deployAwake(t, harness.Workload{Triggers: []harness.Trigger{ours, idleCPU}})
		cpu     = guarded(nil, ours, idleCPU)
		// Its HPA is asked often and its own poll comes late, as with KEDA's defaults.
		slowCPU = guarded(map[string]any{"pollingInterval": 20}, ours, idleCPU)
		// The outage is too short for its fallback, so it never stops being Ready.
		patient  = guarded(withFallback(1000, fallbackReplicas), ours)
		running  = guarded(withFallback(2, fallbackReplicas), ours, idleCPU)
		formula  = guarded(formulaSpec, ours)
		fromZero = w.Deploy(t, harness.Workload{
			Triggers: []harness.Trigger{w.server.Trigger("external-push", empty.Metadata)}, Spec: withFallback(2, fallbackReplicas), Sentinel: true,
		})
	)
	held, fallingBack := []*harness.Scaled{cpu, slowCPU, patient}, []*harness.Scaled{running, formula}
	for _, scaled := range slices.Concat(held, fallingBack, []*harness.Scaled{control}) {
		scaled.WaitReplicas(t, replicas)
	}
	fromZero.WaitCondition(t, "Active", "False")
	w.server.WaitFlag(t, control, "no_sentinel", true)
	w.server.WaitFlag(t, cpu, "no_sentinel", false)
	page, err := w.server.Admin("/?q=" + control.Namespace)
	require.NoError(t, err)
	require.Contains(t, page, "a cpu trigger and no sentinel")
	// KEDA 2.17 applies fallback only through the HPA, which is off at zero.
	if !harness.Oldest() {
		fallingBack = append(fallingBack, fromZero)
	}
	stopHolding := holdAll(t, held)

	require.NoError(t, w.server.Stop())
	for _, scaled := range slices.Concat(held, fallingBack, []*harness.Scaled{control}) {
		scaled.Edit(t, map[string]any{"maxReplicaCount": 19})
	}
	control.WaitReplicas(t, 1)
	w.RestartOperator(t)
	for _, scaled := range fallingBack {
		scaled.WaitReplicas(t, fallbackReplicas)
	}
	for _, scaled := range held {
		scaled.WaitHPAMetric(t, 0, false)
	}
	running.HoldsReplicas(t, fallbackReplicas, settle)

	w.server.Restart(t)
	for _, scaled := range held {
		scaled.WaitHPAMetric(t, 0, true)
	}
	stopHolding()
	fromZero.WaitReplicas(t, 0)
	running.WaitReplicas(t, replicas)
	// A formula with fallback is the one object that needs an edit to get its metric back.
	w.server.WaitFlag(t, formula, "no_metric", true)
	formula.WaitReplicas(t, fallbackReplicas)
	formula.Edit(t, map[string]any{"maxReplicaCount": 20})

	busy.Send(t, messages/4)
	for _, scaled := range append(held, running, formula) {
		scaled.WaitReplicas(t, replicas+1)
	}
}

// holdAll fails the test if any of the workloads leaves its replicas before stop is called.
func holdAll(t *testing.T, workloads []*harness.Scaled) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	for i, scaled := range workloads {
		watching.Go(func() {
			for ctx.Err() == nil && assert.Equal(t, replicas, scaled.Running(), "held workload %d", i) {
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	stop = func() {
		cancel()
		watching.Wait()
	}
	t.Cleanup(stop)
	return stop
}
