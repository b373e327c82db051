package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// A history feeds a source reads of one partition, on a clock of its own.
type history struct {
	source *source
	topic  *cluster.Topic
	now    time.Time
}

func newHistory(r rules) *history {
	return &history{&source{rules: r}, &cluster.Topic{Name: "orders", Partitions: make([]cluster.Partition, 1)}, time.Unix(1e9, 0)}
}

// read takes a sample after a pause. took is how long before that it began.
func (h *history) read(after, took time.Duration, commit, end int64, consumers int) scalers.Sample {
	h.now = h.now.Add(after)
	rows := []row{{topic: h.topic, Partition: &h.topic.Partitions[0], offsets: offsets{commit: commit, end: end, high: end}}}
	g := &groupRead{rows: rows, members: cluster.Members{Count: scalers.Known(consumers)}}
	h.source.observe(g, h.now.Add(-took), h.now)
	return g.sample
}

func TestPersistentLagCountsOnlyTimeWithConsumers(t *testing.T) {
	h := newHistory(rules{stuckAfter: 5 * time.Minute})
	stuck := func(after time.Duration, commit int64, consumers int) bool {
		return h.read(after, 0, commit, 1000, consumers).Stuck > 0
	}
	assert.False(t, stuck(0, 1000, 1))
	assert.False(t, stuck(time.Hour, 1000, 1), "no lag")

	h = newHistory(rules{stuckAfter: 5 * time.Minute})
	assert.False(t, stuck(0, 0, 0))
	assert.False(t, stuck(time.Hour, 0, 1), "the consumer has only just come")
	assert.False(t, stuck(4*time.Minute, 0, 1))
	h.source.missed()
	assert.False(t, stuck(time.Hour, 0, 1), "no one could commit during an outage")
	assert.True(t, stuck(time.Minute, 0, 1))
	assert.True(t, stuck(10*time.Second, 0, 0), "a consumer that crashes on the record does not free it")
	assert.True(t, stuck(10*time.Second, 0, 1))
	assert.False(t, stuck(2*time.Minute, 0, 0), "the consumers have left")
	assert.False(t, stuck(time.Second, 0, 1))
	assert.True(t, stuck(5*time.Minute, 0, 1))
	assert.False(t, stuck(time.Second, 1, 1), "the commit moved")
}

func TestOverlappingReadsCountNothingTwice(t *testing.T) {
	h := newHistory(rules{})
	h.read(0, 0, 100, 200, 1)
	h.read(time.Second, 0, 150, 300, 1)
	h.read(time.Millisecond, time.Second, 120, 250, 1) // began earlier, and ends later
	sample := h.read(time.Second, 0, 160, 310, 1)
	assert.Equal(t, scalers.Known(110.0), sample.Arrived)
	assert.Equal(t, scalers.Known(60.0), sample.Finished)
}

func TestRecordsThatWouldBeSkippedAreNotArrivals(t *testing.T) {
	h := newHistory(rules{mayMiss: true})
	h.read(0, 0, noCommit, 10, 0)
	assert.Zero(t, h.read(time.Second, 0, noCommit, 20, 0).Arrived.Value)
	assert.InDelta(t, 5, h.read(time.Second, 0, noCommit, 25, 1).Arrived.Value, 0, "an attached consumer gets them")
}

func batch(first int64, span, records int32, attributes int16, producer int64) []byte {
	b := kmsg.RecordBatch{
		FirstOffset: first, Length: 49, Magic: 2, Attributes: attributes,
		LastOffsetDelta: span - 1, NumRecords: records, ProducerID: producer,
	}
	return b.AppendTo(nil)
}

// Bits of a record batch's attributes.
const transactionalBatch, controlBatch = 1 << 4, 1 << 5

type abortedList = []kmsg.FetchResponseTopicPartitionAbortedTransaction

// mixedLog has 12 records of work in 40 offsets.
func mixedLog() (log []byte, aborted abortedList) {
	const marker = transactionalBatch | controlBatch
	for _, b := range [][]byte{
		batch(0, 3, 3, transactionalBatch, 7),
		batch(3, 1, 1, marker, 7),
		batch(4, 5, 5, transactionalBatch, 7), // aborted
		batch(9, 2, 2, transactionalBatch, 8),
		batch(11, 1, 1, marker, 7),
		batch(12, 4, 4, transactionalBatch, 7),
		batch(20, 19, 3, 0, -1), // compacted, after a gap
		batch(39, 1, 0, marker, 8),
	} {
		log = append(log, b...)
	}
	return log, abortedList{{ProducerID: 7, FirstOffset: 4}}
}

func TestScanTellsWorkFromTheRest(t *testing.T) {
	log, aborted := mixedLog()
	for _, c := range []struct {
		name      string
		bytes     []byte
		from, end int64
		want      scan
	}{
		{"whole", log, 0, 40, scan{to: 40, skipped: 28}},
		{"from inside a batch", log, 2, 40, scan{from: 2, to: 40, skipped: 28}},
		{"cut short", log[:len(log)-1], 0, 40, scan{to: 39, skipped: 27}},
		{"past the end that was read", log, 0, 10, scan{to: 9, skipped: 6}},
	} {
		s := scan{from: c.from, to: c.from}
		s.extend(cluster.Fetched{Bytes: c.bytes, Aborted: aborted}, c.end)
		assert.Equal(t, c.want, s, c.name)
	}
}

func FuzzScan(f *testing.F) {
	log, _ := mixedLog()
	f.Add(log, uint16(2), uint16(38), int64(7))
	f.Fuzz(func(t *testing.T, bytes []byte, from, lag uint16, producer int64) {
		s, end := scan{from: int64(from), to: int64(from)}, int64(from)+int64(lag)
		s.extend(cluster.Fetched{Bytes: bytes, Aborted: abortedList{{ProducerID: producer}}}, end)
		require.True(t, s.from <= s.to && s.to <= end, "%+v", s)
		require.True(t, 0 <= s.skipped && s.skipped <= s.to-s.from, "%+v", s)
	})
}
