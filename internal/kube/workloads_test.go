package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

func startWorkloads(t *testing.T, api *fakeAPI) *Workloads {
	w := NewWorkloads(api, slog.New(slog.NewTextHandler(t.Output(), nil)))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	w.Wait(ctx)
	return w
}

func assertReplicas(t *testing.T, w *Workloads, namespace, name string, desired, ready int) {
	t.Helper()
	got, ok := w.Replicas(namespace, name)
	require.True(t, ok)
	assert.Equal(t, estimate.Replicas{Desired: desired, Ready: ready}, got)
}

func assertUnknown(t *testing.T, w *Workloads, namespace, name string) {
	t.Helper()
	_, ok := w.Replicas(namespace, name)
	assert.False(t, ok)
}

func TestReplicasFollowTheTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker}}`)
		api.put("deployments", "a", "worker", `{spec: {replicas: 5}, status: {readyReplicas: 3}}`)
		api.put("deployments", "b", "worker", `{spec: {replicas: 9}, status: {readyReplicas: 9}}`)
		api.put("statefulsets", "a", "worker", `spec: {replicas: 2}`)
		w := startWorkloads(t, api)

		assertReplicas(t, w, "a", "orders", 5, 3)
		assertUnknown(t, w, "b", "orders")
		assert.Zero(t, api.count("list statefulsets"), "no ScaledObject targets that kind yet")

		api.put("deployments", "a", "worker", `{spec: {replicas: 0}, status: {}}`)
		synctest.Wait()
		assertReplicas(t, w, "a", "orders", 0, 0)

		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker, kind: StatefulSet}}`)
		synctest.Wait()
		assertReplicas(t, w, "a", "orders", 2, 0)

		api.put("rollouts", "a", "worker", `status: {readyReplicas: 1}`)
		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker, kind: Rollout, apiVersion: argoproj.io/v1alpha1}}`)
		synctest.Wait()
		assertReplicas(t, w, "a", "orders", 1, 1)

		api.remove("rollouts", "a", "worker")
		synctest.Wait()
		assertUnknown(t, w, "a", "orders")

		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker, kind: Deployment, apiVersion: other.example/v1}}`)
		synctest.Wait()
		assertUnknown(t, w, "a", "orders")
	})
}

func TestManyWorkloadsCostOnePagedListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		const n = 2*pageSize + 1
		for i := range n {
			name := strconv.Itoa(i)
			api.put("scaledobjects", "a", name, `spec: {scaleTargetRef: {name: w`+name+`}}`)
			api.put("deployments", "a", "w"+name, `spec: {replicas: `+name+`}`)
		}
		w := startWorkloads(t, api)
		time.Sleep(time.Minute)
		for i := range n {
			assertReplicas(t, w, "a", strconv.Itoa(i), i, 0)
		}
		assert.Equal(t, 3, api.count("list deployments"))
		assert.InDelta(t, 5, api.count("watch deployments"), 1)
	})
}

func TestReplicasAreUnknownInALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker}}`)
		api.put("deployments", "a", "worker", `spec: {replicas: 5}`)
		w := startWorkloads(t, api)
		time.Sleep(time.Minute)

		api.fail(errors.New("down"))
		time.Sleep(trustFor - watchFor - time.Second)
		assertReplicas(t, w, "a", "orders", 5, 0)
		time.Sleep(watchFor + 2*time.Second)
		assertUnknown(t, w, "a", "orders")

		api.put("deployments", "a", "worker", `spec: {replicas: 7}`)
		api.fail(nil)
		time.Sleep(17 * time.Second)
		assertReplicas(t, w, "a", "orders", 7, 0)
	})
}

func TestAnAbsentAPIDoesNotHoldUpTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.fail(errors.New("down"))
		began := time.Now()
		assertUnknown(t, startWorkloads(t, api), "a", "orders")
		assert.Zero(t, time.Since(began))
	})
}

func TestASurgeAndANewPodTemplateShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.put("scaledobjects", "a", "orders", `spec: {scaleTargetRef: {name: worker}}`)
		w := startWorkloads(t, api)
		replicas := func(desired int, image string) estimate.Replicas {
			api.put("deployments", "a", "worker", fmt.Sprintf(`{spec: {replicas: %d, template: {spec: {containers: [{image: %s}]}}}, status: {replicas: 10}}`, desired, image))
			synctest.Wait()
			got, _ := w.Replicas("a", "orders")
			return got
		}
		first := replicas(9, "one")
		assert.Equal(t, 10, first.Total)
		assert.Equal(t, first.Template, replicas(5, "one").Template)
		assert.NotEqual(t, first.Template, replicas(5, "two").Template)
	})
}
