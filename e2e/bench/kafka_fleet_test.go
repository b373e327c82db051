package bench

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
)

const (
	kafkaPartitions = 6
	// kafkaPeriod is how often each trigger is evaluated.
	kafkaPeriod = 10 * time.Second
)

// A kafkaFleet is many triggers on one cluster, each with its own group and topic.
type kafkaFleet struct {
	kafkatest.Cluster
	size int
	// backlog is what trigger i has waiting.
	backlog func(i int) int
}

func kafkaName(i int) string { return fmt.Sprint("orders-", i) }

func kafkaNames(size int) []string {
	names := make([]string, size)
	for i := range names {
		names[i] = kafkaName(i)
	}
	return names
}

// startKafkaFake returns a fleet on three kfake brokers. Every tenth trigger has a backlog.
func startKafkaFake(b *testing.B, size int) (*kafkatest.Fake, kafkaFleet) {
	progress("making %d topics and groups on kfake", size)
	fake := kafkatest.StartFake(b, kfake.SeedTopics(kafkaPartitions, kafkaNames(size)...))
	fleet := kafkaFleet{Cluster: fake.Cluster, size: size, backlog: func(i int) int {
		if i%10 != 0 {
			return 0
		}
		return 1 + i/10%50
	}}
	fleet.fill(b)
	return fake, fleet
}

