package explain

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

// kedaMaxReplicas is KEDA's default maxReplicaCount.
const kedaMaxReplicas = 100

// Bound applies the object's replica bounds, as KEDA and the HPA will, and says what else decides the count.
func Bound(e *pb.Explanation, object manifest.Object) {
	bound(e, object)
	if pinned, ok := pausedReplicas(object); ok {
		e.Replicas = &pinned
	}
	e.Reasons = append(e.Reasons, Overrides(object)...)
}

func pausedReplicas(object manifest.Object) (int32, bool) {
	text, _ := object.Annotation("paused-replicas")
	replicas, err := strconv.ParseInt(text, 10, 32)
	return int32(replicas), err == nil && object.Kind == "ScaledObject"
}

// Overrides says what in an object takes the count of replicas out of its triggers' hands.
func Overrides(object manifest.Object) (reasons []string) {
	// KEDA takes a value that is no boolean for true.
	on := func(name string) bool {
		text, set := object.Annotation(name)
		value, err := strconv.ParseBool(text)
		return set && (value || err != nil)
	}
	if replicas, ok := pausedReplicas(object); ok {
		return []string{fmt.Sprintf("The object is paused at %d by its paused-replicas annotation, whatever its triggers ask for.", replicas)}
	} else if on("paused") {
		return []string{"The object is paused by its annotation, so KEDA leaves the count as it is, whatever its triggers ask for."}
	}
	for _, way := range []string{"in", "out"} {
		if on("paused-scale-" + way) {
			reasons = append(reasons, fmt.Sprintf("Scaling %s is paused by the object's annotation.", way))
		}
	}
	if strings.TrimSpace(object.Spec.Advanced.ScalingModifiers.Formula) != "" {
		reasons = append(reasons, "The scalingModifiers formula and its target decide the count. They use this trigger's value, and not its replicas.")
	}
	return reasons
}

func bound(e *pb.Explanation, object manifest.Object) {
	spec := object.Spec
	set := func(replicas int32, key string) {
		if replicas != e.GetReplicas() {
			e.Reasons = append(e.Reasons, fmt.Sprintf("%s makes that %d in place of %d.", key, replicas, e.GetReplicas()))
			e.Replicas = &replicas
		}
	}
	if !e.GetActive() && spec.IdleReplicaCount != nil {
		set(*spec.IdleReplicaCount, "idleReplicaCount")
		return
	}
	if !e.GetActive() && spec.MinReplicaCount > 0 && object.Kind == "ScaledObject" && e.GetValue() > 0 {
		// Activation decides only between zero and one; above that the HPA follows the value.
		e.Reasons = append(e.Reasons, "With minReplicaCount above 0, the activation threshold has no effect.")
		e.Replicas = new(int32(min(math.Ceil(e.GetValue()/e.GetTarget()), math.MaxInt32)))
	}
	set(max(e.GetReplicas(), spec.MinReplicaCount), "minReplicaCount")
	set(min(e.GetReplicas(), *cmp.Or(spec.MaxReplicaCount, new(int32(kedaMaxReplicas)))), "maxReplicaCount")
}
