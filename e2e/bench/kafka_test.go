package bench

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
)

// kafkaCost is what a fleet costs while each trigger is evaluated every kafkaPeriod.
type kafkaCost struct {
	requestsAMinute, sockets, mebibytes, cores float64
	evaluations                                []time.Duration
}

func (f kafkaFleet) builtinCost(b *testing.B, fake *kafkatest.Fake, extra map[string]string) kafkaCost {
	progress("%d built-in scalers %v", f.size, extra)
	before := ownUsage(b)
	evaluate, stop := f.startBuiltin(b, extra)
	defer stop()
	fake.TakeRequests()
	evaluations := f.evaluateFor(b, kafkaPeriod, evaluate)
	_, requests := fake.TakeRequests()
	require.Positive(b, requests, "the fake must count the built-in's requests")
	return kafkaCost{
		requestsAMinute: float64(requests) / kafkaPeriod.Minutes(), sockets: float64(fake.Sockets()),
		mebibytes: mebibytes(ownUsage(b).Since(before).RSS), evaluations: evaluations,
	}
}

// ourCost takes the highest memory and socket counts that it sees, with no garbage collection forced.
func (f kafkaFleet) ourCost(b *testing.B, fake *kafkatest.Fake, s *kafkaServer, window time.Duration) (cost kafkaCost) {
	progress("%d of our triggers for %s", f.size, window)
	fake.TakeRequests()
	began, before := time.Now(), s.Usage(b)
	for range window / kafkaPeriod {
		cost.evaluations = append(cost.evaluations, f.evaluateFor(b, kafkaPeriod, s.evaluate)...)
		cost.mebibytes = max(cost.mebibytes, mebibytes(s.Usage(b).Since(s.empty).RSS))
		cost.sockets = max(cost.sockets, float64(fake.Sockets()))
	}
	byKind, requests := fake.TakeRequests()
	elapsed := time.Since(began)
	cost.requestsAMinute = float64(requests) / elapsed.Minutes()
	cost.cores = s.Usage(b).Since(before).CPU.Seconds() / elapsed.Seconds()
	names := map[string]int{}
	for kind, n := range byKind {
		names[kind.Name()] = n
	}
	progress("requests in that time: %v", names)
	return cost
}

func kafkaThousandFigures(builtin, ours kafkaCost, wakes []time.Duration) []figure {
	return []figure{
		{what: "first message until KEDA is told, median", unit: "ms", builtin: milliseconds(builtinPoll / 2), ours: milliseconds(percentile(wakes, 50)), timesBetter: 500},
		{what: "broker requests a minute", builtin: builtin.requestsAMinute, ours: ours.requestsAMinute, atMost: 600},
		{what: "sockets", builtin: builtin.sockets, ours: ours.sockets, atMost: 20},
		{what: "added memory", unit: "MiB", builtin: builtin.mebibytes, ours: ours.mebibytes, atMost: 50},
	}
}

// BenchmarkKafkaThousand runs 1,000 triggers on kfake. The built-in's wake is
// half its default poll, and is not timed.
func BenchmarkKafkaThousand(b *testing.B) {
	fake, fleet := startKafkaFake(b, 1000)
	lean := fleet.builtinCost(b, fake, map[string]string{"fullMetadata": "false"})
	builtin := fleet.builtinCost(b, fake, nil)
	ownUsage(b) // so that the brokers do not share their process with that garbage
	s := fleet.startOurs(b, nil)
	ours := fleet.ourCost(b, fake, s, 2*kafkaPeriod)
	report(b, append(kafkaThousandFigures(builtin, ours, fleet.wakes(b, s, 50, 5*time.Second)),
		figure{what: "added memory, beside fullMetadata: false", unit: "MiB", builtin: lean.mebibytes, ours: ours.mebibytes},
		figure{what: "one evaluation, p99", unit: "ms", builtin: milliseconds(percentile(lean.evaluations, 99)), ours: milliseconds(percentile(ours.evaluations, 99))},
	)...)
}

