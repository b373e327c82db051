package redis

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A pushed is a source that is pushed to, with no server whose polls could stand in for a wake.
type pushed struct {
	client scalers.Confirmer
	wakes  chan struct{}
	losses chan error
}

func (g target) push(t *testing.T, sets ...keys) pushed {
	probe := g.probe(t, sets...)
	_, err := probe.Read()
	require.NoError(t, err)
	client, err := probe.Client(t.Context())
	require.NoError(t, err)
	p := pushed{client.(scalers.Confirmer), make(chan struct{}, 100), make(chan error, 100)}
	stop, err := p.client.Push(probe.Parsed.Source, func() { p.wakes <- struct{}{} }, func(err error) { p.losses <- err })
	require.NoError(t, err)
	t.Cleanup(stop)
	return p
}

// settle waits for a heartbeat, and returns how many wakes came before it.
func (p pushed) settle(t *testing.T) (wakes int) {
	since := time.Now()
	harness.Eventually(t, "a heartbeat", func() error {
		require.Empty(t, p.losses)
		if p.client.HeardUntil().Before(since) {
			return errors.New("none yet")
		}
		return nil
	})
	for ; len(p.wakes) > 0; wakes++ {
		<-p.wakes
	}
	return wakes
}

func (p pushed) loss(t *testing.T) error {
	select {
	case err := <-p.losses:
		return err
	case <-time.After(time.Minute):
		require.Fail(t, "push was not lost")
		return nil
	}
}

// pushesLists checks each kind of list, for a first write and a later one.
func (g target) pushesLists(t *testing.T) {
	for name, c := range map[string]struct {
		source keys
		write  []any
	}{
		"list":            {list("pushed"), []any{"RPUSH", "pushed", "job"}},
		"Celery priority": {keys{"listName": "tasks", "queueFormat": "celery"}, []any{"LPUSH", "tasks\x06\x166", "job"}},
		"BullMQ":          {keys{"listName": "{mail}", "queueFormat": "bullmq"}, []any{"ZADD", "bull:{mail}:prioritized", "INCR", 1, "job"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := g.push(t, c.source)
			assert.Positive(t, p.settle(t), "a write since the read would not be announced")
			assert.Zero(t, p.settle(t))
			for range 2 {
				g.do(t, c.write...)
				assert.Equal(t, 1, p.settle(t))
			}
		})
	}
}

func TestListsPush(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		singleTarget(Start(t, Release())).pushesLists(t)
	})
	t.Run("in a cluster", func(t *testing.T) {
		t.Parallel()
		clusterTarget(t, StartCluster(t)).pushesLists(t)
	})
}

func TestTrackingEndsWell(t *testing.T) {
	t.Parallel()
	server := Start(t, Release())
	g := singleTarget(server)

	server.Do(t, "ACL", "SETUSER", "lister", "on", ">pw", "~*", "+llen")
	lister := keys{"username": "lister", "password": "pw"}
	assert.ErrorIs(t, g.push(t, list("jobs"), lister).loss(t), scalers.ErrNoPush)

	server.Do(t, "ACL", "SETUSER", "lister", "+client|tracking")
	p := g.push(t, list("jobs"), lister)
	p.settle(t)
	server.Do(t, "FLUSHALL")
	assert.Positive(t, p.settle(t), "a flush ends all tracking")
	server.Do(t, "RPUSH", "jobs", 1)
	assert.Equal(t, 1, p.settle(t))
	server.Do(t, "CLIENT", "KILL", "USER", "lister")
	assert.NotErrorIs(t, p.loss(t), scalers.ErrNoPush)

	p = g.push(t, list("jobs"))
	p.settle(t)
	server.Signal(syscall.SIGSTOP)
	defer server.Signal(syscall.SIGCONT)
	assert.ErrorContains(t, p.loss(t), "timeout")
}
