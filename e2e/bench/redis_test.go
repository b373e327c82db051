package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers"
	"github.com/kedacore/keda/v2/pkg/scalers/scalersconfig"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
)

const (
	redisTriggers = 1000
	redisPeriod   = 10 * time.Second
)

// redisKind is lists or streams.
type redisKind struct {
	scalerType string
	keys       func(name string) map[string]string
	builtin    func(ctx context.Context, clustered, sentinel bool, config *scalersconfig.ScalerConfig) (scalers.Scaler, error)
	// create and send return commands. A list needs no creating.
	create, send func(name string) []any
}

// BenchmarkRedisLists runs 1,000 idle list triggers against a real server, each evaluated every 10 s.
func BenchmarkRedisLists(b *testing.B) {
	redisKind{
		scalerType: "redis", builtin: scalers.NewRedisScaler,
		keys:   func(name string) map[string]string { return map[string]string{"listName": name} },
		create: func(name string) []any { return []any{"DEL", name} },
		send:   func(name string) []any { return []any{"RPUSH", name, "work"} },
	}.compare(b)
}

// BenchmarkRedisStreams does the same for streams, with the built-in in lag mode.
func BenchmarkRedisStreams(b *testing.B) {
	redisKind{
		scalerType: "redis-streams", builtin: scalers.NewRedisStreamsScaler,
		keys: func(name string) map[string]string {
			return map[string]string{"stream": name, "consumerGroup": "workers", "lagCount": "5"}
		},
		create: func(name string) []any { return []any{"XGROUP", "CREATE", name, "workers", "0", "MKSTREAM"} },
		send:   func(name string) []any { return []any{"XADD", name, "*", "job", "work"} },
	}.compare(b)
}

type redisCost struct{ connections, roundTrips, commands, cpu float64 }

// redisCostOf takes the server's own counters over some periods. It counts each
// read from a socket as a round trip, so a long pipeline counts as several.
func redisCostOf(b *testing.B, server *redis.Server, periods int, evaluate func(context.Context, int) (harness.Answer, error)) redisCost {
	const ownConnections = 1
	reads, commands, usage := server.Stat(b, "total_reads_processed"), server.Stat(b, "total_commands_processed"), server.Usage(b)
	for range periods {
		evaluateIdle(b, redisTriggers, redisPeriod, evaluate)
	}
	window := redisPeriod * time.Duration(periods)
	return redisCost{
		connections: float64(server.Stat(b, "connected_clients") - ownConnections),
		roundTrips:  float64(server.Stat(b, "total_reads_processed")-reads) / window.Minutes(),
		commands:    float64(server.Stat(b, "total_commands_processed")-commands) / window.Minutes(),
		cpu:         milliseconds(server.Usage(b).Since(usage).CPU) / window.Seconds(),
	}
}

func (k redisKind) compare(b *testing.B) {
	server := redis.Start(b, redis.Latest)
	name := func(i int) string { return fmt.Sprint("queue-", i) }
	metadata := func(i int) map[string]string {
		keys := k.keys(name(i))
		keys["address"], keys["password"] = server.Addr, redis.Password
		return keys
	}

	progress("%d built-in scalers", redisTriggers)
	builtins := make([]scalers.Scaler, redisTriggers)
	for i := range builtins {
		server.Do(b, k.create(name(i))...)
		var err error
		builtins[i], err = k.builtin(b.Context(), false, false, builtinConfig(name(i), metadata(i), nil))
		require.NoError(b, err)
	}
	builtin := redisCostOf(b, server, 1, func(ctx context.Context, i int) (harness.Answer, error) { return evaluateBuiltin(ctx, builtins[i]) })
	for _, scaler := range builtins {
		require.NoError(b, scaler.Close(b.Context()))
	}

	progress("%d of our triggers", redisTriggers)
	fleet := startStreamedFleet(b, redisTriggers, func(i int) map[string]string {
		keys := metadata(i)
		keys["scalerType"] = k.scalerType
		return keys
	})
	defer fleet.stop()
	time.Sleep(2 * time.Second) // past the requests that set up push. Three periods then hold one read of each resting source
	ours := redisCostOf(b, server, 3, fleet.evaluate)
	wakes := fleet.wakes(b, 100, 9*time.Second, func(i int) { server.Do(b, k.send(name(i))...) })
	report(b,
		figure{what: "connections", builtin: builtin.connections, ours: ours.connections, atMost: 10},
		figure{what: "round trips a minute", builtin: builtin.roundTrips, ours: ours.roundTrips, timesBetter: 20},
		figure{what: "commands a minute", builtin: builtin.commands, ours: ours.commands, timesBetter: 2},
		figure{what: "the Redis server's CPU", unit: "ms/s", builtin: builtin.cpu, ours: ours.cpu},
		figure{what: "first message until KEDA is told, median", unit: "ms", builtin: milliseconds(builtinPoll / 2), ours: milliseconds(percentile(wakes, 50)), timesBetter: 1500},
		figure{what: "first message until KEDA is told, p99", unit: "ms", ours: milliseconds(percentile(wakes, 99))},
	)
}