// BenchmarkKafkaThousandWithPageCache holds the page-cache model to the same targets.
func BenchmarkKafkaThousandWithPageCache(b *testing.B) {
	fake, fleet := startKafkaFake(b, 1000)
	s := fleet.startOurs(b, map[string]string{"pageCacheBytes": "24Gi"})
	ours := fleet.ourCost(b, fake, s, 3*kafkaPeriod)
	report(b, kafkaThousandFigures(kafkaCost{}, ours, fleet.wakes(b, s, 50, 5*time.Second))...)
}

// BenchmarkKafkaTenThousand runs 10,000 triggers on kfake, after 1,000 for comparison.
// The built-in would need some 40,000 sockets. Last, a fifth of them get traffic, in drain-time mode with the cache model.
func BenchmarkKafkaTenThousand(b *testing.B) {
	fake, fleet := startKafkaFake(b, 10_000)
	stayOutOfTheWay(b)
	empty := fleet.emptyCost(b)
	tenth := fleet
	tenth.size /= 10
	s := tenth.startOurs(b, nil)
	small := tenth.ourCost(b, fake, s, kafkaPeriod)
	s.stop()

	fake.TakeRequests()
	s = fleet.startOurs(b, nil)
	_, arrivalRequests := fake.TakeRequests()
	runtime.GC()
	large := fleet.ourCost(b, fake, s, 3*kafkaPeriod)
	runtime.GC()
	progress("waking 200 triggers")
	wakes := fleet.wakes(b, s, 200, 2*kafkaPeriod)
	s.stop()

	busyFleet := fleet
	busyFleet.backlog = nil
	defer busyFleet.startTraffic(b, 5)()
	busyServer := busyFleet.startOurs(b, map[string]string{"targetDrainTime": "60s", "pageCacheBytes": "24Gi"})
	runtime.GC()
	busy := busyFleet.ourCost(b, fake, busyServer, 3*kafkaPeriod)
	report(b,
		figure{what: "broker requests a minute", ours: large.requestsAMinute, atMost: 400},
		figure{what: "sockets", ours: large.sockets, atMost: 20},
		figure{what: "added memory", unit: "MiB", ours: large.mebibytes, atMost: 400},
		figure{what: "CPU", unit: "cores", ours: large.cores},
		figure{what: "CPU of an empty gRPC server", unit: "cores", ours: empty.cores},
		figure{what: "CPU, over the empty server's", unit: "x", ours: large.cores / empty.cores, atMost: 1.3},
		figure{what: "one evaluation, median", unit: "ms", ours: milliseconds(percentile(large.evaluations, 50))},
		figure{what: "one evaluation, p99", unit: "ms", ours: milliseconds(percentile(large.evaluations, 99))},
		figure{what: "one evaluation by the empty server, p99", unit: "ms", ours: milliseconds(percentile(empty.evaluations, 99))},
		figure{what: "p99, over the empty server's", unit: "x", ours: float64(percentile(large.evaluations, 99)) / float64(percentile(empty.evaluations, 99)), atMost: 3},
		figure{what: "memory, over that of 1,000 triggers", unit: "x", ours: large.mebibytes / small.mebibytes, atMost: 10},
		figure{what: "CPU, over that of 1,000 triggers", unit: "x", ours: large.cores / small.cores, atMost: 10},
		figure{what: "all arrive at once: until all are answered", unit: "s", ours: s.arrival.Seconds(), atMost: 10},
		figure{what: "all arrive at once: broker requests", ours: float64(arrivalRequests), atMost: 1500},
		figure{what: "waking one, median", unit: "ms", builtin: milliseconds(builtinPoll / 2), ours: milliseconds(percentile(wakes, 50))},
		figure{what: "waking one, p99", unit: "ms", builtin: milliseconds(builtinPoll / 2), ours: milliseconds(percentile(wakes, 99)), timesBetter: 300},
		figure{what: "a fifth busy: CPU, over the idle fleet's", unit: "x", ours: busy.cores / large.cores, atMost: 2},
		figure{what: "a fifth busy: added memory", unit: "MiB", ours: busy.mebibytes, atMost: 400},
	)
}

