package bench

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers"
	"github.com/kedacore/keda/v2/pkg/scalers/scalersconfig"
	kedautil "github.com/kedacore/keda/v2/pkg/util"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/prometheus"
	"github.com/backlog-scaler/backlog-scaler/e2e/sql"
	"github.com/backlog-scaler/backlog-scaler/scalers/servicebus/servicebustest"
)

const (
	polledTriggers = 1000
	polledPeriod   = 10 * time.Second
	// plainPassword replaces the servers' own, whose last space the built-ins would trim.
	plainPassword = "secret"
)

type keys = map[string]string

// A polledKind is a scaler that reads only when KEDA asks. Each trigger has a query or a queue of its own.
type polledKind struct {
	scalerType, upstream string
	// keys returns trigger i's keys for an address. The built-in gets them as its authentication too.
	keys    func(addr string, i int) keys
	builtin func(context.Context, *scalersconfig.ScalerConfig) (scalers.Scaler, error)
	// share, above 1, runs only that part of the built-ins and scales their figures up, as the server takes 250 connections.
	share int
	// periods, above 1, counts for that many, where one sample answers for longer than a period.
	periods int
}

func withoutContext(build func(*scalersconfig.ScalerConfig) (scalers.Scaler, error)) func(context.Context, *scalersconfig.ScalerConfig) (scalers.Scaler, error) {
	return func(_ context.Context, config *scalersconfig.ScalerConfig) (scalers.Scaler, error) {
		return build(config)
	}
}

// standIn serves one JSON reply to every request.
func standIn(b *testing.B, reply string) (addr string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the client may have gone
		_, _ = io.WriteString(w, reply)
	}))
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func sqlKeys(addr string, i int, own keys) keys {
	own["host"], own["port"], _ = net.SplitHostPort(addr)
	own["password"], own["dbName"], own["query"] = plainPassword, "jobs", fmt.Sprintf("SELECT %d - %[1]d", i)
	return own
}

func BenchmarkPolledPostgreSQL(b *testing.B) {
	server := sql.StartPostgreSQL(b)
	_, err := server.Admin.Exec("ALTER USER app PASSWORD '" + plainPassword + "'")
	require.NoError(b, err)
	polledKind{scalerType: "postgresql", upstream: server.Addr, builtin: scalers.NewPostgreSQLScaler, share: 5, keys: func(addr string, i int) keys {
		return sqlKeys(addr, i, keys{"userName": "app", "sslmode": "disable", "targetQueryValue": "5"})
	}}.compare(b)
}

func BenchmarkPolledMySQL(b *testing.B) {
	server := sql.StartMySQL(b)
	_, err := server.Admin.Exec("ALTER USER app IDENTIFIED BY '" + plainPassword + "'")
	require.NoError(b, err)
	polledKind{scalerType: "mysql", upstream: server.Addr, builtin: withoutContext(scalers.NewMySQLScaler), share: 5, keys: func(addr string, i int) keys {
		return sqlKeys(addr, i, keys{"username": "app", "queryValue": "5"})
	}}.compare(b)
}

func BenchmarkPolledPrometheus(b *testing.B) {
	polledKind{scalerType: "prometheus", upstream: prometheus.Start(b, "").Addr, builtin: withoutContext(scalers.NewPrometheusScaler), keys: func(addr string, i int) keys {
		return keys{"serverAddress": "http://" + addr, "query": fmt.Sprintf("vector(%d - %[1]d)", i), "threshold": "5"}
	}}.compare(b)
}

func BenchmarkPolledSQS(b *testing.B) {
	b.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	b.Setenv("AWS_CONFIG_FILE", harness.WriteFile(b, "config", ""))
	b.Setenv("AWS_SHARED_CREDENTIALS_FILE", harness.WriteFile(b, "credentials", ""))
	const reply = `{"Attributes": {"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "0", "ApproximateNumberOfMessagesDelayed": "0"}}`
	polledKind{scalerType: "aws-sqs-queue", upstream: standIn(b, reply), builtin: scalers.NewAwsSqsQueueScaler, keys: func(addr string, i int) keys {
		return keys{
			"queueURL": fmt.Sprintf("http://%s/123456789012/queue-%d", addr, i), "awsEndpoint": "http://" + addr,
			"awsRegion": "eu-west-1", "awsAccessKeyID": "test", "awsSecretAccessKey": "test",
		}
	}}.compare(b)
}

