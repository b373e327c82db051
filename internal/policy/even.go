package policy

import "github.com/backlog-scaler/backlog-scaler/scalers"

func (r rules) replicasFor(consumers int) int {
	return whole(float64(consumers) / float64(r.ConsumersPerReplica))
}

// fitConsumers asks only for replicas that would get a share of the work.
func (r rules) fitConsumers(d *Decision, want *demand, s scalers.Sample) {
	if n := want.replicas(); n > 0 && s.EvenOver > 0 {
		even := evenShares{s.EvenOver, r.ConsumersPerReplica}.atLeast(n)
		want.set(even)
		if even > n {
			d.say("That is rounded up to %v, to share %d partitions evenly.", replicaCount(even), s.EvenOver)
		} else if even < n {
			d.Limit = LimitConsumers
			d.say("No more than %v can share %d partitions evenly.", replicaCount(even), s.EvenOver)
		}
	}
	if most := s.MaxConsumers; most.Known && d.limit(want, r.replicasFor(most.Value), LimitConsumers) {
		d.say("No more than %v can take work from this source.", replicaCount(want.replicas()))
	}
}

// keepEven rounds down what a cap has left. It spares the guard's trials, which add only a few replicas.
func (r rules) keepEven(d *Decision, want *demand, s scalers.Sample) {
	if n := want.replicas(); n > 0 && s.EvenOver > 0 && d.Limit != LimitNoGain {
		if even := (evenShares{s.EvenOver, r.ConsumersPerReplica}).atMost(n); even < n {
			want.set(even)
			d.say("That is rounded down to %v, to share %d partitions evenly.", replicaCount(even), s.EvenOver)
		}
	}
}

// evenShares finds the replica counts at which every consumer gets the same number
// of partitions. Two more count as even: a single replica, and the count that gives
// each partition its own consumer.
type evenShares struct {
	partitions, perReplica int
}

func (e evenShares) most() int { return (e.partitions + e.perReplica - 1) / e.perReplica }

// counts yields them, in no order.
func (e evenShares) counts(yield func(int) bool) {
	if !yield(1) || !yield(e.most()) || e.partitions%e.perReplica != 0 {
		return
	}
	for low, total := 1, e.partitions/e.perReplica; low*low <= total; low++ {
		if total%low == 0 && (!yield(low) || !yield(total/low)) {
			return
		}
	}
}

// atLeast returns the least even count from n on, or else the greatest.
func (e evenShares) atLeast(n int) int {
	best := e.most()
	for count := range e.counts {
		if count >= n {
			best = min(best, count)
		}
	}
	return best
}

// atMost returns the greatest even count up to n, which is at least 1.
func (e evenShares) atMost(n int) (best int) {
	for count := range e.counts {
		if count <= n {
			best = max(best, count)
		}
	}
	return best
}
