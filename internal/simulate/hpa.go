package simulate

import (
	"math"
	"slices"
)

// An hpa follows Kubernetes' rule for an external metric with an AverageValue target.
type hpa struct {
	Cluster
	// wishes holds the recommendations that may yet be the highest in the window.
	wishes []wish
}

type wish struct {
	second, replicas int
}

// sync returns the replicas to run, given the metric over its target. pods counts a rollout's surge too.
func (h *hpa) sync(now, current, pods int, asked float64) int {
	wanted := pods
	if ratio := asked / float64(pods); ratio < 1-h.Tolerance || ratio > 1+h.Tolerance {
		wanted = int(math.Ceil(asked))
	}
	h.wishes = slices.DeleteFunc(h.wishes, func(w wish) bool {
		return w.replicas <= wanted || now-w.second > seconds(h.Stabilization)
	})
	h.wishes = append(h.wishes, wish{now, wanted})

	switch highest, b := h.wishes[0].replicas, h.Behavior; {
	case b == nil:
		wanted = min(highest, max(2*current, 4))
	case wanted > current:
		wanted = int(min(float64(wanted), max(math.Ceil(float64(current)*b.StepFactor), float64(current+b.StepPods))))
	default:
		wanted = min(current, highest)
	}
	return min(max(wanted, h.MinReplicas, 1), h.MaxReplicas)
}
