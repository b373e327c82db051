package drain

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A topic is read by groups of Kafka's own Java consumer.
type topic struct {
	kafka      *harness.Kafka
	name       string
	partitions int
	// each is the time that a record takes.
	each   time.Duration
	worker func(testing.TB, ...string) harness.Consumer
	// perSecond is the load, and sent what has been produced.
	perSecond, sent atomic.Int64
}

// newTopic starts a producer too, whose records come at random and go to random partitions.
func newTopic(t testing.TB, kafka *harness.Kafka, name string, partitions int, each time.Duration) *topic {
	p := &topic{kafka: kafka, name: name, partitions: partitions, each: each, worker: harness.Java(t, "Worker", harness.KafkaJars(t))}
	kafka.CreateTopic(t, name, partitions, nil)

	client, random := kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), rand.New(rand.NewPCG(1, 1))
	var producer sync.WaitGroup
	t.Cleanup(producer.Wait)
	producer.Go(func() {
		for due, last := 0.0, time.Now(); kit.Sleep(t.Context(), 100*time.Millisecond); {
			now := time.Now()
			for due += float64(p.perSecond.Load()) * now.Sub(last).Seconds(); due > 0; due -= random.ExpFloat64() {
				p.sent.Add(1)
				client.Produce(t.Context(), &kgo.Record{Topic: name, Partition: random.Int32N(int32(partitions))}, func(_ *kgo.Record, err error) {
					if t.Context().Err() == nil {
						assert.NoError(t, err)
					}
				})
			}
			last = now
		}
	})
	return p
}

// group makes one that starts at the topic's beginning. Its pods write what they take to files in journal.
func (p *topic) group(t testing.TB, name, journal string) (keys map[string]string, pod harness.Consumer) {
	bootstrap := p.kafka.Bootstrap(harness.Plaintext)
	p.kafka.Commit(t, name, p.name, make([]int64, p.partitions)...)
	return map[string]string{"bootstrapServers": bootstrap, "topic": p.name, "consumerGroup": name},
		p.worker(t, bootstrap, name, p.name, fmt.Sprint(p.each.Milliseconds()), journal)
}
