package policy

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
