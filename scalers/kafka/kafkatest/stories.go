package kafkatest

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// stories are the cases in which something changes between reads.
var stories = map[string]func(*testing.T, Cluster){
	"lag in seconds": lagInSeconds,
	"lag in seconds of records that come with old timestamps": backdatedRecords,
	"deletion by time wakes":                                  deletionByTime,
	"deletion by size wakes":                                  deletionBySize,
	"lost records are counted once":                           lostRecords,
	"a list of topics":                                        topicList,
	"a pattern sees new topics":                               topicPattern,
	"the cap follows the assignor":                            capFollowsTheAssignor,
	"a missing topic is an error and is not created":          missingTopic,
	"a topic is deleted and made again":                       topicMadeAgain,
	"partitions are added":                                    partitionsAdded,
	"a marker appears after the consumer caught up":           lateMarker,
	"persistent lag needs time and consumers":                 persistentLag,
	"totals follow records and commits":                       totals,
	"members of a classic group":                              classicMembers,
	"push wakes for each partition and again":                 pushWakes,
	"push wakes when a transaction commits":                   pushOnCommit,
	"a member's topic counts before its first commit":         func(t *testing.T, c Cluster) { assignedTopic(t, c) },
	"a topic that the members have dropped does not":          func(t *testing.T, c Cluster) { abandonedTopic(t, c) },
	"a member subscribes to a topic that is missing":          missingSubscription,
	"a group of workers is an error":                          workerGroup,
	"a new client goes on where the last left off":            rarePolls,
	"many aborted records behind a member":                    abortedBehindAMember,
}

func missingTopic(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 0)
	p := f.Probe("fullMetadata", "false")
	for range 3 {
		require.ErrorContains(t, p.AwaitError("does not exist"), f.Topic)
	}
	topics, err := f.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	assert.False(t, topics.Has(f.Topic))

	f.Create(1)
	logs([]int{3}, 0)(f)
	p.AwaitBacklog(3)
}

func topicMadeAgain(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	logs([]int{50}, 10)(f)
	p := f.Probe(reset, earliest)
	before := p.AwaitBacklog(40).Sample
	f.Delete()
	require.Error(t, p.AwaitError("does not exist"))

	f.Create(3)
	logs([]int{70, 2, 3}, 0, 0, 0)(f)
	after := p.AwaitBacklog(75).Sample
	assert.Equal(t, before.Arrived, after.Arrived, "another log's offsets are no advance")
	assert.Equal(t, before.Finished, after.Finished)
}

func partitionsAdded(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	p := f.Probe(reset, earliest)
	p.AwaitBacklog(0)
	_, err := f.Admin.UpdatePartitions(t.Context(), 2, f.Topic)
	require.NoError(t, err)
	Eventually(t, func() error {
		record := &kgo.Record{Topic: f.Topic, Partition: 1}
		return c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), record).FirstErr()
	})
	assert.Equal(t, scalers.Known(2), p.AwaitBacklog(1).Sample.MaxConsumers)
}

func lateMarker(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Commit(0)
	p := f.Probe()
	end := f.Begin(5)
	p.AwaitBacklog(5)
	f.Commit(5)
	p.AwaitBacklog(0)
	end(kgo.TryCommit)
	assert.Contains(t, p.AwaitBacklog(0).Sample.Partitions[0].Note, "transaction markers")

	f.Produce(2)
	assert.InDelta(t, 2, p.Next().Sample.Backlog(), 0, "the marker is remembered, and hides no record")
}

func persistentLag(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	logs([]int{1000}, 0)(f)
	keys := []string{"excludePersistentLag", "true", target, "5000"}
	patient, hasty := f.Probe(keys...), f.Probe(append(keys, "persistentLagWindow", "1s")...)
	patient.AwaitBacklog(1000)
	hasty.AwaitBacklog(1000)
	time.Sleep(1200 * time.Millisecond)
	assert.InDelta(t, 1000, hasty.Next().Value, 0, "with no consumer, nothing has had a chance to move")

	member := f.Join()
	answer := hasty.AwaitBacklog(0)
	assert.InDelta(t, 1000, answer.Sample.Stuck, 0)
	assert.True(t, answer.Active)
	assert.InDelta(t, 1000, patient.Next().Value, 0)

	Eventually(t, func() error {
		return member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...)
	})
	answer = hasty.Next()
	assert.Zero(t, answer.Sample.Stuck)
	assert.InDelta(t, 999, answer.Value, 5)
}

func totals(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 2)
	f.Produce(500, 500)
	named, all := f.Probe(reset, earliest), f.Probe("topic", "")
	expect := func(p Probe, backlog, arrived, finished float64) {
		t.Helper()
		sample := p.AwaitBacklog(backlog).Sample
		assert.Equal(t, scalers.Known(arrived), sample.Arrived)
		assert.Equal(t, scalers.Known(finished), sample.Finished)
	}
	expect(named, 1000, 0, 0)
	expect(all, 0, 0, 0)

	f.Commit(400, 400) // the first commits, and for one trigger its first topic
	expect(named, 200, 0, 0)
	expect(all, 200, 0, 0)

	f.Produce(30, 0)
	f.Commit(410, 402)
	expect(named, 218, 30, 12)
	expect(all, 218, 30, 12)

	f.Commit(0, 402) // a rewind
	expect(named, 628, 30, 12)
}

