package simulate

import (
	"math/rand/v2"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Consumers says how the replicas take and finish messages. With neither Partitions
// nor RandomJobs, messages are a fluid. Otherwise they come one by one, at random.
type Consumers struct {
	// Partitions, above 0, makes the replicas a Kafka group. Skew gives some partitions
	// their share of the arrivals, and the others divide the rest.
	Partitions int
	Skew       map[int]float64
	// Cooperative picks the cooperative-sticky assignor over range.
	Cooperative bool
	// PollRecords is the most records in a batch. A member commits and rebalances only between batches.
	PollRecords int
	// A member commits each CommitInterval, and hears of a rebalance within Heartbeat.
	CommitInterval, Heartbeat time.Duration

	// RandomJobs makes the time of a message exponential, and not fixed.
	RandomJobs bool
	// NoCounters has the broker show only a backlog.
	NoCounters bool
	Seed       uint64
}

// Discrete reports whether each message is played, so that the time taken grows with their number.
func (c Consumers) Discrete() bool { return c.Partitions > 0 || c.RandomJobs }

// A broker is the messages and the consumers that take them.
type broker interface {
	// tick plays the second that starts at now.
	tick(now int, arrivals float64, ready int)
	backlog() float64
	sample() scalers.Sample
	// end records the messages that are left as having waited until now.
	end(now int)
}

// capacity gives the messages a second that so many busy replicas finish together.
type capacity func(second, busy int) float64

func (c Consumers) broker(load Load, capacity capacity, w *waits) broker {
	// Arrivals have a generator of their own, so that they are the same for every policy.
	j := jobs{capacity: capacity, waits: w, varied: c.RandomJobs, producer: rand.New(rand.NewPCG(c.Seed, 1)), chance: rand.New(rand.NewPCG(c.Seed, 2))}
	switch {
	case c.Partitions > 0:
		return newGroup(c, j)
	case c.RandomJobs:
		return &workers{jobs: j}
	}
	return &fluid{capacity: capacity, waits: w, replay: load.Arrivals(), head: -1}
}

// jobs draws when single messages arrive, and how long they take.
type jobs struct {
	capacity         capacity
	waits            *waits
	varied           bool
	producer, chance *rand.Rand
	// due is how many messages' worth of load must pass before the next arrives.
	due float64
}

// arrive yields the times of a second's messages, in order.
func (j *jobs) arrive(now int, mean float64, yield func(at float64)) {
	for ; j.due < mean; j.due += j.producer.ExpFloat64() {
		yield(float64(now) + j.due/mean)
	}
	j.due -= mean
}

// pace returns the mean time of a message in this second, or false if none can finish.
func (j *jobs) pace(now, busy int) (seconds float64, ok bool) {
	busy = max(busy, 1)
	capacity := j.capacity(now, busy)
	return float64(busy) / capacity, capacity > 0
}

// handle starts a message, and returns when it will be done.
func (j *jobs) handle(arrived, now, pace float64) float64 {
	if j.waits.add(arrived, now, 1); j.varied {
		pace *= j.chance.ExpFloat64()
	}
	return now + pace
}
