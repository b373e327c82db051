package nats

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

const (
	patience = 60 * time.Second
	tick     = 20 * time.Millisecond
)

var names atomic.Int64

// A broker is a real NATS server in this process, with a client that may do anything.
type broker struct {
	*server.Server
	address string
	conn    *nats.Conn
	js      jetstream.JetStream
}

// startServer runs a server with JetStream, and more settings in its own syntax.
func startServer(t *testing.T, settings string) *server.Server {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "listen: \"127.0.0.1:-1\"\njetstream: enabled\n%s\nstore_dir: %q", settings, dir), 0o600))
	options, err := server.ProcessConfigFile(file)
	require.NoError(t, err)
	options.NoLog, options.NoSigs = true, true
	options.AuthTimeout, options.TLSTimeout = patience.Seconds(), patience.Seconds()
	s, err := server.NewServer(options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(t, s.ReadyForConnections(patience))
	return s
}

func attach(t *testing.T, s *server.Server, options ...nats.Option) *broker {
	t.Helper()
	conn, err := nats.Connect(s.ClientURL(), append(options, nats.Timeout(patience))...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	require.NoError(t, err)
	return &broker{Server: s, address: s.Addr().String(), conn: conn, js: js}
}

func startBroker(t *testing.T, settings string, options ...nats.Option) *broker {
	t.Helper()
	return attach(t, startServer(t, settings), options...)
}

// oldServer reports whether the tests were built with NATS 2.9, as e2e/nats does.
func oldServer() bool { return strings.HasPrefix(server.VERSION, "2.9.") }

// respond stands in for a JetStream domain, whose servers each send one of the replies to every request.
func (b *broker) respond(t *testing.T, domain string, replies ...string) {
	t.Helper()
	_, err := b.conn.Subscribe(apiPrefix(domain)+">", func(m *nats.Msg) {
		for _, reply := range replies {
			_ = m.Respond([]byte(reply))
		}
	})
	require.NoError(t, err)
	require.NoError(t, b.conn.Flush())
}

// startCluster runs three servers, and returns once they have elected a leader.
func startCluster(t *testing.T) []*server.Server {
	t.Helper()
	// Every member must list a route. The first is given one that nobody answers,
	// and learns of the others when they call.
	route := "127.0.0.1:1"
	var servers []*server.Server
	for i := range 3 {
		s := startServer(t, fmt.Sprintf(`server_name: n%d
			cluster { name: test, listen: "127.0.0.1:-1", routes: ["nats://%s"] }`, i, route))
		servers, route = append(servers, s), s.ClusterAddr().String()
	}
	require.Eventually(t, func() bool {
		for _, s := range servers {
			if s.JetStreamIsLeader() && len(s.JetStreamClusterPeers()) == 3 {
				return true
			}
		}
		return false
	}, patience, tick)
	return servers
}

// A queue is a stream on the subjects NAME.>, with a consumer called workers.
type queue struct {
	*broker
	name     string
	consumer jetstream.Consumer
}

type queueOption func(name string, stream *jetstream.StreamConfig, consumer *jetstream.ConsumerConfig)

func filtered(name string, _ *jetstream.StreamConfig, consumer *jetstream.ConsumerConfig) {
	consumer.FilterSubject = name + ".work"
}

func (b *broker) newQueue(t *testing.T, options ...queueOption) *queue {
	t.Helper()
	q := &queue{broker: b, name: fmt.Sprint("q", names.Add(1))}
	stream := jetstream.StreamConfig{Name: q.name, Subjects: []string{q.name + ".>"}, Storage: jetstream.MemoryStorage}
	consumer := jetstream.ConsumerConfig{Durable: "workers", AckWait: time.Hour}
	for _, option := range options {
		option(q.name, &stream, &consumer)
	}
	// A young cluster drops requests.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := b.js.CreateStream(ctx, stream)
		require.NoError(c, err)
		if consumer.DeliverSubject != "" {
			_, err = b.js.CreatePushConsumer(ctx, stream.Name, consumer)
		} else {
			q.consumer, err = b.js.CreateConsumer(ctx, stream.Name, consumer)
		}
		require.NoError(c, err)
	}, patience, tick)
	return q
}

func (q *queue) publish(t *testing.T, suffix string, n int) {
	t.Helper()
	for range n {
		_, err := q.js.Publish(t.Context(), q.name+"."+suffix, []byte("job"))
		require.NoError(t, err)
	}
}

// take fetches n messages and leaves them unacknowledged.
func (q *queue) take(t *testing.T, n int) []jetstream.Msg {
	t.Helper()
	batch, err := q.consumer.Fetch(n, jetstream.FetchMaxWait(patience))
	require.NoError(t, err)
	var messages []jetstream.Msg
	for m := range batch.Messages() {
		messages = append(messages, m)
	}
	require.Len(t, messages, n)
	return messages
}

func ack(t *testing.T, messages []jetstream.Msg) {
	t.Helper()
	for _, m := range messages {
		require.NoError(t, m.DoubleAck(t.Context()))
	}
}

type keys = map[string]string

func (q *queue) keys(more ...keys) keys {
	all := keys{"natsServers": q.address, "stream": q.name, "consumer": "workers"}
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

func (q *queue) probe(t *testing.T, more ...keys) *scalertest.Probe {
	t.Helper()
	return scalertest.NewProbe(t, Scalers()[0], q.keys(more...))
}
