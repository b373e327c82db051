package kafkatest

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// A state is a topic and a group at rest, and what a first read must say of them.
type state struct {
	name       string
	partitions int
	prepare    func(*Fixture)
	keys       []string
	value      float64
	active     bool
}

func logs(counts []int, commits ...int64) func(*Fixture) {
	return func(f *Fixture) {
		f.Produce(counts...)
		if commits != nil {
			f.Commit(commits...)
		}
	}
}

func trimmed(commits ...int64) func(*Fixture) {
	return func(f *Fixture) {
		logs([]int{1000}, commits...)(f)
		f.Trim(900)
	}
}

func transaction(records int, how kgo.TransactionEndTry, commit int64) func(*Fixture) {
	return func(f *Fixture) {
		f.Begin(records)(how)
		f.Commit(commit)
	}
}

func openTransaction(f *Fixture) {
	logs([]int{3}, 0)(f)
	f.Begin(100)
}

const (
	earliest = "earliest"
	reset    = "offsetResetPolicy"
	target   = "lagThreshold"
	mayMiss  = "scaleToZeroOnInvalidOffset"
	even     = "ensureEvenDistributionOfPartitions"
)

var states = []state{
	{"plain lag", 3, logs([]int{20, 0, 7}, 5, 0, 0), nil, 22, true},
	{"caught up", 2, logs([]int{4, 6}, 4, 6), nil, 0, false},
	{"at the activation threshold", 1, logs([]int{5}, 0), []string{"activationLagThreshold", "5"}, 5, false},

	{"only a commit marker is left", 1, transaction(5, kgo.TryCommit, 5), nil, 0, false},
	{"a transaction's records count and its marker does not", 1, transaction(5, kgo.TryCommit, 2), nil, 3, true},
	{"only aborted records are left", 1, transaction(100, kgo.TryAbort, 0), nil, 0, false},
	{"records among aborted ones count", 1, func(f *Fixture) {
		abort := f.Begin(40)
		f.Produce(2)
		commit := f.Begin(3)
		abort(kgo.TryAbort)
		commit(kgo.TryCommit)
		f.Commit(0)
	}, nil, 5, true},
	{"an open transaction counts", 1, openTransaction, []string{target, "500"}, 103, true},
	{"but not for read_committed", 1, openTransaction, []string{"isolationLevel", "read_committed"}, 3, true},

	{"no more replicas than partitions", 3, logs([]int{13, 13, 13}, 0, 0, 0), nil, 30, true},
	{"allowIdleConsumers", 3, logs([]int{13, 13, 13}, 0, 0, 0), []string{"allowIdleConsumers", "True"}, 39, true},
	{"limitToPartitionsWithLag", 3, logs([]int{50, 50, 0}, 0, 0, 0), []string{"limitToPartitionsWithLag", "true"}, 20, true},
	{"even distribution rounds up to a divisor", 6, logs([]int{35}, 0, 0, 0, 0, 0, 0), []string{even, "true"}, 60, true},
	{"even distribution leaves zero alone", 2, logs(nil, 0, 0), []string{even, "true"}, 0, false},
	{"partitionLimitation", 4, logs([]int{1, 2, 4, 8}, 0, 0, 0, 0), []string{"partitionLimitation", "0, 2-2000000000"}, 13, true},

	{"a commit past the end cancels nothing", 2, logs([]int{5, 50}, 100, 0), []string{target, "100"}, 50, true},
	{"a commit past the end resets to the start", 2, logs([]int{5, 50}, 100, 0), []string{target, "100", reset, earliest}, 55, true},
	{"deleted records do not count", 1, trimmed(100), []string{target, "5000", reset, earliest}, 100, true},
	{"a commit before the start is none under latest", 1, trimmed(100), []string{target, "5000"}, 1, true},
	{"a new group counts from the log's start", 1, trimmed(), []string{target, "5000", reset, earliest}, 100, true},

	{"a new latest group keeps one replica", 12, logs(nil), []string{target, "5", "activationLagThreshold", "20"}, 1, true},
	{"unless it may miss records", 2, logs([]int{9, 9}), []string{mayMiss, "true"}, 0, false},
	{"a new earliest group starts whatever that key says", 1, logs([]int{100}), []string{target, "500", reset, earliest, mayMiss, "true"}, 100, true},
	{"a new earliest group sleeps on an empty topic", 3, logs(nil), []string{reset, earliest}, 0, false},

	{"no topic and no commits keeps one replica", 3, logs([]int{10, 10, 11}), []string{"topic", "", reset, earliest, mayMiss, "true"}, 1, true},
	{"no topic means those with commits", 1, func(f *Fixture) {
		logs([]int{7}, 2)(f)
		second, unrelated := f.second(2), f.cluster.NewFixture(f.t, 1)
		logs([]int{4, 4}, 0, 1)(second)
		unrelated.Produce(50)
	}, []string{"topic", ""}, 12, true},
}

// Run checks the scaler's answers against the cluster, in parallel subtests.
func Run(t *testing.T, c Cluster) {
	RunStates(t, c)
	runStories(t, c, stories)
}

func runStories(t *testing.T, c Cluster, stories map[string]func(*testing.T, Cluster)) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, c)
		})
	}
}

// RunStates is the part of Run that takes one read of a cluster at rest.
func RunStates(t *testing.T, c Cluster) {
	for _, s := range states {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := c.NewFixture(t, s.partitions)
			s.prepare(f)
			// Each try is a first read. A second is needed only if the search for markers timed out.
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				answer := f.Probe(s.keys...).Next()
				assert.InDelta(c, s.value, answer.Value, 0)
				assert.Equal(c, s.active, answer.Active)
			}, Patience, Patience/100)
		})
	}
}

// A stock makes one test's fixtures of two partitions in batches that double. One
// conformance case takes 300, and a topic made alone takes a third of a second.
type stock struct {
	mu       sync.Mutex
	producer *kgo.Client
	spare    []*Fixture
	made     int
}

func (s *stock) take(t *testing.T, c Cluster) *Fixture {
	const partitions, largestBatch = 2, 32
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer == nil {
		s.producer = c.newProducer(t)
	}
	if len(s.spare) == 0 {
		topics := make([]string, min(max(s.made, 1), largestBatch))
		for i := range topics {
			s.spare = append(s.spare, c.newFixture(t, s.producer, 0))
			topics[i] = s.spare[i].Topic
		}
		s.made += len(topics)
		s.spare[0].create(partitions, topics...)
	}
	f := s.spare[0]
	s.spare = s.spare[1:]
	return f
}

// Harness returns the conformance suite's view of the cluster.
func (c Cluster) Harness() scalertest.Harness {
	var stocks sync.Map // by test
	return scalertest.Harness{
		Scaler: kafka.Scalers()[0],
		Pushes: true,
		// A broker answers about all backlogs in one reply, so only a whole broker can be slow.
		InOrder: true,
		NewQueue: func(t *testing.T) scalertest.Queue {
			ours, _ := stocks.LoadOrStore(t, &stock{})
			f := ours.(*stock).take(t, c)
			f.Commit(0, 0)
			return scalertest.Queue{Keys: f.Keys(), Add: func(_ *testing.T, n int) { f.Produce(n/2, n-n/2) }}
		},
		Missing: func(t *testing.T) map[string]string { return c.NewFixture(t, 0).Keys() },
		At: func(address string) map[string]string {
			return map[string]string{"bootstrapServers": address, "consumerGroup": "group", "topic": "topic"}
		},
	}
}
