package simulate

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
)

// untunedThreshold is the Kafka and NATS triggers' default, in messages. In drain-time
// mode it is only the metric's target.
const untunedThreshold = 10

// A Sweep sets drain-time mode beside some thresholds.
type Sweep struct {
	// Scenario has the Settings of drain-time mode, and no Threshold or Watch.
	Scenario
	// Thresholds are in time: the messages that one replica finishes in that long.
	Thresholds []time.Duration
	// Repeats is how many further seeds each policy is played with. Its Result is then the mean.
	Repeats int
	// Progress, if set, is told now and then what share of the work is done.
	Progress func(share float64)
}

// A Comparison is the outcome of a Sweep.
type Comparison struct {
	Drain      Run   `json:"drain"`
	Thresholds []Run `json:"thresholds"`
}

// A Run is one policy's part in a Comparison.
type Run struct {
	Name              string  `json:"-"`
	ThresholdSeconds  float64 `json:"thresholdSeconds,omitempty"`
	ThresholdMessages float64 `json:"thresholdMessages,omitempty"`
	Result
	// History has at most historyPoints points, evenly spaced, from the first seed.
	History []Point `json:"-"`
}

const historyPoints = 1440

// A Point holds the means over a stretch of a run.
type Point struct {
	Second                      int
	Arrivals, Backlog, Replicas float64
}

// Run plays every policy, side by side.
func (s Sweep) Run(ctx context.Context) (Comparison, error) {
	runs := []Run{{Name: fmt.Sprintf("drain time %g s", s.Settings.TargetDrainTime.Seconds())}}
	for _, t := range s.Thresholds {
		runs = append(runs, Run{
			Name:             fmt.Sprintf("threshold %g s", t.Seconds()),
			ThresholdSeconds: t.Seconds(), ThresholdMessages: t.Seconds() * s.Cluster.ReplicaRate,
		})
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.play(ctx, &runs[0], s.Settings, untunedThreshold) })
	for i := range runs[1:] {
		run := &runs[i+1]
		group.Go(func() error { return s.play(ctx, run, policy.Settings{}, run.ThresholdMessages) })
	}
	err := group.Wait()
	return Comparison{Drain: runs[0], Thresholds: runs[1:]}, err
}

func (s Sweep) play(ctx context.Context, run *Run, settings policy.Settings, threshold float64) error {
	s.Settings, s.Threshold = settings, threshold
	length := s.Load.Seconds()
	stretch := (length + historyPoints - 1) / historyPoints
	s.Watch = func(m Moment) {
		if m.Second%stretch == 0 {
			run.History = append(run.History, Point{Second: m.Second})
			// The drain-time run is the slowest, so it speaks for all.
			if s.Progress != nil && settings.TargetDrainTime > 0 {
				s.Progress(float64(m.Second) / float64(length))
			}
		}
		p := &run.History[len(run.History)-1]
		seconds := float64(min(stretch, length-p.Second))
		p.Arrivals += m.Arrivals / seconds
		p.Backlog += m.Backlog / seconds
		p.Replicas += float64(m.Replicas.Desired) / seconds
	}
	var changes float64
	for range s.Repeats + 1 {
		result, err := s.Scenario.Run(ctx)
		if err != nil {
			return err
		}
		share := 1 / float64(s.Repeats+1)
		run.Cost, changes = run.Cost+share*result.Cost, changes+share*float64(result.ReplicaChanges)
		run.MeanWaitSeconds, run.P99WaitSeconds = run.MeanWaitSeconds+share*result.MeanWaitSeconds, run.P99WaitSeconds+share*result.P99WaitSeconds
		s.Watch, s.Consumers.Seed = nil, s.Consumers.Seed+1
	}
	run.ReplicaChanges = int(math.Round(changes))
	return nil
}
