package policy

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// The values of Decision.Limit, beside the names of a scaler's Caps.
const (
	LimitConsumers = "maxConsumers"
	LimitDrainRate = "maxDrainRate"
	LimitNoGain    = "noGain"
)

// A Decision is what KEDA is told, and why.
type Decision struct {
	// Values has one value for each Spec.
	Values []float64
	Active bool
	// Replicas is what the values imply, before the ScaledObject's own bounds.
	// It is 0 when the trigger is inactive, and at least 1 when it is active.
	Replicas int
	reasons  []reason
	// Limit names the limit that held Replicas back, if one did.
	Limit string

	// ArrivalRate and ReplicaRate are messages a second.
	ArrivalRate, ReplicaRate scalers.Optional[float64]
	// RateMeasured says that ReplicaRate is more than a guess.
	RateMeasured bool
	// DrainTime is how long the backlog is expected to take with Replicas.
	DrainTime scalers.Optional[time.Duration]
	// TooSlow says that messages will be lost, as no count of replicas that is allowed can finish them in time.
	TooSlow bool
	// HotPartitions get more messages than one consumer can finish, the hottest first.
	HotPartitions []HotPartition
}

// A HotPartition outruns its consumer by a factor of Load.
type HotPartition struct {
	Name string
	Load float64
}

// A reason is put into words only when someone asks, which few decisions live to see.
type reason struct {
	format string
	args   []any
}

// say takes only values that will not change.
func (d *Decision) say(format string, args ...any) {
	d.reasons = append(d.reasons, reason{format, args})
}

// Reasons returns sentences, in the order in which they applied.
func (d Decision) Reasons() []string {
	sentences := make([]string, len(d.reasons))
	for i, r := range d.reasons {
		sentences[i] = fmt.Sprintf(r.format, r.args...)
	}
	return sentences
}

// limit caps a demand, never below one replica, and reports whether that lowered it.
func (d *Decision) limit(want *demand, most int, name string) bool {
	most = max(most, 1)
	if want.replicas() <= most {
		return false
	}
	want.set(most)
	d.Limit = name
	return true
}

// A figure prints as people write numbers: no exponent, and few decimals.
type figure float64

func (f figure) String() string {
	scale := 1.0
	switch size := math.Abs(float64(f)); {
	case size < 1:
		scale = 1e4
	case size < 100:
		scale = 100
	}
	return strconv.FormatFloat(math.Round(float64(f)*scale)/scale, 'f', -1, 64)
}

// A replicaCount prints with its noun.
type replicaCount int

func (n replicaCount) String() string {
	if n == 1 {
		return "1 replica"
	}
	return strconv.Itoa(int(n)) + " replicas"
}
