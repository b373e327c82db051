package scalers

import "time"

// Optional is a value that a broker may not know. The zero value is unknown.
type Optional[T any] struct {
	Value T
	Known bool
}

// Known returns a known value.
func Known[T any](value T) Optional[T] { return Optional[T]{Value: value, Known: true} }

// A Sample is what a broker knows about one backlog at one moment. Only Waiting
// is required. Counts are finite and not negative. A sample is not changed once
// it has been delivered.
type Sample struct {
	// Waiting is the work that a consumer would process and has not taken yet.
	Waiting float64
	// InFlight is the work taken and not finished.
	InFlight Optional[float64]
	// Stuck is work that more replicas would not move. It keeps the workload
	// awake and is not part of Backlog.
	Stuck float64

	// Arrived and Finished are running totals from any origin. They may reset.
	// One is enough, as the other follows from the change in Backlog.
	Arrived, Finished Optional[float64]
	// ArrivalRate and FinishRate, in messages a second, are for a broker that
	// gives no totals.
	ArrivalRate, FinishRate Optional[float64]

	// OldestAge is how long the oldest unfinished message has waited.
	OldestAge Optional[time.Duration]
	// Delay is how old the broker's figures already were when it answered.
	Delay time.Duration
	// HeadStart is how long before this read its request began, if it shared an earlier
	// read's. The sample expires that much sooner.
	HeadStart time.Duration
	// Outlook says whether the backlog can grow with no wake from a Pusher.
	Outlook Outlook
	// IdlePoll replaces a shorter Trigger.IdlePoll, where reads have turned out to cost the broker much.
	IdlePoll time.Duration

	// Consumers is the number attached now.
	Consumers Optional[int]
	// CountsReplicas says that a consumer here is a whole replica, so consumersPerReplica does not apply.
	CountsReplicas bool
	// Rebalancing says that consumers have paused to share out the work anew.
	Rebalancing bool
	// MaxConsumers is the most that can help. At least one is always allowed.
	MaxConsumers Optional[int]
	// EvenOver, above 0, is a number of partitions that the consumers should share evenly.
	EvenOver int
	// KeepAwake, if set, is the reason why zero replicas would be unsafe.
	KeepAwake string
	// ExtraWork asks for replicas as Backlog does, for messages that cost more than others.
	ExtraWork float64
	// Floors and Caps bound the replicas by throughput. From the first one on, the server measures the replicas.
	Floors []Floor
	Caps   []Cap

	// Partitions breaks the backlog down by partition, queue or state.
	Partitions []Partition
	// Assignor, if set, says that each of the Partitions has one consumer, which reports its
	// progress in commits. They are then listed in the same order each time, topic by topic.
	Assignor Assignor
	// Figures holds other named numbers, for Metric.Measure and explain.
	Figures map[string]float64
	// Notes are sentences for explain and the status page.
	Notes []string
	// Findings are the values of the Details that the Scaler declares.
	Findings []Finding
}

// Backlog is the work that replicas are asked for: waiting and in flight.
func (s Sample) Backlog() float64 { return s.Waiting + s.InFlight.Value }

// Empty reports whether the sample shows no work of any kind.
func (s Sample) Empty() bool { return s.Backlog()+s.Stuck == 0 && s.KeepAwake == "" }

// An Outlook sets how often an idle source is read beside its push. With the zero value, that is once in each MaxAge.
type Outlook int8

const (
	// Settled says that there is no work, and that new work will bring a wake. See Confirmer.
	Settled Outlook = iota + 1
	// Unsettled says that wakes are not enough, as when work falls due, so the source is read at Trigger.IdlePoll.
	Unsettled
)

// A Partition is one part of a backlog.
type Partition struct {
	Name    string
	Backlog float64
	// Note says why Backlog is not the plain count, if it is not.
	Note string

	// The rest is read where Sample.Assignor is set. Arrived and Finished are running totals from
	// any origin. Owner names the consumer that has the partition, and is empty if that is not known.
	Topic, Owner      string
	Arrived, Finished float64
}

// An Assignor is how a group divides partitions among its consumers. The zero value is
// a queue in which any consumer can take any message.
type Assignor int8

const (
	// Balanced gives all consumers the same number of partitions, to within one.
	Balanced Assignor = iota + 1
	// Ranges divides each topic into runs of neighbours. The first consumers get the longer runs.
	Ranges
)

// A Floor is a throughput that the consumers must reach, whatever the backlog. The
// server divides it by one replica's rate, and asks for at least one replica.
type Floor struct {
	// Rate is messages a second.
	Rate float64
	// Wake starts a workload that has no replicas. Without it, the Floor holds only while some run.
	Wake bool
	// Vital is the part of Rate below which messages are lost, and VitalEach the most of that which
	// falls to one consumer. If no count of replicas can reach them, the server says so.
	Vital, VitalEach float64
	// MaxConsumers, above 0, is the most that can help to reach it. Each takes whole shares of that many.
	MaxConsumers int
	// Goal starts a sentence that goes on "takes 40 a second".
	Goal string
}

// A Cap is a throughput that the consumers should not pass. They may always outrun arrivals.
type Cap struct {
	Rate float64
	// Name is the key that sets it, and Why goes on from that to make a sentence.
	Name, Why string
}
