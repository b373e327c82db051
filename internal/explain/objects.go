package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

// asksAtOnce lets a large file's triggers share batches and time-outs.
const asksAtOnce = 256

// An Asker explains one trigger, given as its manifest has it.
type Asker func(context.Context, triggers.Ref) (*pb.Explanation, error)

// Objects explains each of our triggers, in order, and names those that it passed
// over. namespace serves for objects that state none.
func Objects(ctx context.Context, objects []manifest.Object, namespace string, ask Asker) (explanations []*pb.Explanation, skipped []string, err error) {
	if len(objects) == 0 {
		return nil, nil, errors.New("the input holds no ScaledObject or ScaledJob")
	}
	type job struct {
		object manifest.Object
		index  int
	}
	var jobs []job
	for _, object := range objects {
		for i, trigger := range object.Spec.Triggers {
			if ours(trigger, object) {
				jobs = append(jobs, job{object, i})
			} else if !trigger.IsSentinel() {
				skipped = append(skipped, fmt.Sprintf("%s %q, trigger %d (type %q) is not for backlog-scaler", object.Kind, object.Metadata.Name, i, trigger.Type))
			}
		}
	}
	if len(jobs) == 0 {
		return nil, skipped, errors.New("the input holds no external or external-push trigger; `backlog-scaler migrate` converts built-in ones")
	}

	explanations = make([]*pb.Explanation, len(jobs))
	var group errgroup.Group
	group.SetLimit(asksAtOnce)
	for i, j := range jobs {
		group.Go(func() error {
			explanations[i] = explainTrigger(ctx, j.object, j.index, namespace, ask)
			return nil
		})
	}
	return explanations, skipped, group.Wait()
}

// ours tells our triggers from another external scaler's. One without scalerType
// is taken for a mistake, unless it stands beside one of ours with another address.
func ours(trigger sentinel.Trigger, object manifest.Object) bool {
	typed := func(t sentinel.Trigger) bool { return t.Metadata["scalerType"]+t.Metadata["scalerTypeFromEnv"] != "" }
	kind := strings.TrimSpace(trigger.Type)
	return (kind == "external" || kind == "external-push") && (typed(trigger) || !slices.ContainsFunc(object.Spec.Triggers, func(other sentinel.Trigger) bool {
		return typed(other) && other.Metadata["scalerAddress"] != trigger.Metadata["scalerAddress"]
	}))
}

func explainTrigger(ctx context.Context, object manifest.Object, index int, namespace string, ask Asker) *pb.Explanation {
	trigger := object.Spec.Triggers[index]
	ref := triggers.Ref{Namespace: cmp.Or(object.Metadata.Namespace, namespace), Name: object.Metadata.Name, Metadata: trigger.Metadata}
	e, err := ask(ctx, ref)
	if err != nil {
		e = &pb.Explanation{ScalerType: strings.TrimSpace(trigger.Metadata["scalerType"]), Error: err.Error()}
	}
	e.Kind, e.Namespace, e.Name, e.Trigger = object.Kind, ref.Namespace, ref.Name, new(int32(index))
	e.Warnings = sentinelWarnings(object, index)
	if e.GetError() == "" {
		Bound(e, object)
		if trigger.MetricType != "" && trigger.MetricType != "AverageValue" {
			e.Reasons = append(e.Reasons, fmt.Sprintf("These replicas assume metricType AverageValue, but the trigger has %q.", trigger.MetricType))
		}
	}
	return e
}
