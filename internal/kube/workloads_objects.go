package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// A ScaledObject is what is kept of one. It holds none of a trigger's keys but scalerAddress.
type ScaledObject struct {
	Servers []Server
	// Dropped is set while the HPA lacks the metric of one of our triggers.
	Dropped bool

	target target
	// queries are its sentinels', and mustFail what they need while Dropped.
	queries  []string
	mustFail bool
}

// A Server is a backlog-scaler that an object's triggers call.
type Server struct {
	Address string
	// Pushes counts the external-push triggers.
	Pushes int
	// SentinelNeed is [sentinel.Object.Need] if the object lacks a sentinel for this server.
	SentinelNeed string
}

// ScaledObject answers without blocking. The result is empty for an unknown object,
// and when the API is out of reach.
func (w *Workloads) ScaledObject(namespace, name string) ScaledObject {
	found, _ := w.scaledObjects.get(objectName{namespace, name})
	return found
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func (w *Workloads) summarize(whole *unstructured.Unstructured) ScaledObject {
	summary := ScaledObject{target: w.targetOf(whole)}
	var read struct {
		Spec struct {
			Fallback *struct{}          `json:"fallback"`
			Triggers []sentinel.Trigger `json:"triggers"`
		} `json:"spec"`
		Status struct {
			ExternalMetricNames []string    `json:"externalMetricNames"`
			ResourceMetricNames []string    `json:"resourceMetricNames"`
			CompositeScalerName string      `json:"compositeScalerName"`
			Conditions          []condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &read); err != nil {
		w.log.Warn("a ScaledObject does not follow KEDA's schema", "namespace", whole.GetNamespace(), "name", whole.GetName(), "error", err)
		return summary
	}
	holds := func(kind string) bool { return slices.Contains(read.Status.Conditions, condition{kind, "True"}) }
	object := sentinel.Object{Kind: "ScaledObject", Fallback: read.Spec.Fallback != nil, Triggers: read.Spec.Triggers}
	status := sentinel.Status{
		MetricNames: append(read.Status.ExternalMetricNames, read.Status.ResourceMetricNames...),
		Ready:       holds("Ready"), Active: holds("Active"), FallingBack: holds("Fallback"),
		Composite: read.Status.CompositeScalerName != "",
	}
	summary.Servers, summary.Dropped = serversOf(object), object.Dropped(status)
	summary.queries, summary.mustFail = object.Queries(), object.MustFail(status)
	return summary
}

func serversOf(object sentinel.Object) []Server {
	var servers []Server
	for _, t := range object.Triggers {
		if !t.Ours() {
			continue
		}
		address := strings.TrimSpace(t.Metadata["scalerAddress"])
		at := slices.IndexFunc(servers, func(s Server) bool { return s.Address == address })
		if at < 0 {
			at, servers = len(servers), append(servers, Server{Address: address})
			if object.Lacks(t) {
				servers[at].SentinelNeed = object.Need()
			}
		}
		if strings.TrimSpace(t.Type) == "external-push" {
			servers[at].Pushes++
		}
	}
	return servers
}
