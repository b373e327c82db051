package kafkatest

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// The cases in this file take a cluster whose Keys lead through a Tap that nothing else uses.

// Distant returns a scalertest.Harness's Distant.
func (c Cluster) Distant(tap *Tap) func(*testing.T, func(string) string) scalertest.Queue {
	return func(t *testing.T, relay func(string) string) scalertest.Queue {
		tap.Via(relay)
		return c.Harness().NewQueue(t)
	}
}

// FarAway checks that a login outlives the read that began it, that reads which
// run out of time cost no socket, and that reads then succeed in the usual time.
func FarAway(t *testing.T, c Cluster, tap *Tap) {
	f := c.NewFixture(t, 3)
	logs([]int{100, 200, 300}, 0, 0, 0)(f)
	relays := map[string]string{}
	for _, address := range tap.brokers {
		relays[address] = scalertest.Relay(t, address, 500*time.Millisecond)
	}
	tap.Via(func(address string) string { return relays[address] })
	p := f.Probe("isolationLevel", "read_committed")
	var client scalers.Client
	Eventually(t, func() (err error) {
		client, err = p.Client(t.Context())
		return err
	})
	closed := tap.Closed.Load()
	read := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		_, err := client.Read(ctx, p.Parsed.Source)
		return err
	}
	// A login takes six round trips, and these reads allow fewer.
	Eventually(t, func() error { return read(2900 * time.Millisecond) })
	for range 3 {
		require.Error(t, read(100*time.Millisecond))
	}
	f.Produce(1)
	p.AwaitBacklog(601)
	assert.Equal(t, closed, tap.Closed.Load(), "sockets closed")
}

// ProduceKiB appends so many records of 1 KiB, which do not compress, to each of the first partitions.
func (f *Fixture) ProduceKiB(partitions, count int) {
	f.t.Helper()
	client := f.cluster.Client(f.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(count))
	value := make([]byte, 1<<10)
	_, _ = rand.Read(value) // never fails
	for partition := range int32(partitions) {
		result := kgo.AbortingFirstErrPromise(client)
		for range count {
			client.Produce(f.t.Context(), &kgo.Record{Topic: f.Topic, Partition: partition, Value: value}, result.Promise())
		}
		require.NoError(f.t, client.Flush(f.t.Context()))
		require.NoError(f.t, result.Err())
	}
}

// SlowDrain checks that the search for markers reads under 1% of what a consumer
// does, while that drains 24 partitions which each start so far behind. Every other
// sample finds the commits where they were, as it does between a client's commits.
func SlowDrain(t *testing.T, c Cluster, tap *Tap, behind int) {
	const partitions, commits = 24, 12
	f := c.NewFixture(t, partitions)
	f.ProduceKiB(partitions, behind)
	f.Commit(make([]int64, partitions)...)
	member := f.Join(kgo.FetchMaxBytes(2 << 20))
	f.awaitMembers(1)

	p, left, consumed := f.Probe(), partitions*behind, 0
	for range commits {
		for quota := partitions * behind / 4 / commits; quota > 0; {
			records := member.PollRecords(t.Context(), quota).Records()
			Eventually(t, func() error { return member.CommitRecords(t.Context(), records...) })
			quota, left, consumed = quota-len(records), left-len(records), consumed+len(records)<<10
		}
		p.AwaitBacklog(float64(left))
		p.AwaitBacklog(float64(left))
	}
	t.Logf("the consumer read %d bytes of values, and the scaler %d bytes in all", consumed, tap.Bytes.Load())
	assert.Less(t, tap.Bytes.Load(), int64(consumed/100))
}

// Reauthentication checks that reads and push keep their sockets on brokers whose logins expire after lifetime.
func Reauthentication(t *testing.T, c Cluster, tap *Tap, lifetime time.Duration) {
	f := c.NewFixture(t, 1)
	f.Commit(0)
	p := f.Probe()
	p.AwaitBacklog(0)
	woken, backlog := p.Wakes(), 0.0
	// A machine that stalls can let a login lapse, and then there is another try.
	Eventually(t, func() error {
		before := tap.Closed.Load()
		for range 5 {
			time.Sleep(lifetime / 2)
			f.Produce(1)
			backlog++
			p.AwaitWake(woken, backlog)
		}
		if closed := tap.Closed.Load() - before; closed > 0 {
			return fmt.Errorf("%d sockets were closed in over two lifetimes", closed)
		}
		return nil
	})
}
