package redis

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	plugin "github.com/backlog-scaler/backlog-scaler/scalers/redis"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

// A target is a Redis of any shape, as a producer and as a trigger see it.
type target struct {
	// scalerType is that of lists.
	scalerType string
	connection keys
	client     redis.UniversalClient
	// servers are the data nodes, as far as tests need them.
	servers []*Server
}

func singleTarget(s *Server) target {
	return target{"redis", keys{"address": s.Addr, "password": Password}, s.Client, []*Server{s}}
}

func clusterTarget(t *testing.T, nodes []*Server) target {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: Addrs(nodes), Password: Password, ReadTimeout: harness.Patience})
	t.Cleanup(func() { _ = client.Close() })
	return target{"redis-cluster", keys{"addresses": strings.Join(Addrs(nodes), ","), "password": Password}, client, nodes}
}

func sentinelTarget(master *Server, sentinels []*Server) target {
	return target{"redis-sentinel", keys{
		"addresses": strings.Join(Addrs(sentinels), ","), "password": Password, "sentinelMaster": Master, "sentinelPassword": SentinelPassword,
	}, master.Client, []*Server{master}}
}

func (g target) do(t *testing.T, args ...any) {
	t.Helper()
	require.NoError(t, g.client.Do(t.Context(), args...).Err(), args)
}

// add appends the entries from-0 to to-0.
func (g target) add(t *testing.T, stream string, from, to int) {
	t.Helper()
	_, err := g.client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for n := from; n <= to; n++ {
			p.XAdd(t.Context(), &redis.XAddArgs{Stream: stream, ID: fmt.Sprint(n, "-0"), Values: []any{"job", n}})
		}
		return nil
	})
	require.NoError(t, err)
}

// take delivers n entries to the group "workers", and acknowledges them if asked to.
func (g target) take(t *testing.T, stream string, n int64, acknowledge bool) {
	t.Helper()
	read, err := g.client.XReadGroup(t.Context(), &redis.XReadGroupArgs{
		Group: "workers", Consumer: "one", Streams: []string{stream, ">"}, Count: n, Block: -1, NoAck: acknowledge,
	}).Result()
	require.NoError(t, err)
	require.Len(t, read[0].Messages, int(n))
}

// newStream makes a stream of n entries, none of which its group has read.
func (g target) newStream(t *testing.T, n int) string {
	t.Helper()
	name := rand.Text()
	require.NoError(t, g.client.XGroupCreateMkStream(t.Context(), name, "workers", "0").Err())
	g.add(t, name, 1, n)
	return name
}

func (g target) keys(more ...keys) keys {
	all := maps.Clone(g.connection)
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

// typeFor returns the scalerType that takes these keys.
func (g target) typeFor(k keys) string {
	if k["stream"] != "" {
		return g.scalerType + "-streams"
	}
	return g.scalerType
}

func (g target) scalerFor(k keys) scalers.Scaler {
	all := plugin.Scalers()
	return all[slices.IndexFunc(all, func(s scalers.Scaler) bool { return s.Type() == g.typeFor(k) })]
}

// metadata is a trigger for our server.
func (g target) metadata(k keys) keys { return g.keys(k, keys{"scalerType": g.typeFor(k)}) }

func (g target) probe(t *testing.T, more ...keys) *scalertest.Probe {
	t.Helper()
	return scalertest.NewProbe(t, g.scalerFor(g.keys(more...)), g.keys(more...))
}

func (g target) backlog(t *testing.T, more ...keys) int {
	t.Helper()
	return int(g.probe(t, more...).MustRead().Sample.Backlog())
}

// waitingOnly returns the value for a trigger that leaves out work in flight, which must keep it active.
func (g target) waitingOnly(t *testing.T, more ...keys) float64 {
	t.Helper()
	answer := g.probe(t, append(more, keys{"countInFlight": "false"})...).MustRead()
	require.True(t, answer.Active)
	return answer.Value
}

// distant returns the key that puts a single server 500 ms away.
func (g target) distant(t *testing.T) keys {
	return keys{"address": scalertest.Relay(t, g.connection["address"], 500*time.Millisecond)}
}

func list(name string) keys  { return keys{"listName": name} }
func group(name string) keys { return keys{"stream": name, "consumerGroup": "workers"} }
