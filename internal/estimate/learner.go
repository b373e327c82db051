package estimate

import (
	"math"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A learner follows the consumers. A queue or a group watches their progress and makes
// measurements, from which capacity has one replica's rate, and guard the downstream's limit.
type learner struct {
	config Config
	fleet  fleet

	queue  queue
	group  group
	slopes slopes
	// uncounted is the seconds since samples had totals.
	uncounted float64

	evidence evidence
	capacity capacity
	guard    guard
	// learnedAt is when the rate or the pod template last changed.
	learnedAt time.Time

	behindFor, excused, sinceRebalance float64
	// trend averages the backlog, and finishes one replica's work.
	trend, finishes average
}

func (l *learner) inferred() bool { return l.uncounted >= countersKept }

// perReplica is how many of a sample's consumers make a replica.
func (l *learner) perReplica(s scalers.Sample) int {
	if s.CountsReplicas {
		return 1
	}
	return l.config.ConsumersPerReplica
}

// rate is what one replica is taken to finish, or 0.
func (l *learner) rate() float64 {
	if l.config.ReplicaRate > 0 {
		return l.config.ReplicaRate
	}
	return l.capacity.rate
}

// jobTime is 0 unless the rate is more than a guess.
func (l *learner) jobTime() float64 {
	if l.config.ReplicaRate == 0 && l.capacity.basis != Measured {
		return 0
	}
	return 1 / l.rate()
}

// follow takes what must not wait for a slice to end.
func (l *learner) follow(o Observation, st step, asked int) {
	s := o.Sample
	l.fleet.follow(o, st, l.perReplica(s), asked, l.capacity.basis == Measured)
	if l.capacity.adopt(l.fleet.Template) {
		l.learnedAt = o.At
	}
	if s.Assignor != 0 && !l.group.lists(s.Partitions) {
		l.group.reset(s.Partitions)
	}
	if l.uncounted += st.elapsed; s.Arrived.Known || s.Finished.Known || s.ArrivalRate.Known || s.FinishRate.Known {
		l.uncounted = 0
	}
}

// learn takes a slice, which ended with this observation.
func (l *learner) learn(st step, o Observation, arrivals Figure) {
	s, before := o.Sample, l.capacity
	ready, steadyFor := l.fleet.endSlice(st.seconds)
	l.trend.add(s.Backlog()*st.seconds, st.seconds, trendMemory)

	if l.evidence.begin(st.seconds); !l.fleet.Known {
		l.evidence.drop()
	}
	var behind bool
	switch {
	case s.Assignor != 0:
		behind = l.group.add(&l.evidence, st, s, l.rate(), ready, l.perReplica(s))
	case l.inferred() && !l.fleet.Known:
	case l.inferred():
		behind = l.slopes.add(&l.capacity, st, l.queue.follow(st, s, ready), l.fleet.Ready, s.Backlog() > 0, steadyFor >= st.seconds+s.Delay.Seconds(), l.rate())
	default:
		behind = l.queue.add(&l.evidence, st, s, ready, !s.Rebalancing && steadyFor >= st.seconds+s.Delay.Seconds()+l.jobTime())
	}
	if l.behindFor += st.seconds; !behind || ready == 0 {
		l.behindFor = 0
	}
	l.fleet.note(behind || s.Backlog() > 2*usualGap*arrivals.Value+chanceBacklog, !s.Rebalancing && (st.finished > 0 || s.Assignor == 0))
	l.excuse(st, s)

	if l.fleet.Known && !l.inferred() {
		l.measure(st, s, arrivals, ready, steadyFor)
	}
	if st.counted && !st.late {
		l.guard.listen(st, s, l.fleet.Replicas, l.jobTime())
		l.guard.tick(st.seconds, behind, l.capacity.rate)
	}
	if l.capacity.rate != before.rate || l.capacity.basis != before.basis {
		l.learnedAt = o.At
	}
}

// measure takes what a slice's evidence shows of the rate. The count of replicas has stood for steadyFor seconds.
func (l *learner) measure(st step, s scalers.Sample, arrivals Figure, ready int, steadyFor float64) {
	behind := l.behindFor > 0
	carried := l.carried(st, ready, arrivals, behind && s.Assignor != 0)
	l.capacity.atLeast(max(l.evidence.atLeast, carried), l.config.Utilization)
	if !behind {
		l.guard.Healthy = max(l.guard.Healthy, carried)
	} else if l.behindFor >= longestCommit && l.capacity.measured.count == 0 {
		l.capacity.strained = true
	}
	if behind {
		l.capacity.fallBehind(arrivals.Value / float64(ready))
	}
	if m, ok := l.evidence.close(); ok {
		steady := steadyFor >= m.seconds
		recovered := steady && l.guard.read(m, l.capacity.value(behind).Figure, l.fleet.Replicas)
		if l.capacity.measure(m, steady); recovered {
			l.capacity.set(m, max(l.capacity.rate, l.guard.Healthy))
		}
	}
	if !behind && ready > 1 && carried > 0 {
		l.probe(st.seconds, s, ready, carried)
	}
}

// probe tries a higher rate on replicas that keep up, each with carried. A step
// down takes away one of them, or gives each member of a group one more partition.
func (l *learner) probe(seconds float64, s scalers.Sample, ready int, carried float64) {
	units := ready - 1
	if s.Assignor != 0 {
		units = min(units, max(len(s.Partitions)/ready/l.perReplica(s), 1))
	}
	step := carried * (1 + 1/float64(units)) / l.config.Utilization
	soon := math.Inf(1)
	if s.Assignor != 0 {
		// A step that fails costs a group two rebalances, which is too much for one replica.
		soon = 0
		if len(s.Partitions) <= (ready-2)*(units+1)*l.perReplica(s) && !l.group.pooled {
			soon = step + l.capacity.value(false).Error
		}
	}
	l.capacity.probe(seconds, soon, probeReach*step)
}

// carried returns a rate that each replica has kept up with of late, or 0. Finished work comes in
// lumps and arrivals can outrun the replicas, so it is the lesser of the two. Where commits are
// behind, both can be too high.
func (l *learner) carried(st step, ready int, arrivals Figure, lumpy bool) float64 {
	if ready == 0 || !st.counted || st.late {
		return 0
	}
	l.finishes.add(st.finished/float64(ready), st.seconds, max(workMemory, min(messagesKept/arrivals.Value, longestMemory)))
	if lumpy || l.finishes.count*float64(ready) < fewestFinished {
		return 0
	}
	return min(l.finishes.rate(), (arrivals.Value-arrivals.Error)/float64(ready))
}

// excuse keeps count of the lag that rebalances have caused. More replicas would only cause another.
func (l *learner) excuse(st step, s scalers.Sample) {
	rebalanced := s.Rebalancing || l.group.moved // a short one falls between two samples
	if rebalanced || l.sinceRebalance == 0 && l.excused > 0 {
		l.excused += min(st.arrived, float64(l.fleet.Ready)*l.rate()*st.seconds) - st.finished
	}
	if l.sinceRebalance += st.seconds; rebalanced {
		l.sinceRebalance = 0
	}
	if l.excused = min(max(l.excused, 0), s.Backlog()); l.sinceRebalance > rebalanceGrace {
		l.excused = 0
	}
}

// complete fills in what an Estimate has beside arrivals.
func (l *learner) complete(e *Estimate, s scalers.Sample) {
	e.Fleet, e.Saturation, e.BehindFor = l.fleet.Fleet, l.guard.Saturation, l.behindFor
	e.Rate = l.capacity.value(l.behindFor > 0)
	if given := l.config.ReplicaRate; given > 0 {
		e.Rate = Rate{Basis: Given, Figure: Figure{Value: given}, Tried: given}
	}
	if e.Keep = l.fleet.Desired; l.inferred() {
		e.Inferred = true
		e.Keep, e.Arrivals = l.slopes.load(l.fleet.Fleet, l.config.Utilization, l.rate(), l.jobTime() > 0)
	} else if e.Arrivals.Known && e.Arrivals.Value.Value == 0 && s.Backlog() == 0 {
		e.Keep = 0
	}

	if s.Assignor != 0 {
		e.Partitions = l.group.partitions(s.Partitions, l.rate(), l.fleet.Ready, l.perReplica(s))
		for _, p := range e.Partitions {
			e.Backlog += p.Backlog
		}
	} else {
		// Work that the replicas may be in the middle of, or that they would have done but for a stall, is not counted.
		e.Backlog = max(l.queue.waiting(s, l.fleet.Ready)-l.guard.silence*float64(l.fleet.Ready)*l.rate(), 0)
		e.Holding = l.queue.holding(s)
	}
	if e.Excused = min(l.excused, e.Backlog); e.Excused > 0 {
		for i := range e.Partitions {
			e.Partitions[i].Backlog *= 1 - e.Excused/e.Backlog
		}
		e.Backlog -= e.Excused
	}
	e.Growing = s.Backlog() > l.trend.rate()*1.001 && (l.behindFor > 0 || s.Backlog() > 2*usualGap*e.Arrivals.Value.Value)
}
