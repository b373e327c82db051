package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func after(seconds float64) time.Time {
	return epoch.Add(time.Duration(seconds * float64(time.Second)))
}

func policyFor(t require.TestingT, settings Settings, metrics ...scalers.Metric) *Policy {
	p, err := New(settings, scalers.Trigger{Metrics: metrics, Rates: true})
	require.NoError(t, err)
	return p
}

func TestThresholdRule(t *testing.T) {
	three := scalers.Known(3)
	for name, c := range map[string]struct {
		target, activation float64
		sample             scalers.Sample
		value              float64
		replicas           int
		limit, reason      string
	}{
		"empty":                {10, 0, scalers.Sample{}, 0, 0, "", "no backlog"},
		"in flight counts":     {10, 0, scalers.Sample{Waiting: 18, InFlight: scalers.Known(4.0)}, 22, 3, "", "A backlog of 22 at 10 for each replica asks for 3 replicas."},
		"at the activation":    {10, 20, scalers.Sample{Waiting: 20}, 20, 0, "", "not above the activation threshold of 20"},
		"cap does not leak":    {10, 0, scalers.Sample{Waiting: 39, MaxConsumers: three}, 30, 3, LimitConsumers, "No more than 3 replicas"},
		"under the cap":        {10, 0, scalers.Sample{Waiting: 29, MaxConsumers: three}, 29, 3, "", ""},
		"cap of none":          {10, 0, scalers.Sample{Waiting: 39, MaxConsumers: scalers.Known(0)}, 10, 1, LimitConsumers, "1 replica "},
		"active before cap":    {10, 35, scalers.Sample{Waiting: 39, MaxConsumers: three}, 30, 3, LimitConsumers, ""},
		"even":                 {10, 0, scalers.Sample{Waiting: 41, EvenOver: 12}, 60, 6, "", "share 12 partitions evenly"},
		"even over a prime":    {10, 0, scalers.Sample{Waiting: 11, EvenOver: 7}, 70, 7, "", ""},
		"even past the end":    {10, 0, scalers.Sample{Waiting: 500, EvenOver: 12}, 120, 12, LimitConsumers, ""},
		"even leaves zero":     {10, 0, scalers.Sample{EvenOver: 12}, 0, 0, "", ""},
		"kept awake":           {5, 20, scalers.Sample{KeepAwake: "nothing is committed"}, 1, 1, "", "awake: nothing is committed."},
		"awake, small target":  {0.5, 0, scalers.Sample{KeepAwake: "x"}, 0.5, 1, "", ""},
		"awake with a backlog": {5, 20, scalers.Sample{Waiting: 12, KeepAwake: "x"}, 12, 3, "", ""},
		"stuck":                {10, 0, scalers.Sample{Stuck: 500}, 0, 1, "", "Stuck work (500)"},
		"tiny":                 {10, 0, scalers.Sample{Waiting: 1e-7}, 0.001, 1, "", ""},
		"huge":                 {1, 0, scalers.Sample{Waiting: 1e300}, math.MaxInt32, math.MaxInt32, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := policyFor(t, Settings{}, scalers.Metric{Name: "lag", Target: c.target, Activation: c.activation})
			d := p.Observe(estimate.Observation{At: epoch, Sample: c.sample})
			assert.Equal(t, []float64{c.value}, d.Values)
			assert.Equal(t, c.replicas, d.Replicas)
			assert.Equal(t, c.replicas > 0, d.Active)
			assert.Equal(t, c.limit, d.Limit)
			assert.Contains(t, strings.Join(d.Reasons(), " "), c.reason)
		})
	}
}

func TestSeveralMetrics(t *testing.T) {
	p := policyFor(t, Settings{},
		scalers.Metric{Name: "count", Target: 10, Activation: 100},
		scalers.Metric{Name: "bytes", Target: 1000, Measure: func(s scalers.Sample) scalers.Measurement {
			return scalers.Measurement{Value: s.Figures["bytes"], Active: s.Figures["bytes"] > 2000, Why: "The spool holds bytes."}
		}})
	assert.Equal(t, []Spec{{"count", 10}, {"bytes", 1000}}, p.Specs())

	d := p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{Waiting: 5, Figures: map[string]float64{"bytes": 1500}}})
	assert.Equal(t, []float64{5, 1500}, d.Values)
	assert.False(t, d.Active)

	d = p.Observe(estimate.Observation{At: after(5), Sample: scalers.Sample{Waiting: 5, MaxConsumers: scalers.Known(4), Figures: map[string]float64{"bytes": 9000}}})
	assert.Equal(t, []float64{5, 4000}, d.Values)
	assert.Equal(t, 4, d.Replicas)
	assert.Contains(t, d.Reasons(), "The spool holds bytes.")
}

