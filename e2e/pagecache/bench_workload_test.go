package pagecache

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// The cache turns over in minutes here, so the stand-in HPA and pods are quick too.
const (
	syncPeriod    = 5 * time.Second
	podStart      = 5 * time.Second
	stabilisation = 12 // syncs
	commitPeriod  = 5 * time.Second
)

// fetch has the broker send records, and returns how many. It leaves them undecoded.
func (t *topic) fetch(ctx context.Context, client *kgo.Client, partition int, offset, records int64) (int64, error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = int32(partition), offset, int32(records*t.batchBytes)
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	reply, err := request.RequestWith(ctx, client.Broker(0))
	if err != nil {
		return 0, err
	} else if len(reply.Topics) == 0 {
		return 0, fmt.Errorf("fetching %s: error %d", t.name, reply.ErrorCode)
	}
	got := reply.Topics[0].Partitions[0]
	return int64(len(got.RecordBatches)) / t.batchBytes, kerr.ErrorForCode(got.ErrorCode)
}

// A workload is a consumer group that our server scales, through a stand-in for
// the HPA. Each replica is a real member that finishes replicaRate records a second.
type workload struct {
	*topic
	rig   *rig
	b     *testing.B
	group string
	next  []atomic.Int64

	replicas []func()
	// seenCold has the partition and offset of unread records that the kernel
	// lacked, and fromDisk adds up their bytes as they are fetched.
	seenCold           sync.Map
	fromDisk, finished atomic.Int64
	count              atomic.Int64
	replicaSeconds     float64
	stop               func()
}

const replicaRate, recordsPerFetch = 10, 4

func startWorkload(b *testing.B, r *rig, t *topic, group string, keys map[string]string) *workload {
	w := &workload{topic: t, rig: r, b: b, group: group, next: make([]atomic.Int64, t.partitions)}
	t.commit(b, r.Kafka, group, 0)
	keda, ref := harness.Dial(b, r.server.Addr), r.ref(group, t, keys)

	var wishes []int
	began, last := time.Now(), time.Now()
	stop := every(b, syncPeriod, func(ctx context.Context) error {
		now := len(w.replicas)
		w.replicaSeconds, last = w.replicaSeconds+float64(now)*time.Since(last).Seconds(), time.Now()
		wish := now // the HPA holds through an error
		if answer, err := keda.Evaluate(ctx, ref); err == nil {
			wish = max(answer.Replicas(), 1)
		} else if ctx.Err() == nil {
			progress("%s: %v", group, err)
		}
		wishes = append(wishes, wish)
		want := min(slices.Max(wishes[max(len(wishes)-stabilisation, 0):]), max(wish, now), max(2*now, now+4))
		w.scale(want)
		r.history.add(group+" lag", began, float64(w.lag()))
		r.history.add(group+" replicas", began, float64(want))
		return nil
	})
	w.stop = sync.OnceFunc(func() { stop(); w.scale(0) })
	b.Cleanup(w.stop)
	return w
}

func (w *workload) lag() int64 { return w.sent.Load() - w.finished.Load() }

func (w *workload) scale(want int) {
	for len(w.replicas) < want {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			if err := w.replica(ctx); ctx.Err() == nil {
				assert.NoError(w.b, err)
			}
		})
		w.replicas = append(w.replicas, func() { cancel(); running.Wait() })
	}
	var stopping sync.WaitGroup
	for _, stop := range w.replicas[want:] {
		stopping.Go(stop)
	}
	stopping.Wait()
	w.replicas = w.replicas[:want]
	w.count.Store(int64(want))
}

func (w *workload) replica(ctx context.Context) error {
	kit.Sleep(ctx, podStart)
	owned := make([]atomic.Bool, w.partitions)
	own := func(mine bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			for _, partition := range changed[w.name] {
				owned[partition].Store(mine)
			}
		}
	}
	client, err := w.rig.NewClient(kgo.ConsumerGroup(w.group), kgo.ConsumeTopics(w.name), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(time.Second), kgo.OnPartitionsAssigned(own(true)), kgo.OnPartitionsRevoked(own(false)), kgo.OnPartitionsLost(own(false)))
	if err != nil {
		return err
	}
	defer client.Close()
	client.PauseFetchTopics(w.name)
	defer every(w.b, commitPeriod, func(ctx context.Context) error {
		offsets := map[int32]kgo.EpochOffset{}
		for p := range owned {
			if owned[p].Load() {
				offsets[int32(p)] = kgo.EpochOffset{Epoch: -1, Offset: w.next[p].Load()}
			}
		}
		if len(offsets) > 0 { // one that a rebalance refuses is made good by the next
			client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{w.name: offsets}, nil)
		}
		return nil
	})()

	free := time.Now()
	for ctx.Err() == nil {
		idle := true
		for p := range owned {
			if !owned[p].Load() {
				continue
			}
			records, err := w.take(ctx, client, p)
			if err != nil {
				return err
			}
			// A replica makes up for a second of other programs' use of the machine.
			if earliest := time.Now().Add(-time.Second); free.Before(earliest) {
				free = earliest
			}
			idle, free = idle && records == 0, free.Add(time.Duration(records)*time.Second/replicaRate)
			kit.Sleep(ctx, time.Until(free))
		}
		if idle {
			kit.Sleep(ctx, 500*time.Millisecond)
		}
	}
	return nil
}

// take fetches a partition's next records. Read-ahead brings records in before
// they are fetched, so it looks further ahead than that for the cold ones.
func (w *workload) take(ctx context.Context, client *kgo.Client, partition int) (int64, error) {
	offset := w.next[partition].Load()
	err := w.visit(partition, offset, offset+recordsPerFetch+mib/w.batchBytes, func(file *os.File, s segment, start, length int64) error {
		flags, err := mincore(file, start, length)
		for at := start; err == nil && at < start+length; at += w.batchBytes {
			if middle := (at+w.batchBytes/2)/page - start/page; middle < int64(len(flags))-1 && flags[middle]&1 == 0 {
				w.seenCold.Store([2]int64{int64(partition), s.base + at/w.batchBytes}, true)
			}
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	records, err := w.fetch(ctx, client, partition, offset, recordsPerFetch)
	if w.next[partition].CompareAndSwap(offset, offset+records) {
		w.finished.Add(records)
	}
	for i := range records {
		if _, cold := w.seenCold.LoadAndDelete([2]int64{int64(partition), offset + i}); cold {
			w.fromDisk.Add(w.batchBytes)
		}
	}
	return records, err
}
