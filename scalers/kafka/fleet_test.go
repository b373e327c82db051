package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
)

// A fleet is many triggers on one client, each with its own topic and group.
type fleet struct {
	*kafkatest.Fake
	t        *testing.T
	client   scalers.Client
	sources  []scalers.Source
	backlogs []float64
	producer *kgo.Client
}

func name(i int) string { return fmt.Sprint("orders-", i) }

func newFleet(t *testing.T, fake *kafkatest.Fake, size int, partitions int32) *fleet {
	f := &fleet{Fake: fake, t: t, backlogs: make([]float64, size)}
	f.producer = fake.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var parsed scalers.Parsed
	for i := range size {
		require.NoError(t, fake.Brokers.CreateTopic(name(i), partitions, nil))
		var commits kadm.Offsets
		for p := range partitions {
			commits.AddOffset(name(i), p, 0, -1)
		}
		require.NoError(t, kadm.NewClient(f.producer).CommitAllOffsets(t.Context(), name(i), commits))
		keys := maps.Clone(fake.Keys)
		keys["topic"], keys["consumerGroup"] = name(i), name(i)
		var err error
		parsed, err = kafka.Scalers()[0].Parse(scalers.Input{Metadata: keys})
		require.NoError(t, err)
		f.sources = append(f.sources, parsed.Source)
	}
	var err error
	f.client, err = parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.client.Close()) })
	return f
}

// produce adds a record to partition 0 of each of the triggers.
func (f *fleet) produce(triggers ...int) {
	var records []*kgo.Record
	for _, i := range triggers {
		records = append(records, &kgo.Record{Topic: name(i)})
		f.backlogs[i]++
	}
	require.NoError(f.t, f.producer.ProduceSync(f.t.Context(), records...).FirstErr())
}

func (f *fleet) all() []int {
	triggers := make([]int, len(f.sources))
	for i := range triggers {
		triggers[i] = i
	}
	return triggers
}

// read calls got with each trigger's error. A wrong backlog fails the test.
func (f *fleet) read(ctx context.Context, got func(i int, err error)) {
	f.client.(scalers.Batcher).ReadBatch(ctx, f.sources, func(i int, s scalers.Sample, err error) {
		if err == nil && s.Backlog() != f.backlogs[i] {
			f.t.Errorf("trigger %d has a backlog of %v, but reads %v", i, f.backlogs[i], s.Backlog())
		}
		got(i, err)
	})
}

func (f *fleet) errors() []error { return f.errorsWithin(kafkatest.Patience) }

func (f *fleet) errorsWithin(limit time.Duration) []error {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	defer cancel()
	errs := make([]error, len(f.sources))
	for i := range errs {
		errs[i] = scalers.ErrNoResult
	}
	f.read(ctx, func(i int, err error) { errs[i] = err })
	return errs
}

func (f *fleet) mustRead() {
	f.t.Helper()
	require.NoError(f.t, errors.Join(f.errors()...))
}

// needs reports whether a trigger's only partition, or its coordinator, is on the node.
func (f *fleet) needs(i int, node int32) bool {
	return f.Brokers.LeaderFor(name(i), 0) == node || f.Brokers.CoordinatorFor(name(i)) == node
}