// BenchmarkKafkaBrokerCPU measures what each scaler adds to a real broker's CPU,
// over what the broker uses under the same traffic with no scaler.
func BenchmarkKafkaBrokerCPU(b *testing.B) {
	const size, window = 500, 2 * kafkaPeriod
	kafka := harness.StartKafka(b, harness.KafkaOptions{JVMFlags: []string{"-Xms1g", "-Xmx1g"}})
	fleet := kafkaFleet{size: size, backlog: func(int) int { return 0 }, Cluster: kafkatest.Cluster{
		Keys: map[string]string{"bootstrapServers": kafka.Bootstrap(harness.Plaintext)}, Client: kafka.Client,
	}}
	progress("making %d topics and groups on Apache Kafka", size)
	fleet.each(b, 16, func(i int) error {
		kafka.CreateTopic(b, kafkaName(i), kafkaPartitions, nil)
		return nil
	})
	fleet.fill(b)
	fleet.backlog = nil

	cpu := func(what string, during func()) float64 {
		progress("%s for %s", what, window)
		began, before := time.Now(), kafka.Nodes[0].Usage(b)
		during()
		return milliseconds(kafka.Nodes[0].Usage(b).Since(before).CPU) / time.Since(began).Seconds()
	}
	compare := func(state string) []figure {
		evaluate, stop := fleet.startBuiltin(b, map[string]string{"fullMetadata": "false"})
		for range 20 { // lets the JVM compile the requests' code, for both scalers
			fleet.each(b, 4, func(i int) error { return fleet.check(b.Context(), evaluate, i) })
		}
		fleet.evaluateFor(b, kafkaPeriod/2, evaluate)
		builtin := cpu(state+", the built-in", func() { fleet.evaluateFor(b, window, evaluate) })
		stop()
		s := fleet.startOurs(b, nil)
		fleet.evaluateFor(b, window, s.evaluate)
		ours := cpu(state+", ours", func() { fleet.evaluateFor(b, window, s.evaluate) })
		s.stop()
		alone := cpu(state+", no scaler", func() { time.Sleep(window) })
		return []figure{
			{what: state + ": the broker's CPU", unit: "ms/s", builtin: builtin, ours: ours},
			// Ours can be lost in the noise, and then counts as one step of the clock.
			{what: state + ": of that, added by the scaler", unit: "ms/s", builtin: builtin - alone, ours: max(ours-alone, 10/window.Seconds()), timesBetter: 2},
		}
	}
	figures := compare("idle")
	defer fleet.startTraffic(b, 1)()
	report(b, append(figures, compare("traffic")...)...)
}

// startTraffic gives one topic in every so many a record every two seconds, and has its group commit all but the last.
func (f kafkaFleet) startTraffic(b *testing.B, every int) (stop func()) {
	client := f.Client(b, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	ctx, cancel := context.WithCancel(b.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		for round, turns := 0, time.Tick(2*time.Second); ctx.Err() == nil; round++ {
			records := make([]*kgo.Record, f.size/every)
			for i := range records {
				records[i] = &kgo.Record{Topic: kafkaName(i * every), Partition: int32(round % kafkaPartitions), Value: []byte("work")}
			}
			assert.NoError(b, client.ProduceSync(b.Context(), records...).FirstErr())
			// A fifth of the groups commit each time, as consumers do every few seconds.
			for i := round % 5; i < len(records); i += 5 {
				var offsets kadm.Offsets
				offsets.AddOffset(records[i].Topic, records[i].Partition, records[i].Offset, -1)
				assert.NoError(b, kadm.NewClient(client).CommitAllOffsets(b.Context(), records[i].Topic, offsets))
			}
			<-turns
		}
	})
	return func() {
		cancel()
		worker.Wait()
	}
}