func BenchmarkPolledServiceBus(b *testing.B) {
	namespace := servicebustest.New(b)
	for i := range polledTriggers {
		namespace.Set(fmt.Sprint("queue-", i), servicebustest.Entity{})
	}
	require.True(b, kedautil.CreateTLSClientConfig(false).RootCAs.AppendCertsFromPEM([]byte(namespace.CA))) // all built-ins share that pool
	polledKind{scalerType: "azure-servicebus", upstream: namespace.Host, builtin: withoutContext(scalers.NewAzureServiceBusScaler), keys: func(addr string, i int) keys {
		return keys{"queueName": fmt.Sprint("queue-", i), "connection": strings.Replace(namespace.ConnectionString(), namespace.Host, addr, 1), "ca": namespace.CA}
	}}.compare(b)
}

func BenchmarkPolledSolace(b *testing.B) {
	const reply = `{"meta": {"responseCode": 200}, "collections": {"msgs": {"count": 0}, "txFlows": {"count": 0}}, "data": {"state": "up",
		"accessType": "non-exclusive", "durable": true, "egressEnabled": true, "msgSpoolUsage": 0, "averageRxMsgRate": 0, "spooledMsgCount": 0, "txUnackedMsgCount": 0}}`
	polledKind{scalerType: "solace-event-queue", upstream: standIn(b, reply), builtin: withoutContext(scalers.NewSolaceScaler), keys: func(addr string, i int) keys {
		return keys{"solaceSempBaseURL": "http://" + addr, "messageVpn": "shop", "queueName": fmt.Sprint("queue-", i), "messageCountTarget": "5", "username": "u", "password": "p"}
	}}.compare(b)
}

type polledCost struct{ roundTrips, connections, mebibytes float64 }

// cost counts the periods after a first. In each, every trigger is evaluated once.
func (m *meter) cost(b *testing.B, size, periods int, evaluate func(context.Context, int) (harness.Answer, error), memory func() int64) polledCost {
	evaluateIdle(b, size, polledPeriod, evaluate)
	before, scale := m.roundTrips.Load(), float64(polledTriggers/size)
	for range periods {
		evaluateIdle(b, size, polledPeriod, evaluate)
	}
	return polledCost{
		roundTrips:  scale * float64(m.roundTrips.Load()-before) / (float64(periods) * polledPeriod.Minutes()),
		connections: scale * float64(m.count(0)), mebibytes: scale * mebibytes(memory()),
	}
}

func (k polledKind) compare(b *testing.B) {
	builtins, theirs, before := make([]scalers.Scaler, polledTriggers/max(k.share, 1)), startMeter(b, k.upstream), ownUsage(b)
	progress("%d built-in scalers", len(builtins))
	for i := range builtins {
		var err error
		builtins[i], err = k.builtin(b.Context(), builtinConfig(fmt.Sprint("object-", i), k.keys(theirs.addr, i), k.keys(theirs.addr, i)))
		require.NoError(b, err)
	}
	builtin := theirs.cost(b, len(builtins), 1, func(ctx context.Context, i int) (harness.Answer, error) {
		return evaluateBuiltin(ctx, builtins[i])
	}, func() int64 { return ownUsage(b).Since(before).RSS })
	for _, scaler := range builtins {
		require.NoError(b, scaler.Close(b.Context()))
	}

	progress("%d of our triggers", polledTriggers)
	server, own := harness.Serve(b), startMeter(b, k.upstream)
	client, empty := harness.Dial(b, server.Addr), server.Usage(b)
	ours := own.cost(b, polledTriggers, max(k.periods, 1), func(ctx context.Context, i int) (harness.Answer, error) {
		metadata := keys{"scalerType": k.scalerType}
		maps.Copy(metadata, k.keys(own.addr, i))
		return client.Evaluate(ctx, harness.Ref(fmt.Sprint("object-", i), metadata))
	}, func() int64 { return server.Usage(b).Since(empty).RSS })
	report(b,
		figure{what: "round trips a minute", builtin: builtin.roundTrips, ours: ours.roundTrips, timesBetter: 1},
		figure{what: "most connections at once", builtin: builtin.connections, ours: ours.connections, timesBetter: 2},
		figure{what: "added memory", unit: "MiB", builtin: builtin.mebibytes, ours: ours.mebibytes, timesBetter: 2},
	)
}
