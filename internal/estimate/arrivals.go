package estimate

import (
	"math"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A series is the messages that arrived in each of the latest slices, oldest first.
type series []span

func (s *series) add(count, seconds float64) {
	if len(*s) == slicesKept {
		// Where messages are few, the oldest slice keeps as much of the past as makes up their number.
		oldest, rest := (*s)[0], span{}
		*s = slices.Delete(*s, 0, 1)
		for _, slice := range *s {
			rest.add(slice.count, slice.seconds)
		}
		if lacking := messagesKept - rest.count; lacking > 0 {
			kept := min(lacking/max(oldest.count, lacking), longestMemory/oldest.seconds)
			(*s)[0].add(oldest.count*kept, oldest.seconds*kept)
		}
	}
	*s = append(*s, span{count, seconds})
}

// level returns the mean rate since it last shifted. A batch that has come only once is
// left out, since it is a backlog and not a rate. earlier is the rate before, if there was a shift.
func (s series) level() (level Figure, earlier scalers.Optional[float64]) {
	if len(s) == 0 {
		return level, earlier
	}
	noise := s.dispersion()
	since := s
	for shift := since.shift(noise); shift > 0; shift = since.shift(noise) {
		since = since[shift:]
	}
	var whole, sum trimmed
	for i, slice := range s {
		if i > 0 && i == len(s)-len(since) {
			earlier = scalers.Known(whole.rate())
		}
		whole.add(slice)
	}
	for _, slice := range since {
		sum.add(slice)
	}
	count := max(sum.count-max(excess(sum.highest[0], whole.highest[1].rate()), 0), 0)
	return Figure{count / sum.seconds, math.Sqrt(noise*count) / sum.seconds}, earlier
}

// dispersion is the variance of a slice's count over its mean, which is 1 for messages that
// come at random and more for batches. It looks at neighbours, so one shift adds little to it.
func (s series) dispersion() float64 {
	var changes [slicesKept]float64
	for i := 1; i < len(s); i++ {
		change := math.Sqrt(max(s[i].rate(), 0)) - math.Sqrt(max(s[i-1].rate(), 0))
		changes[i] = 2 * change * change * min(s[i].seconds, s[i-1].seconds)
	}
	// The two largest may be the edges of the very shift or batch that is being looked for.
	usual := changes[:len(s)]
	slices.Sort(usual)
	usual = usual[:max(len(usual)-2, 1)]
	var sum float64
	for _, change := range usual {
		sum += change
	}
	return max(sum/float64(len(usual)), 1)
}

// shift returns the index from which the rate differs most from that before, or 0 if chance explains every difference.
func (s series) shift(noise float64) (index int) {
	var total span
	for _, slice := range s {
		total.add(slice.count, slice.seconds)
	}
	var after trimmed
	most := shiftErrors
	for i := len(s) - 1; i > 0; i-- {
		if after.add(s[i]); i == len(s)-1 {
			continue
		}
		before := span{total.count - after.count, total.seconds - after.seconds}
		extreme := after.highest // one slice alone makes no shift
		if after.rate() < before.rate() {
			extreme = after.lowest
		}
		// The square root of a count has the same variance at any rate.
		change := math.Sqrt(max(after.count-excess(extreme[0], extreme[1].rate()), 0)/after.seconds) - math.Sqrt(max(before.rate(), 0))
		if errors := 2 * math.Abs(change) / math.Sqrt(noise*(1/after.seconds+1/before.seconds)); errors > most {
			index, most = i, errors
		}
	}
	return index
}

// A trimmed sums slices, and keeps the two busiest and the two quietest.
type trimmed struct {
	span
	highest, lowest [2]span
}

func (t *trimmed) add(slice span) {
	rank := func(two *[2]span, sign float64) {
		if two[0].seconds == 0 || sign*slice.rate() > sign*two[0].rate() {
			two[0], two[1] = slice, two[0]
		} else if two[1].seconds == 0 || sign*slice.rate() > sign*two[1].rate() {
			two[1] = slice
		}
	}
	t.span.add(slice.count, slice.seconds)
	rank(&t.highest, 1)
	rank(&t.lowest, -1)
}

// excess returns how far a slice's count is from what chance allows at a rate.
func excess(slice span, rate float64) float64 {
	usual := max(rate, 0) * slice.seconds
	chance := shiftErrors * math.Sqrt(usual+1)
	return slice.count - min(max(slice.count, usual-chance), usual+chance)
}
