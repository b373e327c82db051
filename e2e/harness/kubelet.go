package harness

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// Consumer is the program of one pod. Its context ends when the pod is deleted.
// If it returns before that, a Job's pod succeeds or fails by the error, and any
// other pod runs it again after a second.
type Consumer func(ctx context.Context) error

// Kubelet stands in for the kubelet, running a [Consumer] for each pod. Pods are
// bound to no node, so the API server removes deleted ones at once.
type Kubelet struct {
	t                  testing.TB
	pods               dynamic.ResourceInterface
	consumer           Consumer
	wg                 sync.WaitGroup
	running, succeeded atomic.Int64
}

// RunPods runs the pods that match a label selector until the test ends. With a
// nil consumer they are ready but do nothing.
func (c *Cluster) RunPods(t testing.TB, namespace, selector string, consumer Consumer) *Kubelet {
	return c.runPods(t, namespace, selector, 0, consumer)
}

func (c *Cluster) runPods(t testing.TB, namespace, selector string, startup time.Duration, consumer Consumer) *Kubelet {
	if consumer == nil {
		consumer = func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}
	}
	k := &Kubelet{t: t, pods: c.Dynamic.Resource(Pods).Namespace(namespace), consumer: consumer}
	stops := map[string]context.CancelFunc{} // the informer calls one handler at a time
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.LabelSelector = selector
				return k.pods.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.LabelSelector = selector
				return k.pods.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(added any) {
				pod := added.(*unstructured.Unstructured)
				ctx, stop := context.WithCancel(t.Context())
				stops[pod.GetName()] = stop
				k.wg.Go(func() {
					if kit.Sleep(ctx, startup) {
						k.run(ctx, pod)
					}
				})
			},
			DeleteFunc: func(deleted any) {
				if pod, err := cache.DeletionHandlingObjectToName(deleted); err == nil {
					stops[pod.Name]()
				}
			},
		},
	})
	k.wg.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(k.wg.Wait)
	return k
}

// Running returns how many pods are running.
func (k *Kubelet) Running() int { return int(k.running.Load()) }

// Succeeded returns how many Job pods have finished without an error.
func (k *Kubelet) Succeeded() int { return int(k.succeeded.Load()) }

func (k *Kubelet) run(ctx context.Context, pod *unstructured.Unstructured) {
	k.running.Add(1)
	defer k.running.Add(-1)
	k.setPhase(ctx, pod, "Running", "True")
	policy, _, _ := unstructured.NestedString(pod.Object, "spec", "restartPolicy")
	for ctx.Err() == nil {
		err := k.consumer(ctx)
		switch {
		case ctx.Err() != nil:
		case policy == "Always":
			k.t.Logf("restarting pod %s after: %v", pod.GetName(), err)
			time.Sleep(time.Second)
		case err != nil:
			k.t.Logf("pod %s failed: %v", pod.GetName(), err)
			k.setPhase(ctx, pod, "Failed", "False")
			return
		default:
			k.setPhase(ctx, pod, "Succeeded", "False")
			k.succeeded.Add(1)
			return
		}
	}
}

func (k *Kubelet) setPhase(ctx context.Context, pod *unstructured.Unstructured, phase, ready string) {
	patch := fmt.Appendf(nil, `{"status": {"phase": %q, "startTime": %q, "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
		phase, pod.GetCreationTimestamp().UTC().Format(time.RFC3339), ready, time.Now().UTC().Format(time.RFC3339))
	_, err := k.pods.Patch(ctx, pod.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
		k.t.Errorf("marking pod %s as %s: %v", pod.GetName(), phase, err)
	}
}
