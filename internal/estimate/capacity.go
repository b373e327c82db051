package estimate

import "math"

// A Basis is what a replica's rate rests on.
type Basis int8

// The bases, the weakest first.
const (
	Unknown Basis = iota
	// Guessed is the rate of an earlier pod template, or the one at which the replicas that keep up are just enough.
	Guessed
	// Measured comes from replicas that had messages waiting.
	Measured
	// Given is replicaRate.
	Given
)

// A Rate is the messages a second that one replica can finish.
type Rate struct {
	Basis Basis
	Figure
	// Tried is Value or more. Replicas that keep up never show their limit, so it rises until a backlog does.
	Tried float64
}

// capacity is the one owner of a replica's rate.
type capacity struct {
	basis Basis
	// rate is that of measured, or more if the replicas have since done more.
	rate     float64
	measured measurement
	template string
	// odd says that the last measurement was far off, and was set aside.
	odd bool
	// strained says that a guess is from a backlog that gave no measurement, and so is well below the truth.
	strained bool
	// tried is being tried, after quiet seconds with no backlog.
	tried, quiet float64
	// failures counts the tries that have failed since the last measurement. Each halves the pace of the next.
	failures int
}

func (c *capacity) value(behind bool) Rate {
	r := Rate{Basis: c.basis, Figure: Figure{Value: c.rate}, Tried: c.rate}
	if c.measured.count > 0 {
		r.Error = c.rate * c.measured.spread()
	}
	if !behind {
		r.Tried = max(c.rate, c.tried)
	}
	return r
}

// adopt makes the rate a guess again if the pod template is new, and reports whether it was.
func (c *capacity) adopt(template string) (isNew bool) {
	if template == "" || template == c.template {
		return false
	}
	if isNew = c.template != ""; isNew {
		c.basis, c.quiet, c.strained, c.failures = min(c.basis, Guessed), 0, false, 0
	}
	c.template = template
	return isNew
}

// atLeast takes a rate that a replica has reached. If none was ever measured, that is taken for its utilization.
func (c *capacity) atLeast(rate, utilization float64) {
	if rate > 0 && c.measured.count == 0 {
		c.basis, rate = Guessed, rate/utilization
	}
	c.rate = max(c.rate, rate)
}

// measure takes a measurement, which is steady if the count of replicas stood throughout.
func (c *capacity) measure(m measurement, steady bool) {
	c.tried, c.quiet, c.failures = 0, 0, 0
	far := math.Abs(math.Log(m.rate()/c.measured.rate())) > 2.5*math.Hypot(m.spread(), c.measured.spread())
	switch {
	case c.measured.count == 0 && (c.odd || m.rate()*(1+2*m.spread()) >= c.rate):
		c.set(m, max(m.rate(), min(c.rate, m.rate()*(1+2*m.spread()))))
	case c.measured.count == 0:
		c.odd = true
	// One measurement may have met a pause or pods warming up, unless the replicas have bettered the last already.
	case far && (!c.odd || !steady) && (m.rate() < c.rate || c.rate < c.measured.rate()*(1+c.measured.spread())):
		c.odd = true
	case far:
		c.set(m, m.rate())
	default:
		memory := max(measuredSeconds, c.measured.seconds*measuredMessages/c.measured.messages)
		if c.basis < Measured {
			memory = 2 * m.seconds // the rest was of another pod template
		}
		c.measured.merge(m, memory)
		c.set(c.measured, c.measured.rate())
	}
}

func (c *capacity) set(m measurement, rate float64) {
	c.basis, c.measured, c.rate, c.odd = Measured, m, rate, false
}

// doubt is the relative error of a rate that came of a backlog, and 0 for any other guess.
func (c *capacity) doubt() float64 {
	switch {
	case c.basis == Measured:
		return c.measured.spread()
	case c.strained:
		return strainedGuess
	}
	return 0
}

// probe raises the rate that is tried, up to most, after seconds with no backlog. Up to soon, it
// quickly tries all that a rough rate allows, since only a backlog can make that more exact.
func (c *capacity) probe(seconds, soon, most float64) {
	if c.tried = max(c.tried, c.rate); c.tried > most {
		return
	}
	period := float64(probeGuessed)
	if c.basis == Measured {
		period = probeMeasured
	}
	c.quiet += seconds
	c.tried *= math.Exp(2 * max(c.quiet-probeDelay, 0) * seconds / (period * period))
	share := min(c.quiet/math.Ldexp(max(roughSeconds, roughJobs/c.rate), c.failures), 1)
	c.tried = max(c.tried, min(c.rate*(1+share*shiftErrors*max(c.doubt()-exactEnough, 0)), soon))
}

// fallBehind ends a try that has left each replica a load above its rate. A quick HPA clears that backlog
// before it gives a measurement, and the same try would then fail again at once (TestAFailedTryEnds).
func (c *capacity) fallBehind(load float64) {
	if c.tried > c.rate && load > c.rate {
		c.tried, c.quiet, c.failures = 0, 0, c.failures+1
	}
}
