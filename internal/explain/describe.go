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
	e := &pb.Explanation{Namespace: s.Namespace, Name: s.Name, ScalerType: s.ScalerType, Source: Printable(s.Source)}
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
	shown := func(words string) string { return Printable(s.Hide(words)) }
	e.Active, e.Replicas, e.Limit = new(d.Active), new(int32(min(d.Replicas, math.MaxInt32))), d.Limit
	for _, reason := range slices.Concat(d.Reasons(), sample.Notes) {
		e.Reasons = append(e.Reasons, shown(reason))
	}
	e.ArrivalRate, e.ReplicaRate, e.DrainSeconds = pointer(d.ArrivalRate), pointer(d.ReplicaRate), seconds(d.DrainTime)

	e.SampleAgeSeconds = new(s.Age.Round(time.Millisecond).Seconds())
	e.Waiting, e.InFlight, e.LagSeconds = new(sample.Waiting), pointer(sample.InFlight), seconds(sample.OldestAge)
	e.Figures = sample.Figures
	for _, f := range sample.Findings {
		e.Findings = append(e.Findings, &pb.Finding{
			Section: f.Detail.Section, Field: f.Detail.Field, Label: f.Detail.Label, Number: f.Number, Word: shown(f.Word), Text: shown(f.Text),
		})
	}
	if sample.Consumers.Known {
		e.Consumers = new(int32(sample.Consumers.Value))
	}
	for _, p := range sample.Partitions {
		e.Partitions = append(e.Partitions, &pb.Partition{Name: shown(p.Name), Backlog: new(p.Backlog), Note: shown(p.Note)})
	}
	return e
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
