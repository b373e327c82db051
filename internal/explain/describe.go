// Package explain says what a trigger tells KEDA and why, for people and for scripts.
package explain

import (
	"math"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Describe turns a status into an explanation.
func Describe(s triggers.Status) *pb.Explanation {
	e := &pb.Explanation{Namespace: s.Namespace, Name: s.Name, ScalerType: s.ScalerType, Source: text(s.Source)}
	if s.Err != nil {
		e.Error = s.Err.Error()
		return e
	}
	if s.Decision == nil {
		e.Error = "no sample has been taken yet"
		return e
	}
	for _, m := range s.Metrics {
		e.Metrics = append(e.Metrics, &pb.Metric{Name: m.Name, Value: new(m.Value), Target: new(m.Target)})
		if e.Value == nil || m.Value/m.Target > e.GetValue()/e.GetTarget() {
			e.Value, e.Target = new(m.Value), new(m.Target)
		}
	}
	d, sample := s.Decision, s.Sample
	shown := func(words string) string { return text(s.Hide(words)) }
	e.Active, e.Replicas, e.Limit = new(d.Active), new(int32(min(d.Replicas, math.MaxInt32))), d.Limit
	for _, reason := range slices.Concat(d.Reasons, sample.Notes) {
		e.Reasons = append(e.Reasons, shown(reason))
	}
	e.ArrivalRate, e.ReplicaRate, e.DrainSeconds = pointer(d.ArrivalRate), pointer(d.ReplicaRate), seconds(d.DrainTime)

	e.SampleAgeSeconds = new(s.Age.Round(time.Millisecond).Seconds())
	e.Waiting, e.InFlight, e.LagSeconds = new(sample.Waiting), pointer(sample.InFlight), seconds(sample.OldestAge)
	e.Figures, e.Cache = sample.Figures, describeCache(sample.Cache, shown)
	if sample.Consumers.Known {
		e.Consumers = new(int32(sample.Consumers.Value))
	}
	for _, p := range sample.Partitions {
		e.Partitions = append(e.Partitions, &pb.Partition{Name: shown(p.Name), Backlog: new(p.Backlog), Note: shown(p.Note)})
	}
	return e
}

func describeCache(c *scalers.Cache, shown func(string) string) *pb.Cache {
	if c == nil {
		return nil
	}
	described := &pb.Cache{Origin: string(c.Origin), Degraded: shown(c.Degraded)}
	if c.Origin != scalers.CacheUnknown {
		described.TailLag, described.DiskLag, described.DiskBytes = new(c.TailLag), new(c.DiskLag), new(c.DiskBytes)
		described.EvictionSeconds = seconds(c.TimeToEviction)
	}
	return described
}

func pointer(o scalers.Optional[float64]) *float64 {
	if !o.Known {
		return nil
	}
	return &o.Value
}

func seconds(o scalers.Optional[time.Duration]) *float64 {
	return pointer(scalers.Optional[float64]{Value: o.Value.Seconds(), Known: o.Known})
}
