package redis

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func awaitBacklog(t *testing.T, p *scalertest.Probe, want float64) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("a backlog of ", want), func() error {
		answer, err := p.Read()
		if err == nil && answer.Sample.Backlog() != want {
			err = fmt.Errorf("got %v", answer.Sample.Backlog())
		}
		return err
	})
}

// survives replaces the master of the keys {b}list and {b}stream while they are
// read and listened to. Each answer must be the truth or an error.
func (g target) survives(t *testing.T, master, replica *Server, replace func()) {
	master.Do(t, "RPUSH", "{b}list", 1, 2, 3)
	master.Do(t, "XGROUP", "CREATE", "{b}stream", "workers", "0", "MKSTREAM")
	replica.AwaitReply(t, "keys=2,", "INFO", "keyspace")

	jobs, entries := g.probe(t, list("{b}list")), g.probe(t, group("{b}stream"))
	awaitBacklog(t, jobs, 3)
	awaitBacklog(t, entries, 0)
	client, err := entries.Client(t.Context())
	require.NoError(t, err)
	stop, err := client.(scalers.Pusher).Push(entries.Parsed.Source, func() {}, func(error) {})
	require.NoError(t, err)
	defer stop()
	master.AwaitReply(t, "blocked_clients:1", "INFO", "clients")
	tracked := g.push(t, list("{b}list"))
	tracked.settle(t)

	ctx, cancel := context.WithCancel(t.Context())
	var checker sync.WaitGroup
	defer checker.Wait()
	defer cancel()
	checker.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if answer, err := jobs.Read(); err == nil {
				assert.EqualValues(t, 3, answer.Value)
			}
		}
	})
	replace()
	replica.AwaitReply(t, "role:master", "INFO", "replication")
	replica.AwaitReply(t, "blocked_clients:1", "INFO", "clients")
	cancel()
	checker.Wait()

	require.Error(t, tracked.loss(t), "the old master would announce nothing")
	awaitBacklog(t, jobs, 3)
	tracked = g.push(t, list("{b}list"))
	tracked.settle(t)
	replica.Do(t, "RPUSH", "{b}list", 4)
	assert.Equal(t, 1, tracked.settle(t))
	replica.Do(t, "XADD", "{b}stream", "*", "job", 1)
	awaitBacklog(t, jobs, 4)
	awaitBacklog(t, entries, 1)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	master, replica, sentinels := StartSentinels(t)
	g := sentinelTarget(master, sentinels)
	_, err := g.probe(t, list("any"), keys{"sentinelPassword": "guess"}).Read()
	require.ErrorIs(t, err, scalers.ErrLogin)

	g.survives(t, master, replica, func() {
		sentinels[0].Kill()
		master.Kill()
		for _, sentinel := range sentinels[1:] {
			sentinel.Do(t, "SENTINEL", "SET", Master, "down-after-milliseconds", 2000)
		}
	})
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	nodes := StartCluster(t)
	g := clusterTarget(t, nodes)
	g.do(t, "RPUSH", "a", 1) // on the third master
	g.survives(t, nodes[0], nodes[3], func() {
		nodes[0].Kill()
		assert.Equal(t, 1, g.backlog(t, list("a")), "the other masters' keys are still read")
		nodes[3].Do(t, "CLUSTER", "FAILOVER", "TAKEOVER")
	})
}

func TestAFailoverBetweenTwoReadsFailsNeither(t *testing.T) {
	t.Parallel()
	nodes := StartCluster(t)
	master, replica := nodes[0], nodes[3]
	master.Do(t, "RPUSH", "b", 1, 2, 3)
	replica.AwaitReply(t, "keys=1,", "INFO", "keyspace")
	p := clusterTarget(t, nodes).probe(t, list("b"))
	p.MustRead()

	master.Kill()
	replica.Do(t, "CLUSTER", "FAILOVER", "TAKEOVER")
	for _, node := range nodes[1:] {
		node.AwaitReply(t, "[]", "CLUSTER", "REPLICAS", replica.Do(t, "CLUSTER", "MYID")) // an error until it is a master
	}
	time.Sleep(time.Second) // a map that has only just come is not asked for again
	assert.EqualValues(t, 3, p.MustRead().Value)
}

func TestAFrozenNodeFailsOnlyTheSourcesWithKeysOnIt(t *testing.T) {
	t.Parallel()
	nodes := StartCluster(t)
	g := clusterTarget(t, nodes)
	// Celery's hash is on the third master, and the queue's first list on the first.
	celery := g.probe(t, list("b"), keys{"queueFormat": "celery", "prioritySteps": "0", "keyPrefix": "app1:"})
	require.Greater(t, nodes[0].Do(t, "CLUSTER", "KEYSLOT", "app1:unacked"), int64(2*16384/3))
	require.Less(t, nodes[0].Do(t, "CLUSTER", "KEYSLOT", "app1:b"), int64(16384/3))
	g.do(t, "SADD", "{b}set", 1, 2)
	celery.MustRead()
	client, err := celery.Client(t.Context())
	require.NoError(t, err)

	nodes[2].Signal(syscall.SIGSTOP)
	for range 5 { // more than the node has sockets
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		sources := []scalers.Source{celery.Parsed.Source, g.probe(t, list("{b}set")).Parsed.Source}
		client.(scalers.Batcher).ReadBatch(ctx, sources, func(i int, s scalers.Sample, err error) {
			if i == 0 {
				assert.ErrorIs(t, err, context.Canceled, "the set is read first")
			} else if assert.NoError(t, err) {
				assert.EqualValues(t, 2, s.Waiting)
			}
			cancel()
		})
		cancel()
	}
	nodes[2].Signal(syscall.SIGCONT)
	awaitBacklog(t, celery, 0)
}

func TestASlotOnTheMove(t *testing.T) {
	t.Parallel()
	nodes := StartCluster(t)
	from, to := nodes[2], nodes[1]
	from.Do(t, "RPUSH", "a", 1, 2, 3)
	p, slot := clusterTarget(t, nodes).probe(t, list("a")), from.Do(t, "CLUSTER", "KEYSLOT", "a")
	host, port := to.hostPort()
	newOwner := to.Do(t, "CLUSTER", "MYID")
	for _, step := range []struct {
		node *Server
		args []any
	}{
		{to, []any{"CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do(t, "CLUSTER", "MYID")}},
		{from, []any{"CLUSTER", "SETSLOT", slot, "MIGRATING", newOwner}},
		{from, []any{"MIGRATE", host, port, "a", 0, harness.Patience.Milliseconds(), "AUTH", Password}},
		{to, []any{"CLUSTER", "SETSLOT", slot, "NODE", newOwner}},
		{from, []any{"CLUSTER", "SETSLOT", slot, "NODE", newOwner}},
	} {
		step.node.Do(t, step.args...)
		assert.EqualValues(t, 3, p.MustRead().Value, step.args)
	}
}

func TestARestartedServerIsReadAtTheFirstTry(t *testing.T) {
	t.Parallel()
	server := Start(t, Release())
	p := singleTarget(server).probe(t, list("jobs"))
	p.MustRead()
	server.Restart(t)
	server.AwaitReply(t, "PONG", "PING")
	server.Do(t, "RPUSH", "jobs", 1)
	assert.EqualValues(t, 1, p.MustRead().Value)

	server.Kill()
	_, err := p.Read()
	assert.Error(t, err)
}
