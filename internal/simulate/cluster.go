package simulate

import "time"

// A Cluster is the workload, KEDA and the HPA. Durations count in whole seconds.
type Cluster struct {
	// ReplicaRate is the messages a second that one replica really finishes.
	ReplicaRate              float64
	MinReplicas, MaxReplicas int
	// Startup is how long a pod takes to begin work. It costs from its creation.
	Startup time.Duration
	// Cooldown is how long a trigger is inactive before KEDA scales to a MinReplicas of 0.
	Cooldown time.Duration
	// Sync, Tolerance and Stabilization are the HPA's period, the change that it
	// ignores, and how long it keeps a recommendation.
	Sync          time.Duration
	Tolerance     float64
	Stabilization time.Duration
	// Behavior is nil for an HPA with none, as KEDA makes it by default.
	Behavior *Behavior
	// SampleInterval is the greatest age of a sample. As in the server, reads come a tenth sooner.
	SampleInterval time.Duration
}

// A Behavior lets one sync scale out to StepFactor times the replicas, or by StepPods if that is more.
type Behavior struct {
	StepFactor float64
	StepPods   int
}

// Reference is the cluster that the published figures use.
func Reference() Cluster {
	return Cluster{
		ReplicaRate: 10, MinReplicas: 1, MaxReplicas: 64, Startup: 30 * time.Second, Cooldown: 5 * time.Minute,
		Sync: 15 * time.Second, Tolerance: 0.1, Stabilization: 5 * time.Minute, SampleInterval: 5 * time.Second,
	}
}

func seconds(d time.Duration) int { return int(d / time.Second) }
