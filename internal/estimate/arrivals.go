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
	count := max(sum.count-max(excess(sum.highest.first, whole.highest.second.rate()), 0), 0)
	return Figure{count / sum.seconds, math.Sqrt(noise*count) / sum.seconds}, earlier
}

// dispersion is the variance of a slice's count over its mean, which is 1 for messages that
// come at random and more for batches. It looks at neighbours, so one shift adds little to it.
func (s series) dispersion() float64 {
	// The two largest may be the edges of the very shift or batch that is being looked for.
	var sum, largest, second, last float64
	for i, slice := range s {
		root := math.Sqrt(max(slice.rate(), 0))
		if i > 0 {
			change := 2 * (root - last) * (root - last) * min(slice.seconds, s[i-1].seconds)
			if change > largest {
				change, largest = largest, change
			}
			if change > second {
				change, second = second, change
			}
			sum += change
		}
		last = root
	}
	return max(sum/float64(max(len(s)-2, 1)), 1)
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
		extreme := &after.highest // one slice alone makes no shift
		if after.rate() < before.rate() {
			extreme = &after.lowest
		}
		// The square root of a count has the same variance at any rate.
		change := math.Sqrt(max(after.count-excess(extreme.first, extreme.second.rate()), 0)/after.seconds) - math.Sqrt(max(before.rate(), 0))
		if errors := 2 * math.Abs(change) / math.Sqrt(noise*(1/after.seconds+1/before.seconds)); errors > most {
			index, most = i, errors
		}
	}
	return index
}

// A trimmed sums slices, and keeps the two busiest and the two quietest.
type trimmed struct {
	span
	highest, lowest extremes
}

func (t *trimmed) add(slice span) {
	t.span.add(slice.count, slice.seconds)
	rate := slice.rate()
	t.highest.offer(slice, rate)
	t.lowest.offer(slice, -rate)
}

// extremes is the two slices that have scored highest.
type extremes struct {
	first, second           span
	firstScore, secondScore float64
}

func (e *extremes) offer(slice span, score float64) {
	if e.first.seconds == 0 || score > e.firstScore {
		*e = extremes{slice, e.first, score, e.firstScore}
	} else if e.second.seconds == 0 || score > e.secondScore {
		e.second, e.secondScore = slice, score
	}
}

// excess returns how far a slice's count is from what chance allows at a rate.
func excess(slice span, rate float64) float64 {
	usual := max(rate, 0) * slice.seconds
	chance := shiftErrors * math.Sqrt(usual+1)
	return slice.count - min(max(slice.count, usual-chance), usual+chance)
}
