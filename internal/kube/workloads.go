package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

// workloadKinds are the targets known to have spec.replicas and status.readyReplicas.
// The scale subresource would cover any kind, but it counts pods that are not ready.
var workloadKinds = map[schema.GroupKind]schema.GroupVersionResource{
	{Group: "apps", Kind: "Deployment"}:     {Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "apps", Kind: "StatefulSet"}:    {Group: "apps", Version: "v1", Resource: "statefulsets"},
	{Group: "argoproj.io", Kind: "Rollout"}: {Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"},
}

// Workloads knows each ScaledObject, and the replicas of what it scales. It holds one
// watch on ScaledObjects, and one on each kind that any of them targets.
type Workloads struct {
	log           *slog.Logger
	scaledObjects *mirror[ScaledObject]
	kinds         map[schema.GroupKind]*workloadKind
	answers       answers
}

type workloadKind struct {
	*mirror[estimate.Replicas]
	// wanted closes when a ScaledObject first targets this kind.
	wanted chan struct{}
	want   func()
}

// A target is a ScaledObject's scaleTargetRef. kind is nil if it is not known.
type target struct {
	kind *workloadKind
	name string
	// most is the maxReplicaCount, or 0 if that is left out.
	most int
}

// NewWorkloads returns a Workloads that knows nothing until Run is called.
func NewWorkloads(client dynamic.Interface, log *slog.Logger) *Workloads {
	w := &Workloads{log: log, kinds: map[schema.GroupKind]*workloadKind{}}
	for groupKind, resource := range workloadKinds {
		wanted := make(chan struct{})
		w.kinds[groupKind] = &workloadKind{newMirror(client, "", resource, replicasOf), wanted, sync.OnceFunc(func() { close(wanted) })}
	}
	w.scaledObjects = newMirror(client, "", keda.WithResource("scaledobjects"), w.summarize)
	return w
}

// Run watches until ctx ends.
func (w *Workloads) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, kind := range w.kinds {
		group.Go(func() {
			select {
			case <-kind.wanted:
				kind.run(ctx, w.log)
			case <-ctx.Done():
			}
		})
	}
	w.scaledObjects.run(ctx, w.log)
	group.Wait()
}

// Wait returns when Run has tried its first listings, or when ctx ends. A server
// that answered before then would not know how many replicas to hold.
func (w *Workloads) Wait(ctx context.Context) {
	await := func(tried <-chan struct{}) {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
	await(w.scaledObjects.tried)
	for _, kind := range w.kinds {
		select {
		case <-kind.wanted:
			await(kind.tried)
		default:
		}
	}
}

// Replicas returns the state of a ScaledObject's target without blocking. It
// returns false for an unknown object or kind, and when the API is out of reach.
func (w *Workloads) Replicas(namespace, scaledObjectName string) (estimate.Replicas, bool) {
	found := w.ScaledObject(namespace, scaledObjectName).target
	if found.kind == nil {
		return estimate.Replicas{}, false
	}
	replicas, known := found.kind.get(objectName{namespace, found.name})
	if known {
		replicas.Most = found.most
	}
	return replicas, known
}

// scaleTargetOf returns the kind and the name of what a ScaledObject scales.
func scaleTargetOf(scaledObject map[string]any) (schema.GroupKind, string) {
	field := func(name string) string {
		text, _, _ := unstructured.NestedString(scaledObject, "spec", "scaleTargetRef", name)
		return text
	}
	return schema.FromAPIVersionAndKind(cmp.Or(field("apiVersion"), "apps/v1"), cmp.Or(field("kind"), "Deployment")).GroupKind(), field("name")
}

func (w *Workloads) targetOf(scaledObject *unstructured.Unstructured) target {
	groupKind, name := scaleTargetOf(scaledObject.Object)
	kind := w.kinds[groupKind]
	if kind != nil {
		kind.want()
	}
	most, _, _ := unstructured.NestedInt64(scaledObject.Object, "spec", "maxReplicaCount")
	return target{kind, name, int(most)}
}

func replicasOf(workload *unstructured.Unstructured) estimate.Replicas {
	desired, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	if !found {
		desired = 1
	}
	// The API leaves the field out when it is 0.
	ready, _, _ := unstructured.NestedInt64(workload.Object, "status", "readyReplicas")
	total, _, _ := unstructured.NestedInt64(workload.Object, "status", "replicas")
	replicas := estimate.Replicas{Desired: int(desired), Ready: int(ready), Total: int(total)}
	if template, found, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template"); found {
		text, _ := json.Marshal(template) // it came as JSON, and a map's keys are written in order
		replicas.Template = fmt.Sprintf("%.8x", sha256.Sum256(text))
	}
	return replicas
}
