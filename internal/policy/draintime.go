package policy

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// uncounted says that nothing counts the replicas, and why.
func uncounted(e estimate.Estimate) string {
	return fmt.Sprintf("nothing counts the replicas (%s)", cmp.Or(e.Uncounted, "run the server with --watch-replicas"))
}

// canDrain reports whether there is enough to work from. Otherwise the threshold applies.
func canDrain(d *Decision, e estimate.Estimate) bool {
	can := e.Fleet.Known || e.Rate.Basis == estimate.Given
	if !can {
		d.say("The threshold applies, as there is no replicaRate and %s.", uncounted(e))
	}
	return can
}

// A load is what replicas are sized for.
type load struct {
	arrivals, backlog float64
	// rate is one replica's.
	rate float64
	// seconds is the time in which the backlog should go.
	seconds float64
}

// law returns the replicas that keep up with arrivals, and those that drain the backlog.
func (r rules) law(l load) (forArrivals, forBacklog float64) {
	forBacklog = l.backlog / l.seconds / l.rate
	return l.arrivals / r.TargetUtilization / l.rate, min(forBacklog, l.backlog) // a message cannot use two replicas
}

// drain returns the replicas that drain-time mode asks for.
func (r rules) drain(d *Decision, s scalers.Sample, e estimate.Estimate) (replicas int) {
	current := e.Fleet.Desired
	if e.Rate.Basis == estimate.Unknown {
		replicas = r.feelTheWay(d, s, e)
	} else {
		replicas = r.size(d, s, e)
	}
	switch inHand := min(e.Holding, current); {
	case !e.Fleet.Known:
	case !e.Arrivals.Known && !e.Inferred && replicas <= current && current > 0:
		d.say("The arrival rate is not known yet, so the workload keeps its %v.", replicaCount(current))
		replicas, d.Active = current, true
	case replicas < inHand && s.InFlight.Value > float64(replicas)*e.Rate.Value*r.TargetDrainTime.Seconds():
		d.say("Replicas that have work in hand are kept.")
		replicas = inHand
	case e.Inferred && replicas > 1:
		d.Active = true // an empty queue may be a busy one
	}
	if s.Backlog() > 0 {
		return max(replicas, 1)
	}
	return replicas
}

// feelTheWay stands in for the law while a replica's rate is unknown.
func (r rules) feelTheWay(d *Decision, s scalers.Sample, e estimate.Estimate) int {
	f := e.Fleet
	if e.BehindFor < patience || f.Ready == 0 {
		d.say("A replica's rate is not known yet, so none is added unless messages wait for those that run.")
		return e.Keep
	}
	f.Working = max(f.Working, 1)
	replicas := max(min(provenNeed(f), f.Ready+whole(s.Waiting)), f.Desired)
	d.say("A replica's rate is not known yet. Messages wait for %v, so %d are asked for.", replicaCount(f.Working), replicas)
	return replicas
}

