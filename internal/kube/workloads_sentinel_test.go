package kube

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

const (
	whole   = `externalMetricNames: [s0-backlog, s1-metric-api-value]`
	dropped = `externalMetricNames: [s1-metric-api-value]`
)

// putGuarded makes a workload called web, whose conditions that are named hold.
func putGuarded(api *fakeAPI, namespace, query string, replicas int, fallback, status string, conditions ...string) {
	list := `{type: Paused, status: "False"}`
	for _, name := range conditions {
		list += fmt.Sprintf(`, {type: %s, status: "True"}`, name)
	}
	api.put("deployments", namespace, "web", fmt.Sprintf(`spec: {replicas: %d}`, replicas))
	api.put("scaledobjects", namespace, "web", fmt.Sprintf(`
spec:
  scaleTargetRef: {name: web}
  fallback: %s
  triggers:
    - {type: external, metadata: {scalerAddress: "us:9090", scalerType: kafka}}
    - {type: metrics-api, metadata: {url: "http://us:9190/up?%s", valueLocation: value}}
status: {%s, conditions: [%s]}`, fallback, query, status, list))
	time.Sleep(answersLast)
}

func TestASentinelHoldsUntilTheHPAHasOurMetric(t *testing.T) {
	const query, none, fallback = "for=web", "null", "{replicas: 3}"
	hold, fail := sentinel.Answer{Replicas: 6}, sentinel.Answer{Replicas: 6, Fail: true}
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		w := startWorkloads(t, api)
		for why, c := range map[string]struct {
			fallback, status string
			conditions       []string
			want             sentinel.Answer
		}{
			"all is well":                     {fallback, whole, []string{"Ready", "Active"}, sentinel.Answer{}},
			"there is no HPA yet":             {fallback, "hpaName: web", []string{"Ready", "Active"}, sentinel.Answer{}},
			"an answer will turn it Ready":    {none, dropped, nil, hold},
			"it must first stop being Ready":  {none, dropped, []string{"Ready"}, fail},
			"so must an active one":           {fallback, dropped, []string{"Ready", "Active"}, fail},
			"a failure would only wake it":    {fallback, dropped, []string{"Ready"}, hold},
			"gRPC is still out of reach":      {fallback, dropped, []string{"Active", "Fallback"}, fail},
			"fallback would hide the failure": {fallback, dropped, []string{"Ready", "Active", "Fallback"}, hold},
			"a formula lacks a term":          {fallback, dropped + ", compositeScalerName: c", []string{"Ready", "Fallback"}, fail},
		} {
			putGuarded(api, "a", query, 6, c.fallback, c.status, c.conditions...)
			assert.Equal(t, c.want, w.Sentinel(query), why)
			assert.Zero(t, w.Sentinel("for=other"), why)
		}
	})
}

func TestNoObjectMovesAnothersSentinel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		w := startWorkloads(t, api)
		const shared, inFull = "for=web", "for=web&in=a"
		putGuarded(api, "a", shared, 6, "null", whole, "Ready")
		putGuarded(api, "b", shared, 50, "null", dropped, "Ready")
		assert.Zero(t, w.Sentinel(shared))
		putGuarded(api, "a", shared, 6, "null", dropped)
		assert.Equal(t, sentinel.Answer{Replicas: 6}, w.Sentinel(shared))

		putGuarded(api, "a", inFull, 6, "null", dropped)
		putGuarded(api, "b", inFull, 50, "null", whole, "Ready")
		assert.Equal(t, sentinel.Answer{Replicas: 6}, w.Sentinel(inFull))
	})
}

func TestAScaledObjectsServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.put("scaledobjects", "a", "web", `
spec:
  triggers:
    - {type: memory, metadata: {value: "80"}}
    - {type: external-push, metadata: {scalerAddress: "one:9090", scalerType: kafka}}
    - {type: external-push, metadata: {scalerAddress: "one:9090", scalerType: redis}}
    - {type: external, metadata: {scalerAddress: "two:9090", scalerType: kafka}}
    - {type: external-push, metadata: {scalerAddress: "stranger:9090"}}
    - {type: metrics-api, metadata: {url: "http://two:9190/up", valueLocation: value}}
status: {resourceMetricNames: [memory]}`)
		object := startWorkloads(t, api).ScaledObject("a", "web")
		assert.Equal(t, []Server{{"one:9090", 2, "a memory trigger"}, {"two:9090", 0, ""}}, object.Servers)
		assert.True(t, object.Dropped)
	})
}
