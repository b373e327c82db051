package cli

import (
	"errors"
	"fmt"
	"time"
)

// check reports every flag that is out of range, before any work is done.
func (c simulateCommand) check() error {
	var errs []error
	within := func(flag string, value, least, most float64) {
		if !(value >= least && value <= most) { // so NaN fails too
			errs = append(errs, fmt.Errorf("--%s is %g, but must be from %g to %g", flag, value, least, most))
		}
	}
	wholeSeconds := func(flag string, value, least time.Duration) {
		if value < least || value%time.Second != 0 {
			errs = append(errs, fmt.Errorf("--%s is %v, but must be whole seconds, and at least %v", flag, value, least))
		}
	}
	const mostReplicas, mostRate, mostThresholds = 100_000, 1e9, 32

	if c.MeanReplicas != nil {
		within("mean-replicas", *c.MeanReplicas, 0.001, mostReplicas)
	}
	wholeSeconds("target-drain-time", c.TargetDrainTime, time.Second)
	within("target-utilization", c.TargetUtilization, 0.01, 1)
	if c.MaxDrainRate != 0 {
		within("max-drain-rate", c.MaxDrainRate, c.ReplicaRate, mostRate*mostReplicas)
	}
	if n := len(c.Thresholds); n == 0 || n > mostThresholds {
		errs = append(errs, fmt.Errorf("--thresholds has %d items, but must have from 1 to %d", n, mostThresholds))
	}
	for _, threshold := range c.Thresholds {
		if threshold <= 0 {
			errs = append(errs, fmt.Errorf("--thresholds has %v, but each must be above 0", threshold))
		}
	}
	within("replica-rate", c.ReplicaRate, 0.001, mostRate)
	within("min-replicas", float64(c.MinReplicas), 1, mostReplicas)
	within("max-replicas", float64(c.MaxReplicas), float64(max(c.MinReplicas, 1)), mostReplicas)
	wholeSeconds("startup", c.Startup, 0)
	wholeSeconds("sync-period", c.SyncPeriod, time.Second)
	within("tolerance", c.Tolerance, 0, 0.99)
	wholeSeconds("stabilization", c.Stabilization, 0)
	within("step-factor", c.StepFactor, 1, mostReplicas)
	within("step-pods", float64(c.StepPods), 0, mostReplicas)
	wholeSeconds("sample-interval", c.SampleInterval, time.Second)
	return errors.Join(errs...)
}
