package policy_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const calmFrom, calmTo = 12 * minute, 18 * minute

// calm draws a steady world that has settled by calmFrom.
func calm(t *rapid.T) world {
	w := world{settings: drainInAMinute, seconds: calmTo, load: steady(0.5 + float64(rapid.IntRange(12, 300).Draw(t, "load")))}
	if rapid.Bool().Draw(t, "taught") {
		w.load = taught(w.load)
	}
	if rapid.Bool().Draw(t, "given") {
		w.settings.ReplicaRate = 10
	}
	return w
}

func sampleTime(t *rapid.T, name string) int {
	return 5 * rapid.IntRange(calmFrom/5, calmFrom/5+24).Draw(t, name)
}

// drawFault draws something that spoils the samples and not the queue.
func drawFault(t *rapid.T) distortion {
	from := sampleTime(t, "from")
	to := from + 5*rapid.IntRange(1, 40).Draw(t, "samples")
	switch rapid.SampledFrom([]string{"reset", "vanish", "misread", "lost", "clock", "no replicas"}).Draw(t, "fault") {
	case "reset":
		var origin scalers.Sample
		return func(second int, o *estimate.Observation) bool {
			if second >= from && !origin.Arrived.Known {
				origin = o.Sample
			}
			o.Sample.Arrived.Value -= origin.Arrived.Value
			o.Sample.Finished.Value -= origin.Finished.Value
			return true
		}
	case "vanish":
		return during(from, to, func(o *estimate.Observation) { o.Sample.Arrived.Known, o.Sample.Finished.Known = false, false })
	case "misread":
		return during(from, from+5, func(o *estimate.Observation) { o.Sample.Arrived.Value, o.Sample.Finished.Value = 0, 0 })
	case "lost":
		return func(second int, _ *estimate.Observation) bool { return second < from || second >= to }
	case "clock":
		leap := time.Duration(rapid.IntRange(-7200, 7200).Draw(t, "leap")) * time.Second
		return during(from, math.MaxInt, func(o *estimate.Observation) { o.At = o.At.Add(leap) })
	}
	return during(from, to, func(o *estimate.Observation) { o.Replicas = scalers.Optional[estimate.Replicas]{} })
}

func during(from, to int, change func(*estimate.Observation)) distortion {
	return func(second int, o *estimate.Observation) bool {
		if second >= from && second < to {
			change(o)
		}
		return true
	}
}

// requireSame checks that a world asks for what its clean twin does, give or take a little more.
// The HPA's tolerance can leave two runs on either side of the need.
func requireSame(t *rapid.T, clean, spoiled history) {
	need := math.Floor(0.94 * clean[calmFrom].Arrivals / 9) // a clock that gains 4 s cannot be told from a lull
	least, _ := clean[calmFrom:].span(asked)
	_, most := clean[calmFrom:].span(running)
	spoiled[calmFrom:].within(t, "the demand", asked, min(least, need), math.Ceil(1.1*most)+1)
	least, _ = clean[calmFrom:].span(running)
	spoiled[calmFrom:].within(t, "replicas", running, min(least, need), math.Ceil(1.1*most)+1)
}

func TestFaultsCauseNoSpikeAndNoScaleIn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := calm(t)
		clean := w.run(t)
		w.distortions = []distortion{drawFault(t)}
		requireSame(t, clean, w.run(t))
	})
}

func TestTwoServersAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := calm(t)
		load, drift := w.load, rapid.Float64Range(-0.3, 0.3).Draw(t, "drift")
		w.load = noisy(rapid.Uint64().Draw(t, "seed"), func(second int) float64 { return load(second) * (1 + drift*float64(second)/hour) })
		other := w.newPolicy(t)
		joins := 5 * rapid.IntRange(0, 10*minute/5).Draw(t, "joins")
		every := rapid.IntRange(1, 2).Draw(t, "every")
		skew := time.Duration(rapid.IntRange(-600, 600).Draw(t, "skew")) * time.Second
		theirs := map[int]policy.Decision{}
		w.distortions = []distortion{func(second int, o *estimate.Observation) bool {
			if second >= joins && second/5%every == 0 {
				theirs[second] = other.Observe(estimate.Observation{At: o.At.Add(skew), Sample: o.Sample, Replicas: o.Replicas})
			}
			return true
		}}
		for _, m := range w.run(t)[calmFrom:] {
			if ours, d := m.Decision, theirs[m.Second]; d.Values != nil {
				// Replicas are whole, so a few can differ by one.
				require.InDelta(t, ours.Replicas, d.Replicas, math.Ceil(0.1*float64(max(ours.Replicas, d.Replicas))), "at %d s: %q and %q", m.Second, ours.Reasons(), d.Reasons())
			}
		}
	})
}

func TestAnySamplesGiveASoundDecision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := world{settings: policy.Settings{
			TargetDrainTime: time.Minute,
			ReplicaRate:     rapid.SampledFrom([]float64{0, 1e-6, 10}).Draw(t, "rate"),
			MaxDrainRate:    rapid.SampledFrom([]float64{0, 100, 1e300}).Draw(t, "limit"),
		}}.newPolicy(t)
		size := rapid.SampledFrom([]float64{0, 0, 1e-9, 1, 50, 50, 3000, 1e18})
		at := time.Unix(1e9, 0)
		var arrived, finished float64
		ready, grouped, counted := 1, rapid.Bool().Draw(t, "grouped"), rapid.Bool().Draw(t, "counted")
		for range rapid.IntRange(1, 80).Draw(t, "samples") {
			at = at.Add(rapid.SampledFrom([]time.Duration{5 * time.Second, 5 * time.Second, 0, time.Millisecond, time.Minute, -time.Hour, 1000 * time.Hour}).Draw(t, "gap"))
			arrived, finished = arrived+size.Draw(t, "arrived"), finished+size.Draw(t, "finished")
			usual := rapid.Map(rapid.IntRange(0, 9), func(n int) bool { return n < 9 })
			if !usual.Draw(t, "steady") {
				ready = rapid.IntRange(0, 100).Draw(t, "ready")
			}
			s := scalers.Sample{
				Waiting: size.Draw(t, "waiting"), Rebalancing: !usual.Draw(t, "stable"), MaxConsumers: scalers.Known(500),
				InFlight: scalers.Optional[float64]{Known: rapid.Bool().Draw(t, "in flight")},
				Arrived:  scalers.Optional[float64]{Value: arrived, Known: counted && usual.Draw(t, "has arrived")},
				Finished: scalers.Optional[float64]{Value: finished, Known: counted && usual.Draw(t, "has finished")},
			}
			if grouped {
				s.Assignor = rapid.SampledFrom([]scalers.Assignor{scalers.Balanced, scalers.Ranges}).Draw(t, "assignor")
				for i := range rapid.SampledFrom([]int{3, 3, 3, 0, 1}).Draw(t, "partitions") {
					s.Partitions = append(s.Partitions, scalers.Partition{
						Name: strconv.Itoa(i), Owner: rapid.SampledFrom([]string{"", "a", "a", "b"}).Draw(t, "owner"),
						Backlog: s.Waiting / 3, Arrived: arrived * float64(i), Finished: finished,
					})
				}
			}
			d := p.Observe(estimate.Observation{At: at, Sample: s, Replicas: scalers.Optional[estimate.Replicas]{
				Value: estimate.Replicas{Desired: ready, Ready: ready}, Known: usual.Draw(t, "has replicas"),
			}})
			require.True(t, d.Values[0] >= 0 && d.Values[0] <= 5525, "%+v", d)
			require.True(t, d.ReplicaRate.Value >= 0 && d.ReplicaRate.Value < math.MaxFloat64 && d.DrainTime.Value >= 0, "%+v", d)
			if s.Backlog() > 0 {
				require.True(t, d.Active && d.Values[0] > 0, "%+v", d)
			}
		}
	})
}
