package pagecache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

var page = int64(os.Getpagesize())

// A topic has one record in each batch, and all batches of one size. An offset's
// place in its segment then follows by arithmetic, so the kernel's word on it
// owes nothing to the agent's code or to the index.
type topic struct {
	name       string
	id         [16]byte
	logDir     string
	partitions int
	batchBytes int64

	producer *kgo.Client
	value    []byte
	sent     atomic.Int64
}

func newTopic(tb testing.TB, k *harness.Kafka, name string, partitions, recordBytes, segmentBytes int) *topic {
	tb.Helper()
	k.CreateTopic(tb, name, partitions, map[string]string{"segment.bytes": strconv.Itoa(segmentBytes), "max.message.bytes": strconv.Itoa(recordBytes + kib)})
	details, err := k.Admin.ListTopics(tb.Context(), name)
	require.NoError(tb, err)
	t := &topic{name: name, id: details[name].ID, logDir: k.Nodes[0].LogDir, partitions: partitions, value: make([]byte, recordBytes)}
	_, _ = rand.Read(t.value) // never fails
	t.producer = k.Client(tb,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(recordBytes+512)),
	)
	require.NoError(tb, t.write(tb.Context(), 1))
	segments, err := t.segments(0)
	require.NoError(tb, err)
	t.batchBytes = segments[0].size
	return t
}

// write appends records to the partitions in turn.
func (t *topic) write(ctx context.Context, count int) error {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: t.name, Partition: int32((t.sent.Add(1) - 1) % int64(t.partitions)), Value: t.value}
	}
	return t.producer.ProduceSync(ctx, records...).FirstErr()
}

type segment struct {
	path       string
	base, size int64
}

func (t *topic) segments(partition int) ([]segment, error) {
	paths, err := filepath.Glob(filepath.Join(t.logDir, fmt.Sprint(t.name, "-", partition), "*.log"))
	segments := make([]segment, len(paths))
	for i, path := range paths {
		base, parseErr := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64)
		info, statErr := os.Stat(path)
		if err = errors.Join(err, parseErr, statErr); err != nil {
			return nil, err
		}
		segments[i] = segment{path, base, info.Size()}
	}
	return segments, err
}

// visit calls f with the bytes of each segment that hold a range of offsets.
func (t *topic) visit(partition int, from, to int64, f func(file *os.File, s segment, start, length int64) error) error {
	segments, err := t.segments(partition)
	for _, s := range segments {
		start, end := max(from-s.base, 0)*t.batchBytes, min(min(to-s.base, s.size)*t.batchBytes, s.size)
		if start >= end {
			continue
		}
		file, err := os.Open(s.path)
		if err != nil {
			return err
		}
		if err := errors.Join(f(file, s, start, end-start), file.Close()); err != nil {
			return err
		}
	}
	return err
}

// A residency is bytes by where the kernel has them.
type residency struct {
	cached, cold int64
	// tail is the cached bytes that come after a partition's last cold page.
	tail int64
}

func (r *residency) add(other residency) {
	r.cached, r.cold, r.tail = r.cached+other.cached, r.cold+other.cold, r.tail+other.tail
}

// mincore returns a flag for each page that a range of a file touches.
func mincore(file *os.File, start, length int64) ([]byte, error) {
	mapping, err := unix.Mmap(int(file.Fd()), start/page*page, int(length+start%page), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	flags := make([]byte, (int64(len(mapping))+page-1)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)), uintptr(unsafe.Pointer(&flags[0])))
	if err = unix.Munmap(mapping); errno != 0 {
		err = errno
	}
	return flags, err
}

// residency asks the kernel about a range of offsets.
func (t *topic) residency(partition int, from, to int64) (r residency, err error) {
	err = t.visit(partition, from, to, func(file *os.File, _ segment, start, length int64) error {
		flags, err := mincore(file, start, length)
		var present int64
		for _, flag := range flags {
			present += int64(flag & 1)
			r.tail = (r.tail + page) * int64(flag&1)
		}
		cached := length * present / int64(max(len(flags), 1))
		r.add(residency{cached: cached, cold: length - cached})
		return err
	})
	return r, err
}

// endless is an offset past the end of every log.
const endless = 1 << 40

// residencyFrom asks the kernel about every partition, from one offset on.
func (t *topic) residencyFrom(tb testing.TB, from int64) (total residency) {
	tb.Helper()
	for partition := range t.partitions {
		r, err := t.residency(partition, from, endless)
		require.NoError(tb, err)
		total.add(r)
	}
	return total
}

func (t *topic) coldRecords(tb testing.TB, from int64) float64 {
	return float64(t.residencyFrom(tb, from).cold) / float64(t.batchBytes)
}

// evict drops a range of offsets from the cache.
func (t *topic) evict(tb testing.TB, partition int, from, to int64) {
	tb.Helper()
	require.NoError(tb, t.visit(partition, from, to, func(file *os.File, _ segment, start, length int64) error {
		return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), start, length, unix.FADV_DONTNEED))
	}))
}

// commit puts a group at one offset in every partition.
func (t *topic) commit(tb testing.TB, k *harness.Kafka, group string, offset int64) {
	tb.Helper()
	offsets := make([]int64, t.partitions)
	for i := range offsets {
		offsets[i] = offset
	}
	k.Commit(tb, group, t.name, offsets...)
}

// startAgent runs the agent beside a broker, and returns its port.
func startAgent(tb testing.TB, node *harness.KafkaNode, command harness.Command) (*harness.Process, string) {
	tb.Helper()
	port := strconv.Itoa(harness.Port(tb))
	if command.Path == "" {
		command.Path = harness.Binary(tb)
	}
	command.Name = "agent"
	command.Args = append([]string{"agent", "--log-dirs", node.LogDir, "--listen", "127.0.0.1:" + port}, command.Args...)
	agent := harness.Start(tb, command)
	agent.AwaitPort(tb, "127.0.0.1:"+port)
	return agent, port
}
