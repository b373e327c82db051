package tiers

// KeepUp returns the rate that reads, within margin seconds, whatever would leave a tier within
// twice that. Under steady writes this is nothing at two margins from the deadline, the rate
// of arrival at one, and twice that at none, so a group settles one margin clear. Halved
// margins, down to shortest, meet the deadline of a burst. due gives the records that leave within a time.
func KeepUp(margin, shortest float64, due func(seconds float64) float64) (rate float64) {
	for span := margin; span >= shortest && span > 0; span /= 2 {
		rate = max(rate, due(2*span)/span)
	}
	return rate
}

// A Pace adds up the rates that a group's partitions need.
type Pace struct {
	needs []need
	// pressure is the most that any needs, as a share of its arrivals, up to all of them.
	pressure float64
}

type need struct{ keepUp, arrivals float64 }

// Add takes one partition's records a second.
func (p *Pace) Add(keepUp, arrivals float64) {
	if p.needs = append(p.needs, need{keepUp, arrivals}); keepUp > 0 && arrivals > 0 {
		p.pressure = max(p.pressure, min(keepUp/arrivals, 1))
	}
}

// Rate returns the group's. Consumers cannot be aimed at the partitions in danger, so the rest take their share.
func (p *Pace) Rate() (rate float64) {
	for _, n := range p.needs {
		rate += max(n.keepUp, p.pressure*n.arrivals)
	}
	return rate
}
