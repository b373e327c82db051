package policy

import "math"

const (
	// grain is the smallest step of a value or target that KEDA passes on.
	grain = 0.001
	// The HPA holds a value's thousandths in 64 bits, and replicas in 32.
	mostValue    = 9e15
	mostReplicas = math.MaxInt32
)

// A demand is a metric's value and target, as the HPA will see them.
type demand struct {
	value, target float64
}

func newDemand(value, target float64) demand {
	// A plugin's negative number or NaN stays as it is, for the server to refuse.
	d := demand{value: value, target: max(thousandths(target), 1) / 1000}
	if value > 0 {
		d.value = min(max(value, grain), mostReplicas*d.target, mostValue)
	}
	return d
}

func thousandths(x float64) float64 { return math.Round(x * 1000) }

// replicas is the count that the HPA works out.
func (d demand) replicas() int {
	return int(math.Ceil(thousandths(d.value) / thousandths(d.target)))
}

// set asks for exactly n replicas.
func (d *demand) set(n int) {
	d.value = min(float64(n)*thousandths(d.target)/1000, mostValue)
}

// whole rounds a count of replicas up, but not for a rounding error.
func whole(replicas float64) int {
	return int(math.Ceil(min(replicas, mostReplicas) - 1e-9))
}