// size applies the law, and moves from the count that runs only as far as the evidence goes.
func (r rules) size(d *Decision, s scalers.Sample, e estimate.Estimate) int {
	f, drainTime := e.Fleet, r.TargetDrainTime.Seconds()
	// New pods get less than the whole time. Some of the replicas are old, so half of a start is taken off.
	likely := load{e.Arrivals.Value.Value, e.Backlog + s.ExtraWork, e.Rate.Tried, drainTime - min(f.Startup, drainTime)/2}
	if e.Saturation.Phase == estimate.Stalled {
		likely.backlog = s.Backlog() // the guard decides
	}
	meanwhile := arrivingMeanwhile(likely, f)
	likely.backlog += meanwhile
	r.explainLaw(d, likely, meanwhile, e)
	replicas := r.replicas(d, likely, s, e, math.MaxInt)
	if !f.Known {
		return replicas
	}

	// The HPA keeps its highest recommendation for minutes, so a count that is too high is dear.
	sure, why := likely, "the rates may be a little off"
	most, reason := r.wakeBound(likely, s, e)
	var held int
	if replicas > f.Desired {
		if !standing(e) {
			sure.arrivals = max(sure.arrivals-2*e.Arrivals.Value.Error, 0)
		}
		if e.Rate.Basis == estimate.Guessed {
			if sure.rate *= 1 + guessDoubt; !surged(e) && !standing(e) { // those that run may well be enough for arrivals
				sure.rate = max(sure.rate, sure.arrivals/r.TargetUtilization/float64(max(f.Desired, 1)))
			}
		}
		held = min(max(r.replicas(&Decision{}, sure, s, e, most), f.Desired), replicas)
		// A busy member's queue comes and goes by chance. Those that run need no start, and may use all of their headroom.
		flatOut := load{sure.arrivals * r.memberLimit(), e.Backlog + s.ExtraWork, sure.rate, drainTime}
		if len(e.Partitions) > 0 && !standing(e) && s.Backlog() <= chanceSeconds*sure.arrivals && r.replicas(&Decision{}, flatOut, s, e, most) <= f.Desired {
			held, why = f.Desired, "those that run can drain the backlog in time"
		}
	} else {
		precise := preciseRate
		if len(e.Partitions) > 0 {
			precise = preciseGroupRate
		}
		sure.rate -= min(max(e.Rate.Error-precise*e.Rate.Value, 0), sure.rate/2)
		held = max(min(r.replicas(&Decision{}, sure, s, e, most), f.Desired), min(replicas, most))
	}
	if most < replicas {
		held, why = min(held, max(most, r.replicas(&Decision{}, load{sure.arrivals, 0, sure.rate, drainTime}, s, e, 0))), reason
	}
	if most, reason := step(e); most < held {
		held, why = most, reason
	}
	if held != replicas {
		d.say("That is held to %v for now, as %s.", replicaCount(held), why)
	}
	return held
}

// arrivingMeanwhile is what will join the backlog before a replica that is asked for now can start.
func arrivingMeanwhile(l load, f estimate.Fleet) float64 {
	var first float64 // until those that are starting are ready
	if f.Ready < f.Desired {
		first = max(f.Startup-f.Waited, 0)
	}
	return max(l.arrivals-float64(f.Ready)*l.rate, 0)*first + max(l.arrivals-float64(f.Desired)*l.rate, 0)*(f.Startup-first)
}

// replicas returns the count for a load. With partitions it is a useful one, and passes most only to keep up.
func (r rules) replicas(d *Decision, l load, s scalers.Sample, e estimate.Estimate, most int) int {
	forArrivals, forBacklog := r.law(l)
	if len(e.Partitions) == 0 || forArrivals+forBacklog == 0 {
		return whole(forArrivals + forBacklog)
	}
	return r.group(l, s, e).size(d, forArrivals, forBacklog, most)
}

func (r rules) explainLaw(d *Decision, l load, meanwhile float64, e estimate.Estimate) {
	origin := map[estimate.Basis]string{estimate.Given: "given", estimate.Measured: "learned", estimate.Guessed: "estimated, until a backlog shows more"}
	d.say("One replica finishes %v messages a second (%s).", figure(e.Rate.Value), origin[e.Rate.Basis])
	if l.rate > 1.005*e.Rate.Value {
		d.say("That is taken as %v, to find out whether replicas have become faster.", figure(l.rate))
	}
	if e.Inferred && !e.Fleet.Known {
		d.say("Arrivals are unknown, as the broker gives no totals and %s.", uncounted(e))
	} else if e.Inferred {
		d.say("The broker gives no totals, so arrivals are worked out from the backlog, and taken to fall while there is none.")
	}
	forArrivals, forBacklog := r.law(l)
	d.say("Arrivals of %v a second need %v replicas, and draining a backlog of %v in %v needs %v more.",
		figure(l.arrivals), figure(forArrivals), figure(l.backlog), time.Duration(l.seconds*float64(time.Second)).Round(time.Second/10), figure(forBacklog))
	if meanwhile >= 1 {
		d.say("That backlog includes %v that will arrive in the %v s that a pod takes to start.", figure(math.Round(meanwhile)), figure(math.Round(e.Fleet.Startup)))
	}
	if e.Excused >= 1 {
		d.say("It leaves out %v that a rebalance held up.", figure(math.Round(e.Excused)))
	}
}
