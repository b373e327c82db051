package policy_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const minute, hour = 60, 3600

// testingT is what a plain test and a property test share.
type testingT interface {
	require.TestingT
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

var drainInAMinute = policy.Settings{TargetDrainTime: time.Minute}

// A world is a policy in a closed loop with the simulator's HPA. Unless it says
// otherwise, a replica finishes 10 messages a second and the threshold is 10.
type world struct {
	settings  policy.Settings
	threshold float64
	consumers simulate.Consumers
	events    simulate.Events
	seconds   int
	load      func(second int) float64
	capacity  func(second, ready int) float64
	cluster   func(*simulate.Cluster)
	// distortions change what the policy is shown.
	distortions []distortion
}

// A distortion changes an observation, or returns false to lose it.
type distortion func(second int, o *estimate.Observation) bool

type moment struct {
	simulate.Moment
	policy.Decision
}

type history []moment

func (w *world) Seconds() int { return w.seconds }

func (w *world) Arrivals() func() float64 {
	second := -1
	return func() float64 {
		second++
		return w.load(second)
	}
}

func (w world) scenario() simulate.Scenario {
	s := simulate.Scenario{
		Load: &w, Cluster: simulate.Reference(), Consumers: w.consumers, Events: w.events, Capacity: w.capacity,
		Settings: cmp.Or(w.settings, drainInAMinute), Threshold: cmp.Or(w.threshold, 10),
		Distort: func(second int, o *estimate.Observation) bool {
			kept := true
			for _, distort := range w.distortions {
				kept = distort(second, o) && kept
			}
			return kept
		},
	}
	if w.cluster != nil {
		w.cluster(&s.Cluster)
	}
	return s
}

func (w world) run(t testingT) history {
	s, h := w.scenario(), make(history, 0, w.seconds)
	s.Watch = func(m simulate.Moment) { h = append(h, moment{m, *m.Decision}) }
	_, err := s.Run(t.Context())
	require.NoError(t, err)
	return h
}

func (w world) newPolicy(t require.TestingT) *policy.Policy {
	p, err := policy.New(cmp.Or(w.settings, drainInAMinute), scalers.Trigger{Metrics: []scalers.Metric{{Name: "backlog", Target: 10}}, Rates: true})
	require.NoError(t, err)
	return p
}

// kafka is a group under the range assignor that commits every 5 s.
func kafka(partitions, pollRecords int) simulate.Consumers {
	return simulate.Consumers{Partitions: partitions, PollRecords: pollRecords, CommitInterval: 5 * time.Second, Heartbeat: 3 * time.Second}
}

func cooperative(c simulate.Consumers) simulate.Consumers {
	c.Cooperative = true
	return c
}

func at(seconds ...int) (times []time.Duration) {
	for _, second := range seconds {
		times = append(times, time.Duration(second)*time.Second)
	}
	return times
}

func rateOf(rate float64) func(*simulate.Cluster) {
	return func(c *simulate.Cluster) { c.ReplicaRate = rate }
}

// span returns the least and the most of a figure.
func (h history) span(of func(moment) float64) (least, most float64) {
	least, most = math.Inf(1), math.Inf(-1)
	for _, m := range h {
		least, most = min(least, of(m)), max(most, of(m))
	}
	return least, most
}

// within checks that a figure stays from least to most.
func (h history) within(t testingT, what string, of func(moment) float64, least, most float64) {
	t.Helper()
	for _, m := range h {
		if got := of(m); !(got >= least && got <= most) {
			t.Fatalf("at %d s %s is %.4g, not %.4g to %.4g; %+v, backlog %.0f: %q", m.Second, what, got, least, most, m.Moment.Replicas, m.Backlog, m.Reasons())
		}
	}
}

func running(m moment) float64 { return float64(m.Moment.Replicas.Desired) }
func asked(m moment) float64   { return float64(m.Decision.Replicas) }
func backlog(m moment) float64 { return m.Backlog }
func learned(m moment) float64 { return m.ReplicaRate.Value }

func guarded(m moment) float64 {
	if m.Limit == policy.LimitNoGain {
		return 1
	}
	return 0
}

func steady(rate float64) func(int) float64 { return func(int) float64 { return rate } }

func stepAt(at int, before, after float64) func(int) float64 {
	return func(second int) float64 {
		if second < at {
			return before
		}
		return after
	}
}

// taught adds an early burst, from which the policy learns a replica's rate.
func taught(load func(int) float64) func(int) float64 {
	return func(second int) float64 {
		if second == minute {
			return 30 * load(second)
		}
		return load(second)
	}
}

// noisy varies a rate from second to second, as messages that come at random do.
func noisy(seed uint64, rate func(int) float64) func(int) float64 {
	return func(second int) float64 {
		mean := rate(second)
		return max(0, mean+math.Sqrt(mean)*rand.New(rand.NewPCG(seed, uint64(second)*0x9e3779b97f4a7c15)).NormFloat64())
	}
}

// lateTotals shows the queue as RabbitMQ does: the backlog is live, and the totals a sample old.
func lateTotals() distortion {
	var before scalers.Sample
	return func(second int, o *estimate.Observation) bool {
		now := o.Sample
		if second > 0 {
			o.Sample.Arrived, o.Sample.Finished, o.Sample.Delay = before.Arrived, before.Finished, 5*time.Second
		}
		before = now
		return true
	}
}

// longJobs shows whole messages, each in flight for length seconds after it is taken.
func longJobs(length int) distortion {
	var taken []float64 // by second
	return func(second int, o *estimate.Observation) bool {
		s := &o.Sample
		arrived := math.Floor(s.Arrived.Value + 1e-6)
		for len(taken) <= second {
			taken = append(taken, math.Floor(s.Finished.Value+1e-6))
		}
		finished := taken[max(second-length, 0)]
		s.Waiting, s.InFlight = arrived-taken[second], scalers.Known(taken[second]-finished)
		s.Arrived, s.Finished = scalers.Known(arrived), scalers.Known(finished)
		return true
	}
}

// withoutOwners shows a group whose assignment is not known.
func withoutOwners(_ int, o *estimate.Observation) bool {
	for i := range o.Sample.Partitions {
		o.Sample.Partitions[i].Owner = ""
	}
	return true
}

// withoutKubernetes leaves only the broker's count of consumers.
func withoutKubernetes(_ int, o *estimate.Observation) bool {
	o.Sample.Consumers, o.Replicas = scalers.Known(o.Replicas.Value.Ready), scalers.Optional[estimate.Replicas]{}
	return true
}
