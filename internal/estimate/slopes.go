package estimate

import (
	"math"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// slopes stands in for totals where the broker shows only a backlog.
//
// While messages wait, the backlog grows by arrivals − replicas × rate. Two slopes at different
// counts of replicas so give the rate, and then either gives the arrivals. While none wait,
// nothing can be seen, so the load is taken to fall until a backlog corrects it.
type slopes struct {
	// slices are this backlog's, oldest first. paired says that their last change of count has given its rate.
	slices []slope
	paired bool
	rates  []float64

	// busy is the replicas that arrivals keep busy, with its standard error. No message has been seen for quiet seconds.
	busy  scalers.Optional[Figure]
	quiet float64
}

// A slope is the backlog's growth in a slice.
type slope struct {
	span
	replicas int
}

// add takes a slice, throughout which so many messages waited, and reports whether the replicas were behind.
// seen says that it ended with any message, settled that their number was the same, and rate is the one in use.
func (s *slopes) add(c *capacity, st step, waited float64, ready int, seen, settled bool, rate float64) (behind bool) {
	if st.late {
		return false
	}
	if fall := -st.growth; ready > 0 && c.basis < Measured && fall > 0 {
		c.atLeast((fall-2*math.Sqrt(fall))/st.seconds/float64(ready), 1)
	}
	behind = neverEmpty(waited, span{float64(ready) * rate * st.seconds, st.seconds})
	ended := len(s.slices) > 0 && (!behind || ready != s.slices[len(s.slices)-1].replicas)
	if ended {
		s.pair(c, worstSlopeError)
	}
	switch {
	case !behind:
		s.slices = nil
		if s.quiet += st.seconds; seen {
			s.quiet = 0
		}
		s.busy.Value.Value = min(s.busy.Value.Value, float64(ready)) * math.Exp(-st.seconds*loadDecay*(1+s.quiet/loadDecayGrowth))
	case settled:
		if s.paired = s.paired && !ended; len(s.slices) == slicesKept {
			s.slices = slices.Delete(s.slices, 0, 1)
		}
		s.slices = append(s.slices, slope{span{st.growth, st.seconds}, ready})
		s.pair(c, goodSlopeError)
	}
	return behind
}

// pair looks for a rate in the slopes on each side of the last change of count. It takes as
// few slices as give that relative error, since the load may have changed in the others.
func (s *slopes) pair(c *capacity, within float64) {
	last := len(s.slices) - 1
	change := last
	for change > 0 && s.slices[change-1].replicas == s.slices[last].replicas {
		change--
	}
	if s.paired || change == 0 {
		return
	}
	from, to := s.slices[change-1].replicas, s.slices[change].replicas
	var before, after span
	var rate, spread float64
	for i := 0; change+i <= last || change-1-i >= 0; i++ {
		if at := change - 1 - i; at >= 0 && s.slices[at].replicas == from {
			before.add(s.slices[at].count, s.slices[at].seconds)
		}
		if change+i <= last {
			after.add(s.slices[change+i].count, s.slices[change+i].seconds)
		}
		rate = (before.rate() - after.rate()) / float64(to-from)
		arrivals := max(before.rate()+float64(from)*rate, 0)
		spread = math.Sqrt(arrivals*(1/before.seconds+1/after.seconds)+1/after.seconds/after.seconds) / math.Abs(float64(to-from))
		if i > 0 && spread < goodSlopeError*rate {
			break
		}
	}
	if !(spread < within*rate) {
		return
	}
	if c.basis < Measured {
		s.rates = nil
	} else if s.rates == nil {
		s.rates = []float64{c.rate} // it was remembered
	}
	s.rates, s.paired = append(s.rates[max(len(s.rates)-slopeRatesKept+1, 0):], rate), true
	sorted := slices.Sorted(slices.Values(s.rates))
	median := (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
	c.set(measurementOf(median, max(spread/rate, goodSlopeError)/math.Sqrt(float64(len(sorted)))), median)
}

// load returns the replicas that the load is taken to need, and its arrivals at a replica's rate.
func (s *slopes) load(f Fleet, utilization, rate float64, sure bool) (keep int, arrivals scalers.Optional[Figure]) {
	seen := len(s.slices) >= 2 // one may be a batch
	switch {
	case seen && rate > 0:
		var arrived series
		for _, slice := range s.slices {
			arrived.add(slice.count+float64(slice.replicas)*rate*slice.seconds, slice.seconds)
		}
		level, _ := arrived.level()
		if busy := level.Value / rate; sure || busy > s.busy.Value.Value { // a guess that is low reads any fall as no load
			s.busy = scalers.Known(Figure{busy, level.Error / rate})
		}
		s.quiet = 0
	case !s.busy.Known, seen:
		s.busy, s.quiet = scalers.Optional[Figure]{Value: Figure{Value: utilization * float64(f.Desired)}, Known: f.Known}, 0
	}
	busy := s.busy.Value
	return min(int(math.Ceil(min(busy.Value/utilization, math.MaxInt32)-1e-9)), f.Desired),
		scalers.Optional[Figure]{Value: Figure{busy.Value * rate, busy.Error * rate}, Known: f.Known && rate > 0}
}
