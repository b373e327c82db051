package kube

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Scalable is a ScaledObject or a ScaledJob.
type Scalable struct {
	Kind, Namespace, Name string
	// Manifest is JSON, with KEDA's annotations and the spec less its pod template.
	Manifest string
	// Active is what KEDA's own scalers last said.
	Active scalers.Optional[bool]
	// Running is the replicas, or the jobs that have not ended.
	Running scalers.Optional[int]
}

// Scalables follows those of some namespaces.
type Scalables struct {
	workloads *Workloads
	objects   []*mirror[Scalable]
	// jobs has the ScaledJob of each Job that has not ended.
	jobs []*mirror[objectName]
}

// NewScalables takes "*" for every namespace. It knows nothing until Run is called.
func NewScalables(client dynamic.Interface, namespaces []string, workloads *Workloads) *Scalables {
	if slices.Contains(namespaces, "*") {
		namespaces = []string{""}
	}
	s := &Scalables{workloads: workloads}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		for _, k := range []kind{scaledObject, scaledJob} {
			s.objects = append(s.objects, newMirror(client, namespace, k.resource, func(o *unstructured.Unstructured) Scalable { return scalableOf(k, o) }))
		}
		s.jobs = append(s.jobs, newMirror(client, namespace, schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, scaledJobOf))
	}
	return s
}

// Run watches until ctx ends.
func (s *Scalables) Run(ctx context.Context, log *slog.Logger) {
	var group sync.WaitGroup
	for _, m := range s.objects {
		group.Go(func() { m.run(ctx, log) })
	}
	for _, m := range s.jobs {
		group.Go(func() { m.run(ctx, log) })
	}
	group.Wait()
}

// List answers without blocking. Beside an error, it has the objects of the namespaces that can be read.
func (s *Scalables) List() (all []Scalable, err error) {
	running := map[objectName]int{}
	for _, m := range s.jobs {
		err = errors.Join(err, m.each(func(owner objectName) { running[owner]++ }))
	}
	counted := err == nil
	for _, m := range s.objects {
		err = errors.Join(err, m.each(func(o Scalable) { all = append(all, o) }))
	}
	for i := range all {
		if o := &all[i]; o.Kind == scaledJob.name {
			o.Running = scalers.Optional[int]{Value: running[objectName{o.Namespace, o.Name}], Known: counted}
		} else if replicas, known := s.workloads.Replicas(o.Namespace, o.Name); known {
			o.Running = scalers.Known(replicas.Desired)
		}
	}
	return all, err
}

func scalableOf(k kind, whole *unstructured.Unstructured) Scalable {
	spec, _ := whole.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	delete(spec, "jobTargetRef")
	annotations := whole.GetAnnotations()
	maps.DeleteFunc(annotations, func(name, _ string) bool { return !strings.HasPrefix(name, "autoscaling.keda.sh/") })
	text, _ := json.Marshal(map[string]any{ // it came as JSON
		"apiVersion": keda.String(), "kind": k.name, "spec": spec,
		"metadata": map[string]any{"namespace": whole.GetNamespace(), "name": whole.GetName(), "annotations": annotations},
	})
	o := Scalable{Kind: k.name, Namespace: whole.GetNamespace(), Name: whole.GetName(), Manifest: string(text)}
	if active := conditionOf(whole, "Active"); active == "True" || active == "False" {
		o.Active = scalers.Known(active == "True")
	}
	return o
}

func scaledJobOf(job *unstructured.Unstructured) objectName {
	if conditionOf(job, "Complete") == "True" || conditionOf(job, "Failed") == "True" {
		return objectName{}
	}
	return objectName{job.GetNamespace(), job.GetLabels()["scaledjob.keda.sh/name"]}
}

// conditionOf returns the status of one of an object's conditions, or "".
func conditionOf(object *unstructured.Unstructured, kind string) string {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == kind {
			status, _ := c["status"].(string)
			return status
		}
	}
	return ""
}
