package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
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
	const mostReplicas, mostRate, mostThresholds, mostPartitions = 100_000, 1e9, 32, 10_000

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
	within("min-replicas", float64(c.MinReplicas), 0, mostReplicas)
	within("max-replicas", float64(c.MaxReplicas), float64(max(c.MinReplicas, 1)), mostReplicas)
	wholeSeconds("startup", c.Startup, 0)
	wholeSeconds("sync-period", c.SyncPeriod, time.Second)
	within("tolerance", c.Tolerance, 0, 0.99)
	wholeSeconds("stabilization", c.Stabilization, 0)
	wholeSeconds("cooldown", c.Cooldown, 0)
	if b := c.cluster().Behavior; b != nil {
		within("step-factor", b.StepFactor, 1, mostReplicas)
		within("step-pods", float64(b.StepPods), 0, mostReplicas)
	}
	wholeSeconds("sample-interval", c.SampleInterval, time.Second)

	within("partitions", float64(c.Partitions), 0, mostPartitions)
	var skewed float64
	for _, partition := range slices.Sorted(maps.Keys(c.Skew)) {
		if skewed += c.Skew[partition]; partition < 0 || partition >= c.Partitions {
			errs = append(errs, fmt.Errorf("--skew names partition %d, but --partitions is %d, and they count from 0", partition, c.Partitions))
		}
		within("skew", c.Skew[partition], 0, 1)
	}
	if skewed > 1+1e-9 || len(c.Skew) > 0 && len(c.Skew) == c.Partitions && skewed < 1-1e-9 {
		errs = append(errs, fmt.Errorf("--skew has shares that come to %g, but those of all partitions must come to 1", skewed))
	}
	within("poll-records", float64(c.PollRecords), 1, mostRate)
	wholeSeconds("commit-interval", c.CommitInterval, 0)
	wholeSeconds("rebalance-pause", c.RebalancePause, 0)

	wholeSeconds("warm-up", c.WarmUp, 0)
	for _, at := range c.RestartAt {
		wholeSeconds("restart-at", at, 0)
	}
	for _, at := range c.RolloutAt {
		wholeSeconds("rollout-at", at, 0)
	}
	if c.DownstreamRate != nil {
		within("downstream-rate", *c.DownstreamRate, 0, mostRate*mostReplicas)
		wholeSeconds("downstream-from", c.DownstreamFrom, 0)
		wholeSeconds("downstream-until", c.events().SinkUntil, c.DownstreamFrom+time.Second)
	} else if c.DownstreamFrom != 0 || c.DownstreamUntil != 0 {
		errs = append(errs, errors.New("--downstream-from and --downstream-until need --downstream-rate"))
	}
	return errors.Join(errs...)
}

// checkSize refuses a run that would take many minutes, or hold gigabytes of waiting messages.
func (c simulateCommand) checkSize(seconds int, meanRate float64) error {
	const mostMessages, mostPartitionSeconds = 50_000_000, 500_000_000
	switch messages := float64(seconds) * meanRate; {
	case c.consumers().Discrete() && messages > mostMessages:
		return fmt.Errorf("--partitions and --random-jobs play each message, and the trace has %.0f, over the limit of %d: "+
			"use a shorter one, or lower --replica-rate and set --mean-replicas", messages, mostMessages)
	case seconds*c.Partitions > mostPartitionSeconds:
		return fmt.Errorf("--partitions times the trace's seconds is %d, over the limit of %d: use a shorter trace", seconds*c.Partitions, mostPartitionSeconds)
	}
	return nil
}

// repeats plays a short trace of random messages up to nine times, since chance can move one run's cost by a fifth.
func (c simulateCommand) repeats(seconds int, meanRate float64) int {
	const mostRepeats, quickWork = 8, 3_000_000
	if !c.consumers().Discrete() {
		return 0
	}
	return int(min(quickWork/(float64(seconds)*(meanRate+float64(c.Partitions))), mostRepeats))
}

func (c simulateCommand) cluster() simulate.Cluster {
	cluster := simulate.Cluster{
		ReplicaRate: c.ReplicaRate, MinReplicas: c.MinReplicas, MaxReplicas: c.MaxReplicas, Startup: c.Startup, Cooldown: c.Cooldown,
		Sync: c.SyncPeriod, Tolerance: c.Tolerance, Stabilization: c.Stabilization, SampleInterval: c.SampleInterval,
	}
	if c.StepFactor != nil || c.StepPods != nil {
		cluster.Behavior = &simulate.Behavior{StepFactor: *cmp.Or(c.StepFactor, new(2.0)), StepPods: *cmp.Or(c.StepPods, new(4))}
	}
	return cluster
}

func (c simulateCommand) consumers() simulate.Consumers {
	return simulate.Consumers{
		Partitions: c.Partitions, Skew: c.Skew, Cooperative: c.Assignor != "range", PollRecords: c.PollRecords,
		CommitInterval: c.CommitInterval, Heartbeat: c.RebalancePause, RandomJobs: c.RandomJobs, NoCounters: c.NoCounters, Seed: c.Seed,
	}
}

func (c simulateCommand) events() simulate.Events {
	events := simulate.Events{WarmUp: c.WarmUp, Restarts: c.RestartAt, Rollouts: c.RolloutAt}
	if c.DownstreamRate != nil {
		never := time.Duration(math.MaxInt64).Truncate(time.Second)
		events.SinkRate, events.SinkFrom, events.SinkUntil = *c.DownstreamRate, c.DownstreamFrom, cmp.Or(c.DownstreamUntil, never)
	}
	return events
}

func (c simulateCommand) settings() policy.Settings {
	settings := policy.Settings{TargetDrainTime: c.TargetDrainTime, TargetUtilization: c.TargetUtilization, MaxDrainRate: c.MaxDrainRate}
	if c.RateGiven {
		settings.ReplicaRate = c.ReplicaRate
	}
	return settings
}