func TestRecentArrivalsActivate(t *testing.T) {
	arrived := func(n float64) scalers.Sample { return scalers.Sample{Arrived: scalers.Known(n)} }
	finished := func(n float64) scalers.Sample { return scalers.Sample{Finished: scalers.Known(n)} }
	type point struct {
		at     float64
		sample scalers.Sample
		active bool
	}
	for name, c := range map[string]struct {
		activation float64
		points     []point
	}{
		"for 30 s":           {0, []point{{0, arrived(900), false}, {5, arrived(901), true}, {34, arrived(901), true}, {36, arrived(901), false}}},
		"from finished work": {0, []point{{0, finished(900), false}, {5, finished(901), true}}},
		"summed":             {5, []point{{0, arrived(0), false}, {5, arrived(3), false}, {10, arrived(6), true}, {36, arrived(6), false}}},
		"not added to lag":   {5, []point{{0, arrived(0), false}, {5, scalers.Sample{Waiting: 4, Arrived: scalers.Known(4.0)}, false}}},
		"reset":              {0, []point{{0, arrived(900), false}, {5, arrived(7), false}, {10, arrived(7), false}, {15, arrived(8), true}}},
		"reappearing":        {0, []point{{0, arrived(900), false}, {5, scalers.Sample{}, false}, {10, arrived(5000), false}}},
		"misread as zero":    {0, []point{{0, arrived(900), false}, {5, arrived(0), false}, {10, arrived(0), false}, {15, arrived(900), false}}},
		"long gap":           {50, []point{{0, arrived(0), false}, {600, arrived(600), false}, {1200, arrived(2400), true}}},
		"clock goes back":    {0, []point{{0, arrived(0), false}, {5, arrived(1), true}, {-3600, arrived(1), true}, {-3565, arrived(1), false}}},
		"a broker's rate":    {0, []point{{0, scalers.Sample{ArrivalRate: scalers.Known(2.0)}, true}, {5, scalers.Sample{ArrivalRate: scalers.Known(0.0)}, false}}},
	} {
		t.Run(name, func(t *testing.T) {
			p := policyFor(t, Settings{}, scalers.Metric{Name: "lag", Target: 10, Activation: c.activation})
			for _, point := range c.points {
				d := p.Observe(estimate.Observation{At: after(point.at), Sample: point.sample})
				assert.Equal(t, point.active, d.Active, "at %v s", point.at)
				assert.Equal(t, point.sample.Backlog(), d.Values[0], "at %v s", point.at)
			}
		})
	}
}

func TestRapidSamplesGiveTheArrivalRate(t *testing.T) {
	p := policyFor(t, Settings{}, scalers.Metric{Name: "lag", Target: 10})
	var d Decision
	for i := range 10_000 {
		d = p.Observe(estimate.Observation{At: after(float64(i) / 100), Sample: scalers.Sample{Arrived: scalers.Known(float64(i))}})
	}
	assert.InDelta(t, 100, d.ArrivalRate.Value, 0.01)
}

// KEDA prints a value and a target with three decimals, and the HPA divides them.
func TestHPANeverPassesTheCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		milli := func(x float64) float64 {
			n, err := strconv.ParseFloat(strings.Replace(fmt.Sprintf("%.3f", x), ".", "", 1), 64)
			require.NoError(t, err)
			return n
		}
		most := rapid.IntRange(1, 500).Draw(t, "most")
		p := policyFor(t, Settings{}, scalers.Metric{Name: "lag", Target: rapid.Float64Range(0.001, 1e6).Draw(t, "target")})
		d := p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{
			Waiting:      rapid.Float64Range(1e-9, 1e12).Draw(t, "backlog"),
			EvenOver:     rapid.IntRange(0, 600).Draw(t, "even"),
			MaxConsumers: scalers.Known(most),
		}})
		replicas := int(math.Ceil(milli(d.Values[0]) / milli(p.Specs()[0].Target)))
		assert.Equal(t, d.Replicas, replicas)
		assert.Positive(t, replicas)
		assert.LessOrEqual(t, replicas, most)
	})
}

func TestEvenSharesCountConsumersAndSurviveCaps(t *testing.T) {
	for _, c := range []struct {
		perReplica int
		sample     scalers.Sample
		replicas   int
	}{
		{2, scalers.Sample{Waiting: 40, EvenOver: 12}, 6},
		{2, scalers.Sample{Waiting: 30, EvenOver: 12}, 3},
		{2, scalers.Sample{Waiting: 500, EvenOver: 12}, 6},
		{5, scalers.Sample{Waiting: 10, EvenOver: 12}, 1},
		{5, scalers.Sample{Waiting: 20, EvenOver: 12}, 3},
		{1, scalers.Sample{Waiting: 500, EvenOver: 12, MaxConsumers: scalers.Known(5)}, 4},
		{2, scalers.Sample{Waiting: 500, EvenOver: 12, MaxConsumers: scalers.Known(9)}, 3},
		{4, scalers.Sample{Waiting: 500, MaxConsumers: scalers.Known(9), CountsReplicas: true}, 9},
	} {
		p := policyFor(t, Settings{ConsumersPerReplica: c.perReplica}, scalers.Metric{Name: "lag", Target: 10})
		assert.Equal(t, c.replicas, p.Observe(estimate.Observation{At: epoch, Sample: c.sample}).Replicas, "%+v", c)
	}
	p := policyFor(t, Settings{MaxDrainRate: 50, ReplicaRate: 10}, scalers.Metric{Name: "lag", Target: 10})
	assert.Equal(t, 4, p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{Waiting: 500, EvenOver: 12}}).Replicas)
}

func TestUncountedWorkInFlightAsksForNothingAndKeepsTheWorkloadAwake(t *testing.T) {
	p := policyFor(t, Settings{CountInFlight: new(false)}, scalers.Metric{Name: "lag", Target: 1})
	for _, waiting := range []float64{2, 0} {
		d := p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{Waiting: waiting, InFlight: scalers.Known(3.0)}})
		assert.Equal(t, []float64{waiting}, d.Values)
		assert.True(t, d.Active)
	}
	assert.False(t, p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{InFlight: scalers.Known(0.0)}}).Active)
}

func TestAnUnchangedSampleAllocatesAlmostNothing(t *testing.T) {
	p, second := policyFor(t, Settings{}, scalers.Metric{Name: "lag", Target: 10}), 0.0
	idle := scalers.Sample{Arrived: scalers.Known(500.0), Finished: scalers.Known(500.0)}
	allocations := testing.AllocsPerRun(500, func() {
		second += 5
		p.Observe(estimate.Observation{At: after(second), Sample: idle})
	})
	assert.LessOrEqual(t, allocations, 2.0, "the values and the list of reasons")
}