func classicMembers(t *testing.T, c Cluster) {
	for assignor, balancer := range map[scalers.Assignor]kgo.GroupBalancer{scalers.Ranges: kgo.RangeBalancer(), scalers.Balanced: kgo.CooperativeStickyBalancer()} {
		assert.Equal(t, assignor, members(t, c, kgo.Balancers(balancer)).Probe().Next().Sample.Assignor)
	}
}

func newProtocolMembers(t *testing.T, c Cluster) {
	f := members(t, c, kgo.ServerSideBalancer())
	described, err := f.Admin.DescribeConsumerGroups(t.Context(), f.Group)
	require.NoError(t, err)
	assert.Len(t, described[f.Group].Members, 2, "the group must really be of the new kind")
}

func members(t *testing.T, c Cluster, options ...kgo.Opt) *Fixture {
	f := c.NewFixture(t, 4)
	logs([]int{3, 4}, 0, 0, 0, 0)(f)
	p := f.Probe()
	expect := func(count int) {
		t.Helper()
		p.Await(func(t assert.TestingT, a scalertest.Answer) {
			assert.Equal(t, scalers.Known(count), a.Sample.Consumers)
			assert.False(t, a.Sample.Rebalancing)
			assert.InDelta(t, 7, a.Sample.Backlog(), 0)
			owned := map[string]int{}
			for _, part := range a.Sample.Partitions {
				owned[part.Owner]++
				assert.InDelta(t, part.Backlog, part.Arrived-part.Finished, 0)
			}
			assert.Equal(t, map[int][]int{0: {4}, 2: {2, 2}}[count], slices.Collect(maps.Values(owned)))
			assert.Equal(t, count == 0, owned[""] > 0)
		})
	}
	expect(0)
	options = append(options, kgo.HeartbeatInterval(200*time.Millisecond))
	f.Join(options...)
	f.Join(options...)
	expect(2)
	return f
}

// WithoutRead checks a login that may describe topics and groups, and no more.
// login is pairs of keys and values.
func WithoutRead(t *testing.T, c Cluster, login ...string) {
	f := c.NewFixture(t, 1)
	transaction(5, kgo.TryCommit, 2)(f)
	p := f.Probe(login...)
	assert.Contains(t, p.AwaitBacklog(4).Sample.Partitions[0].Note, "Read permission", "three records and a marker")

	p.Await(func(t assert.TestingT, a scalertest.Answer) {
		assert.Contains(t, strings.Join(a.Sample.Notes, " "), "lacks the DescribeConfigs permission")
		assert.False(t, Finding(a.Sample, "deletionSeconds").Known)
		assert.True(t, a.Sample.OldestAge.Known)
	})

	client, err := p.Client(t.Context())
	require.NoError(t, err)
	_, err = client.(scalers.Pusher).Push(p.Parsed.Source, func() {}, func(error) {})
	require.ErrorContains(t, err, "Read permission", "the server must be told to poll")
	f.Produce(10)
	p.AwaitBacklog(14)
}

// Wakes subscribes to the probe's source, which must have been read, until the test ends.
func (p Probe) Wakes() <-chan struct{} {
	p.t.Helper()
	client, err := p.Client(p.t.Context())
	require.NoError(p.t, err)
	woken := make(chan struct{}, 1)
	stop, err := client.(scalers.Pusher).Push(p.Parsed.Source, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}, func(error) {})
	require.NoError(p.t, err)
	p.t.Cleanup(stop)
	return woken
}

// AwaitWake reads after each wake, and only then, until it finds the backlog.
func (p Probe) AwaitWake(woken <-chan struct{}, want float64) {
	p.t.Helper()
	for deadline := time.After(Patience); ; {
		select {
		case <-woken:
			if p.Next().Sample.Backlog() == want {
				return
			}
		case <-deadline:
			p.t.Fatalf("no wake led to a backlog of %v", want)
		}
	}
}

func pushWakes(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 3)
	f.Commit(0, 0, 0)
	p := f.Probe()
	p.AwaitBacklog(0)
	woken := p.Wakes()
	select {
	case <-woken:
		t.Fatal("a wake came with no record")
	case <-time.After(700 * time.Millisecond):
	}
	for i, counts := range [][]int{{0, 0, 1}, {0, 1}, {1}, {1}, {0, 0, 1}} {
		f.Produce(counts...)
		p.AwaitWake(woken, float64(i+1))
	}
}

func pushOnCommit(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Commit(0)
	end := f.Begin(4)
	p := f.Probe("isolationLevel", "read_committed")
	p.AwaitBacklog(0)
	woken := p.Wakes()
	end(kgo.TryCommit)
	p.AwaitWake(woken, 5) // the marker counts until the lag has stood still
	p.AwaitBacklog(4)
}
