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
	// slices are this backlog's, oldest first.
	slices []slope
	// rates has one for each of the last backlogs. fitted is the relative error of this one's, or 0 if it has none yet.
	rates  []float64
	fitted float64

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
	switch {
	case !behind:
		s.slices, s.fitted = nil, 0
		if s.quiet += st.seconds; seen {
			s.quiet = 0
		}
		decay := loadDecay * (1 + s.quiet/loadDecayGrowth)
		if c.basis == Measured { // a rough rate gave a rough load, which only the next backlog can mend
			decay *= max(c.measured.spread()/exactEnough, 1)
		}
		s.busy.Value.Value = min(s.busy.Value.Value, float64(ready)) * math.Exp(-st.seconds*decay)
	case settled:
		if len(s.slices) == slicesKept {
			s.slices = slices.Delete(s.slices, 0, 1)
		}
		s.slices = append(s.slices, slope{span{st.growth, st.seconds}, ready})
		if rate := fit(s.slices); rate.Value > 0 {
			s.take(c, rate.Value, rate.Error/rate.Value)
		}
	}
	return behind
}

// fit returns the rate by which the slope falls with each replica. It goes back from
// the latest slice for as long as one load explains them all, to within chance.
func fit(list []slope) (rate Figure) {
	var w, x, y, xx, xy, yy float64 // sums of the counts of replicas and of the slopes, weighed by seconds
	for i, s := range slices.Backward(list) {
		n, growth := float64(s.replicas), s.rate()
		w, x, y = w+s.seconds, x+s.seconds*n, y+s.count
		xx, xy, yy = xx+s.seconds*n*n, xy+s.count*n, yy+s.count*growth
		spread := xx - x*x/w
		if spread < 1e-6*w {
			continue
		}
		fall := (x*y/w - xy) / spread
		// Messages that come and finish at random have a variance of their number.
		variance := max(y/w+2*fall*x/w, 1)
		if unexplained, free := yy-y*y/w-fall*fall*spread, float64(len(list)-i); unexplained > variance*(free+shiftErrors*math.Sqrt(2*free)) {
			break
		} else if free > 2 {
			rate = Figure{fall, math.Sqrt(variance / spread)}
		}
	}
	return rate
}

// take keeps this backlog's most exact rate, and sets the median of the last few backlogs'.
func (s *slopes) take(c *capacity, rate, spread float64) {
	switch {
	case spread > worstSlopeError, s.fitted > 0 && spread > s.fitted:
		return
	case c.basis < Measured:
		s.rates = nil
	case s.fitted > 0:
		s.rates = s.rates[:len(s.rates)-1]
	case spread > max(goodSlopeError, c.measured.spread()):
		return
	case s.rates == nil:
		s.rates = []float64{c.rate} // it was remembered
	}
	s.rates, s.fitted = append(s.rates[max(len(s.rates)-slopeRatesKept+1, 0):], rate), spread
	sorted := slices.Sorted(slices.Values(s.rates))
	median := (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
	c.set(measurementOf(median, spread/math.Sqrt(float64(len(sorted)))), median)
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
