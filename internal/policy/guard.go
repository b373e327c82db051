package policy

import "math"

const (
	// A trial of more replicas lasts trialTime seconds once they are ready, and the
	// next comes restTime later. If the HPA has not taken the extra replicas away
	// after longestRest, something else needs them.
	trialTime   = 90
	restTime    = 180
	longestRest = 1200
	// fairGain is the share of their due that more replicas must add to throughput.
	fairGain = 0.4
	// slowdown is the share of its healthy rate below which a replica is in trouble.
	slowdown = 0.85
)

// A guard stops adding replicas that do not help.
//
// Slower replicas need more of them, and a full database needs no more, yet both
// show as less work from each. The guard tells them apart by adding a few.
type guard struct {
	// healthy is one replica's rate when last there was no trouble.
	healthy float64
	// last is the latest throughput of this backlog, and fewer the latest with fewer replicas.
	last, fewer throughput

	// base is the count to hold and what it finishes. It is zero while nothing is held.
	base throughput
	// trial, above 0, is the count being tried.
	trial int
	// clock is the seconds of this trial or rest.
	clock float64
}

func (g *guard) holding() bool { return g.base.replicas > 0 }

// most is the cap while the guard holds.
func (g *guard) most() int { return max(g.base.replicas, g.trial) }

// clear ends a backlog, and any hold with it.
func (g *guard) clear() { *g = guard{healthy: g.healthy} }

func (g *guard) hold(base throughput, trial int) { g.base, g.trial, g.clock = base, trial, 0 }

// holdUseful holds the replicas that today's throughput takes at an earlier throughput. Those
// that run get a trial first, as they may only be warming up.
func (g *guard) holdUseful(now, earlier throughput, w Replicas) {
	useful := min(max(whole(now.rate/earlier.each()), earlier.replicas), now.replicas)
	g.hold(throughput{useful, now.rate, now.stdErr}, max(w.Desired, now.replicas))
}

// aFewMore is enough more to show in throughput, and to pass the HPA's tolerance.
func aFewMore(replicas int) int { return replicas + (replicas+6)/7 }

// stall records that the replicas finish nothing.
func (g *guard) stall(w Replicas) {
	if !g.holding() {
		g.hold(throughput{replicas: max(w.Desired, w.Ready)}, 0)
	}
	g.base.rate, g.base.stdErr = 0, 0
	g.last, g.fewer = throughput{replicas: w.Ready}, throughput{}
}

// read takes a measurement, and holds if it shows trouble.
func (g *guard) read(r measurement, w Replicas) {
	if !r.block.behind {
		g.clear()
	}
	if !r.full.Known {
		g.healthy = max(g.healthy, r.atLeast)
		return
	}
	now := r.full.Value
	if now.replicas > g.last.replicas {
		g.fewer = g.last
	}
	g.last = now
	if g.holding() {
		g.judge(now, w)
		return
	}

	gain, due, stdErr := compare(g.fewer, now)
	switch {
	case due > 0 && gain < due/2 && gain+2*stdErr < due:
		g.holdUseful(now, g.fewer, w)
	case !r.partial && now.rate+2*now.stdErr < slowdown*g.healthy*float64(now.replicas):
		g.hold(now, max(w.Desired, aFewMore(now.replicas)))
	case g.healthy == 0:
		g.healthy = now.each()
	default:
		g.healthy = max(r.atLeast, ease(g.healthy, now.each(), r.block.seconds, 300))
	}
}

// judge ends the hold if the replicas have recovered, or more of them helped.
func (g *guard) judge(now throughput, w Replicas) {
	gain, due, stdErr := compare(g.base, now)
	helped := due > 0 && gain > fairGain*due+min(2*stdErr, 0.3*due)
	switch {
	case helped && now.replicas > aFewMore(g.base.replicas) && now.each() < slowdown*g.base.each():
		g.holdUseful(now, g.base, w) // only some of them did
	case helped && now.each() > g.base.each()/slowdown && now.each() < slowdown*g.healthy:
		g.hold(now, max(w.Desired, aFewMore(now.replicas))) // they were getting better anyway
	case helped,
		due == 0 && now.each() >= slowdown*g.healthy && now.each() > 1.1*g.base.each():
		*g = guard{healthy: now.each(), last: now}
	case g.base.rate == 0:
		g.hold(now, aFewMore(now.replicas))
	case now.replicas <= g.base.replicas:
		g.base = now
	}
}

// compare returns what more replicas added to throughput, what they would have
// added at the old rate for each, and the standard error of that. All are 0 unless after has more.
func compare(before, after throughput) (gain, due, stdErr float64) {
	if before.rate == 0 || after.replicas <= before.replicas {
		return 0, 0, 0
	}
	return after.rate - before.rate, before.each() * float64(after.replicas-before.replicas), math.Hypot(before.stdErr, after.stdErr)
}

// tick moves between trials and rests. A measurement takes about readingTime seconds.
func (g *guard) tick(seconds, readingTime float64, w Replicas) {
	if !g.holding() || g.trial > 0 && w.Ready <= g.base.replicas {
		return
	}
	g.clock += seconds
	switch {
	case g.trial > 0:
		if g.clock >= max(trialTime, readingTime) {
			g.hold(g.base, 0)
		}
	case g.clock >= restTime && g.last.replicas <= g.base.replicas:
		g.hold(g.base, aFewMore(g.base.replicas))
	case g.clock >= longestRest:
		g.hold(g.last, aFewMore(g.last.replicas))
	}
}
