package policy

import (
	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// The HPA ignores a value within a tenth of what its pods stand for. These shares of them are just outside that.
const moveDown, moveUp = 0.895, 1.105

// hpaWindow is the seconds for which it keeps its highest recommendation, by default.
const hpaWindow = 300

// oneStep is the most replicas that the HPA goes to in one sync, by default.
func oneStep(replicas int) int { return max(2*replicas, replicas+4) }

// passTolerance moves a value to where the HPA will act on it.
func (r rules) passTolerance(d *Decision, want *demand, s scalers.Sample, e estimate.Estimate) {
	n, f := float64(want.replicas()), e.Fleet
	if !f.Known || n == 0 {
		return
	}
	current, share := float64(f.Desired), n
	switch surged := float64(max(f.Total, f.Desired+1)); {
	case n > current:
		if n < moveUp*current && r.lastReplicaMatters(d, s, e) {
			share = moveUp * current
			d.say("The HPA ignores a change of under a tenth, so %v are asked for.", replicaCount(whole(share)))
		}
	case n < current && moveDown*current > n-1:
		share = min(n, moveDown*current)
	// Within its tolerance the HPA recommends the pods that it sees, so it would keep a rollout's surge.
	case moveDown*surged > n-1, f.Total > f.Desired:
		share = min(n, moveDown*surged)
	}
	want.value = min(want.value*share/n, mostValue)
}

// lastReplicaMatters reports whether the count that runs would leave a backlog standing.
func (r rules) lastReplicaMatters(d *Decision, s scalers.Sample, e estimate.Estimate) bool {
	limited := d.Limit != "" && d.Limit != LimitConsumers
	return !limited && e.Rate.Basis >= estimate.Measured && (s.Assignor != 0 || standing(e) && d.Limit == "")
}
