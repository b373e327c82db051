package simulate

import (
	"math"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A server samples the broker and decides, as the real one does for a trigger.
type server struct {
	*Scenario
	policy   *policy.Policy
	decision policy.Decision
	readAt   float64
}

func (s *server) restart() error {
	trigger := scalers.Trigger{Metrics: []scalers.Metric{{Name: "backlog", Target: s.Threshold}}, Rates: !s.Consumers.NoCounters}
	next, err := policy.New(s.Settings, trigger)
	if err == nil && s.policy != nil {
		next.Restore(s.policy.State())
	}
	s.policy, s.readAt = next, 0
	return err
}

// read takes a sample if one is due, or if work has come for an idle workload, which the broker pushes.
func (s *server) read(now int, queue broker, replicas estimate.Replicas) {
	period := 0.9 * s.Cluster.SampleInterval.Seconds()
	switch {
	case s.readAt == 0:
		// The seed also sets where reads fall between the HPA's syncs.
		s.readAt = float64(now) + period*(1-float64(s.Consumers.Seed%9)/9)
	case float64(now) >= s.readAt:
		s.readAt += period
	case s.decision.Active || replicas.Desired > 0 || queue.backlog() == 0:
		return
	}
	o := estimate.Observation{At: time.Unix(int64(now), 0), Sample: queue.sample(), Replicas: scalers.Known(replicas)}
	if s.Consumers.NoCounters {
		o.Sample = scalers.Sample{Waiting: o.Sample.Waiting, MaxConsumers: o.Sample.MaxConsumers}
	}
	if s.Distort == nil || s.Distort(now, &o) || s.decision.Values == nil {
		s.decision = s.policy.Observe(o)
	}
}

// asked is the metric over its target. KEDA passes on whole thousandths of each.
func (s *server) asked() float64 {
	return math.Round(s.decision.Values[0]*1000) / math.Round(s.policy.Specs()[0].Target*1000)
}
