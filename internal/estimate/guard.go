package estimate

import (
	"math"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Phase is what is known of the downstream.
type Phase int8

// The phases.
const (
	Free Phase = iota
	// Trying is a trial of a few more replicas, since each finishes less than it did.
	Trying
	// Full follows a trial in which they did not raise throughput.
	Full
	// Stalled is replicas that have work and finish none.
	Stalled
)

// Saturation is how many replicas are of use to the downstream.
type Saturation struct {
	Phase Phase
	// Most is that count, unless Phase is Free. Throughput is what they finish together.
	Most       int
	Throughput float64
	// Healthy is one replica's rate when last there was no trouble.
	Healthy float64
}

// A guard tells slower replicas, which need more of them, from a full database, which needs
// no more. Both show as less work from each, so it adds a few and looks at the total.
type guard struct {
	Saturation
	// now is measured at the present count, and base at the one that it is compared with.
	// latest is the end of now.
	now, base, latest throughput
	// clock is the seconds of this trial or rest.
	clock float64
	// silence is the seconds for which replicas with work have finished none, and usualSilence the longest of late.
	silence, usualSilence float64
}

type throughput struct {
	measurement
	replicas int
}

func (t throughput) total() float64 { return t.rate() * float64(t.replicas) }

// since returns the change from an earlier throughput.
func (t throughput) since(earlier throughput) Figure {
	return Figure{t.total() - earlier.total(), math.Hypot(t.total()*t.spread(), earlier.total()*earlier.spread())}
}

// aFewMore is enough more to show in throughput, and to pass the HPA's tolerance.
func aFewMore(replicas int) int { return replicas + (replicas+6)/7 }

func (g *guard) enter(phase Phase, most int) {
	g.Phase, g.Most, g.Throughput, g.clock = phase, most, g.now.total(), 0
}

// read takes a measurement at a steady count of replicas, and reports whether it
// shows the end of the trouble. rate was one replica's before it.
func (g *guard) read(m measurement, rate Figure, w Replicas) (recovered bool) {
	if g.Phase == Free {
		g.Healthy = max(g.Healthy, rate.Value-2*rate.Error)
	}
	if g.now.replicas != w.Ready {
		if g.Phase == Free {
			g.base = g.now
		}
		g.now, g.latest = throughput{replicas: w.Ready}, throughput{replicas: w.Ready}
	}
	g.latest.merge(m, shortestRun)
	if change := g.latest.since(g.now); math.Abs(change.Value) > 2*change.Error+(1-slowdown)/2*g.now.total() {
		g.now, recovered = throughput{replicas: w.Ready}, change.Value > 0
	}
	if g.now.merge(m, restTime); g.base.replicas == w.Ready {
		g.base = g.now
	}
	if g.Phase != Free && (recovered || g.latest.rate()*(1-g.latest.spread()) >= slowdown*g.Healthy) {
		g.enter(Free, 0)
		return true
	}

	switch gain := g.gain(); {
	case g.Phase != Free && gain.Value-2*gain.Error > 1/slowdown: // more than the new replicas could have added
		g.enter(Free, 0)
		return true
	case g.Phase != Free && gain.Value-2*gain.Error > fairGain:
		g.Healthy = g.now.rate()
		g.enter(Free, 0)
	case g.Phase != Free, g.now.rate()*(1+2*g.now.spread()) >= slowdown*g.Healthy:
	// If more replicas have just come and the total has neither fallen nor kept pace, they are the trial.
	case g.base.count > 0 && g.base.replicas < w.Ready && g.now.total() >= slowdown*g.base.total() && gain.Value < fairGain:
		g.enter(Trying, w.Desired)
	default:
		g.base = g.now
		g.enter(Trying, max(w.Desired, aFewMore(w.Ready)))
	}
	return false
}

// gain is the change in throughput since base, as a share of what the change in replicas should have made.
func (g *guard) gain() Figure {
	due := g.base.rate() * float64(g.now.replicas-g.base.replicas)
	if due == 0 || g.now.count == 0 {
		return Figure{}
	}
	change := g.now.since(g.base)
	return Figure{change.Value / due, change.Error / math.Abs(due)}
}

// tick ends trials and rests. rate is one replica's.
func (g *guard) tick(seconds float64, behind bool, rate float64) {
	if g.Phase != Trying || g.now.replicas >= g.Most {
		g.clock += seconds
	}
	switch gain := g.gain(); {
	case g.Phase == Stalled:
		if g.Most = g.base.replicas; math.Mod(g.clock, restTime+trialTime) >= restTime {
			g.Most = aFewMore(g.Most)
		}
	case !behind:
		g.now, g.base = throughput{}, throughput{}
		g.enter(Free, 0)
		fallthrough
	case g.Phase == Free:
		g.Healthy -= max(g.Healthy-rate, 0) * -math.Expm1(-seconds/healthyMemory)
	case g.Phase == Full:
		if g.clock >= restTime {
			g.base = g.now
			g.enter(Trying, aFewMore(g.Most))
		}
	case g.clock < trialTime:
	case math.Abs(gain.Value-fairGain) < gain.Error: // too close to call
		g.enter(Trying, aFewMore(g.Most))
	case gain.Value > fairGain:
		g.Healthy = g.now.rate()
		g.enter(Free, 0)
	default:
		useful := math.Round(g.now.total() / g.Healthy)
		most := int(min(useful+max(useful*spareShare, spareReplicas), float64(max(g.base.replicas, 1))))
		g.base = g.now
		g.enter(Full, max(most, int(useful)+1))
	}
}

// listen watches for a stall. jobTime is 0 if it is not known.
func (g *guard) listen(st step, s scalers.Sample, w Replicas, jobTime float64) {
	g.usualSilence *= math.Exp(-st.seconds / healthyMemory)
	if st.finished > 0 || s.Backlog() == 0 || w.Ready == 0 {
		if g.Phase == Stalled {
			g.enter(Free, 0)
		} else if st.finished > 0 {
			g.usualSilence = max(g.usualSilence, g.silence)
		}
		g.silence = 0
		return
	}
	// Until a first job has ended, one that is in hand may be a long one.
	patient := s.Rebalancing && g.silence < rebalanceGrace || jobTime == 0 && s.InFlight.Value > 0 && g.silence < longestJob
	if g.silence += st.seconds; g.Phase != Stalled && !patient && g.silence >= max(shortestStall, 2.5*g.usualSilence, 3*jobTime) {
		g.now, g.base = throughput{}, throughput{replicas: w.Desired}
		g.enter(Stalled, w.Desired)
	}
}
