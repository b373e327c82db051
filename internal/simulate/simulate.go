// Package simulate replays a load through the real policy, and models of the HPA and
// of the consumers, a second at a time.
package simulate

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
)

// A Load is a history of arrivals.
type Load interface {
	Seconds() int
	// Arrivals returns a function that gives each second's messages in turn.
	Arrivals() func() float64
}

// Scaled returns a load with factor times the messages.
func Scaled(load Load, factor float64) Load { return scaled{load, factor} }

type scaled struct {
	Load
	factor float64
}

func (s scaled) Arrivals() func() float64 {
	next := s.Load.Arrivals()
	return func() float64 { return next() * s.factor }
}

// A Scenario is one run.
type Scenario struct {
	Load      Load
	Cluster   Cluster
	Consumers Consumers
	Events    Events
	// Settings and Threshold, in messages, are the trigger's keys.
	Settings  policy.Settings
	Threshold float64
	// Capacity, if set, gives the messages a second that so many busy replicas
	// finish together, in place of Cluster.ReplicaRate for each.
	Capacity func(second, busy int) float64
	// Distort, if set, may change what the policy is shown, or return false to lose the sample.
	Distort func(second int, o *estimate.Observation) bool
	// Watch, if set, sees every second.
	Watch func(Moment)
}

// Events are what befalls a run, by the time since its start.
type Events struct {
	// WarmUp is the first part, which is not scored.
	WarmUp time.Duration
	// Restarts are the server's. It keeps what it has learned, and no samples.
	Restarts []time.Duration
	// Rollouts replace every pod, with a surge of one.
	Rollouts []time.Duration
	// From SinkFrom until SinkUntil, the downstream takes only SinkRate messages a second.
	SinkFrom, SinkUntil time.Duration
	SinkRate            float64
}

// A Moment is the state at the end of one second.
type Moment struct {
	Second            int
	Arrivals, Backlog float64
	Replicas          estimate.Replicas
	Decision          *policy.Decision
}

// A Result sums up a run.
type Result struct {
	// Cost is pod time over the time that the work itself takes.
	Cost float64 `json:"cost"`
	// Waits are time in the queue. What is left at the end has waited until then.
	P99WaitSeconds  float64 `json:"p99WaitSeconds"`
	MeanWaitSeconds float64 `json:"meanWaitSeconds"`
	ReplicaChanges  int     `json:"replicaChanges"`
}

// Run plays the scenario. It begins with an empty queue, and the replicas that
// the first second's load keeps nine tenths busy.
func (s Scenario) Run(ctx context.Context) (Result, error) {
	c := s.Cluster
	start := int(min(max(math.Ceil(s.Load.Arrivals()()/c.ReplicaRate/0.9), float64(c.MinReplicas)), float64(c.MaxReplicas)))
	pods := fleet{startup: seconds(c.Startup), desired: start, ready: start}
	autoscaler := hpa{Cluster: c, wishes: []wish{{0, start}}}
	scored := waits{from: s.Events.WarmUp.Seconds()}
	queue, arrivals := s.Consumers.broker(s.Load, s.capacity, &scored), s.Load.Arrivals()
	server := server{Scenario: &s}
	if err := server.restart(); err != nil {
		return Result{}, err
	}

	var result Result
	var podSeconds float64
	var activeAt int
	for now := range s.Load.Seconds() {
		at := time.Duration(now) * time.Second
		if now%4096 == 0 && ctx.Err() != nil {
			return Result{}, ctx.Err()
		}
		if slices.Contains(s.Events.Rollouts, at) {
			pods.rollOut(now)
		}
		if slices.Contains(s.Events.Restarts, at) {
			_ = server.restart() // the same keys were taken before
		}
		pods.advance(now)
		if server.read(now, queue, pods.replicas()); server.decision.Active {
			activeAt = now
		}

		desired := pods.desired
		switch {
		case desired == 0 && server.decision.Active:
			desired = 1
		case desired == 0 || now%seconds(c.Sync) != 0:
		case c.MinReplicas == 0 && now-activeAt > seconds(c.Cooldown):
			desired, autoscaler.wishes = 0, nil
		default:
			desired = autoscaler.sync(now, desired, pods.replicas().Total, server.asked())
		}
		if desired != pods.desired {
			if pods.scale(now, desired); at >= s.Events.WarmUp {
				result.ReplicaChanges++
			}
		}

		arrived, replicas := arrivals(), pods.replicas()
		if queue.tick(now, arrived, replicas.Ready); at >= s.Events.WarmUp {
			podSeconds += float64(replicas.Total)
		}
		if s.Watch != nil {
			s.Watch(Moment{now, arrived, queue.backlog(), replicas, &server.decision})
		}
	}

	if queue.end(s.Load.Seconds()); scored.count == 0 {
		return Result{}, errors.New("no message arrives in the part of the trace that is scored")
	}
	result.Cost = podSeconds / (scored.count / c.ReplicaRate)
	result.MeanWaitSeconds, result.P99WaitSeconds = scored.sum/scored.count, scored.percentile(0.99)
	return result, nil
}

func (s Scenario) capacity(second, busy int) float64 {
	if s.Capacity != nil {
		return s.Capacity(second, busy)
	}
	rate := float64(busy) * s.Cluster.ReplicaRate
	if second >= seconds(s.Events.SinkFrom) && second < seconds(s.Events.SinkUntil) {
		return min(rate, s.Events.SinkRate)
	}
	return rate
}
