package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
	"github.com/backlog-scaler/backlog-scaler/e2e/rq"
)

// BenchmarkPlugin runs 1,000 idle triggers through the Python plugin for RQ, each evaluated every 10 s.
// The baseline is an external scaler, which KEDA calls three times for each evaluation.
func BenchmarkPlugin(b *testing.B) {
	const triggers, period, periods = 1000, 10 * time.Second, 3
	broker, addr := redis.Start(b, redis.Latest), harness.Addr(b)
	plugin := rq.StartPlugin(b, addr)
	name := func(i int) string { return fmt.Sprint("queue-", i) }
	fleet := startStreamedFleet(b, triggers, func(i int) map[string]string { return rq.Keys(broker, name(i)) }, "--config", rq.ConfigFile(b, addr))
	defer fleet.stop()
	time.Sleep(2 * time.Second) // past the calls that set up push

	calls := func() float64 { return fleet.server.Metric(b, "backlog_scaler_plugin_calls_total") }
	before, usage, began := calls(), plugin.Usage(b), time.Now()
	for range periods {
		evaluateIdle(b, triggers, period, fleet.evaluate)
	}
	made, cpu, took := calls()-before, plugin.Usage(b).Since(usage).CPU, time.Since(began)
	wakes := fleet.wakes(b, 100, 9*time.Second, func(i int) { broker.Do(b, "RPUSH", "rq:queue:"+name(i), "job") })
	report(b,
		figure{what: "calls to the plugin a minute", builtin: 3 * triggers / period.Minutes(), ours: made / took.Minutes(), atMost: 200},
		figure{what: "the plugin's CPU", unit: "ms/s", ours: milliseconds(cpu) / took.Seconds()},
		figure{what: "first job until KEDA is told, median", unit: "ms", builtin: milliseconds(builtinPoll / 2), ours: milliseconds(percentile(wakes, 50)), atMost: 10},
		figure{what: "first job until KEDA is told, p99", unit: "ms", ours: milliseconds(percentile(wakes, 99))},
	)
}