// fill commits offset 0 everywhere, and produces the backlogs.
func (f kafkaFleet) fill(b *testing.B) {
	client := f.Client(b, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	f.each(b, 16, func(i int) error {
		var offsets kadm.Offsets
		for partition := range int32(kafkaPartitions) {
			offsets.AddOffset(kafkaName(i), partition, 0, -1)
		}
		return kadm.NewClient(client).CommitAllOffsets(b.Context(), kafkaName(i), offsets)
	})
	var records []*kgo.Record
	for i := range f.size {
		for n := range f.backlog(i) {
			records = append(records, &kgo.Record{Topic: kafkaName(i), Partition: int32(n % kafkaPartitions), Value: []byte("work")})
		}
	}
	require.NoError(b, client.ProduceSync(b.Context(), records...).FirstErr())
}

// each calls do for every trigger, so many at a time.
func (f kafkaFleet) each(b *testing.B, atOnce int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range f.size {
		group.Go(func() error { return do(i) })
	}
	require.NoError(b, group.Wait())
}

func (f kafkaFleet) keys(i int, extra map[string]string) map[string]string {
	keys := map[string]string{"topic": kafkaName(i), "consumerGroup": kafkaName(i)}
	maps.Copy(keys, f.Keys)
	maps.Copy(keys, extra)
	return keys
}

// A kafkaEvaluator makes one KEDA evaluation of trigger i.
type kafkaEvaluator func(ctx context.Context, i int) (harness.Answer, error)

// check evaluates a trigger, and compares the answer with its backlog if that is known.
func (f kafkaFleet) check(ctx context.Context, evaluate kafkaEvaluator, i int) error {
	answer, err := evaluate(ctx, i)
	if err == nil && f.backlog != nil && (answer.Value != float64(f.backlog(i)) || answer.Active != (f.backlog(i) > 0)) {
		err = fmt.Errorf("trigger %d has a backlog of %d, but the answer is %+v", i, f.backlog(i), answer)
	}
	return err
}

// evaluateFor evaluates each trigger every kafkaPeriod, evenly spread, and returns how long each took.
func (f kafkaFleet) evaluateFor(b *testing.B, duration time.Duration, evaluate kafkaEvaluator) []time.Duration {
	gap := kafkaPeriod / time.Duration(f.size)
	took := make([]time.Duration, duration/gap)
	var calls errgroup.Group
	start := time.Now()
	for n := range took {
		time.Sleep(time.Until(start.Add(time.Duration(n) * gap)))
		calls.Go(func() error {
			began := time.Now()
			err := f.check(b.Context(), evaluate, n%f.size)
			took[n] = time.Since(began)
			return err
		})
	}
	assert.NoError(b, calls.Wait())
	return took
}

// startBuiltin makes KEDA's own scaler for each trigger, and evaluates it once.
func (f kafkaFleet) startBuiltin(b *testing.B, extra map[string]string) (evaluate kafkaEvaluator, stop func()) {
	all := make([]scalers.Scaler, f.size)
	evaluate = func(ctx context.Context, i int) (harness.Answer, error) { return evaluateBuiltin(ctx, all[i]) }
	f.each(b, 8, func(i int) (err error) {
		if all[i], err = scalers.NewKafkaScaler(b.Context(), builtinConfig(kafkaName(i), f.keys(i, extra), nil)); err != nil {
			return err
		}
		return f.check(b.Context(), evaluate, i)
	})
	return evaluate, func() {
		f.each(b, 8, func(i int) error { return all[i].Close(b.Context()) })
		clear(all)
	}
}

// kafkaServer is our server as its own process, with every trigger's streams open.
type kafkaServer struct {
	*harness.Server
	evaluate kafkaEvaluator
	streams  []<-chan harness.Activity
	// empty is the process before the first call.
	empty harness.Usage
	// arrival is how long it took until every trigger had its right answer.
	arrival time.Duration
	stop    func()
}

// startOurs brings all triggers to a new server at once, as after a restart.
func (f kafkaFleet) startOurs(b *testing.B, extra map[string]string) *kafkaServer {
	s := &kafkaServer{Server: harness.Serve(b), streams: make([]<-chan harness.Activity, f.size)}
	client := harness.Dial(b, s.Addr)
	ctx, cancel := context.WithCancel(b.Context())
	s.stop = func() {
		cancel()
		require.NoError(b, s.Stop())
	}
	keys := make([]map[string]string, f.size)
	for i := range keys {
		keys[i] = f.keys(i, extra)
		keys[i]["scalerType"] = "kafka"
	}
	s.evaluate = func(ctx context.Context, i int) (harness.Answer, error) {
		return client.Evaluate(ctx, harness.Ref(kafkaName(i), keys[i]))
	}

	s.empty = s.Usage(b)
	began := time.Now()
	f.each(b, f.size, func(i int) error {
		s.streams[i] = client.Stream(ctx, harness.Ref(kafkaName(i), keys[i]))
		// KEDA repeats a call that fails. An answer, though, must be right.
		for time.Since(began) < time.Minute {
			if answer, err := s.evaluate(ctx, i); err == nil {
				return f.check(ctx, func(context.Context, int) (harness.Answer, error) { return answer, nil }, i)
			}
			time.Sleep(2 * time.Second)
		}
		return f.check(ctx, s.evaluate, i)
	})
	s.arrival = time.Since(began)
	return s
}

// kafkaSendClock notes when a Produce request was last written.
type kafkaSendClock struct{ at atomic.Pointer[time.Time] }

func (c *kafkaSendClock) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, writing time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.Produce {
		c.at.Store(new(time.Now().Add(-writing)))
	}
}

// wakes sends a first record to idle triggers in turn, while all are being
// evaluated. It times each from the producer's request to the stream's message.
func (f kafkaFleet) wakes(b *testing.B, s *kafkaServer, count int, over time.Duration) []time.Duration {
	var load sync.WaitGroup
	defer load.Wait()
	changing := f
	changing.backlog = nil
	load.Go(func() { changing.evaluateFor(b, over, s.evaluate) })

	clock := &kafkaSendClock{}
	producer := f.Client(b, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.WithHooks(clock))
	turns := time.Tick(over / time.Duration(count))
	var took []time.Duration
	for i := 0; len(took) < count; i++ {
		if f.backlog(i) > 0 {
			continue
		}
		<-turns
		record := &kgo.Record{Topic: kafkaName(i), Partition: int32(i % kafkaPartitions), Value: []byte("work")}
		require.NoError(b, producer.ProduceSync(b.Context(), record).FirstErr())
		took = append(took, harness.AwaitWake(b, s.streams[i]).Sub(*clock.at.Load()))
	}
	return took
}
