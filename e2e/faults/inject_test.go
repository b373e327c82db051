package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// settle is time enough for a change to reach every node of a cluster.
const settle = time.Second

// A fault breaks something, keeps it broken for hold or more, and mends it.
type fault struct {
	name   string
	inject func(t *testing.T, hold time.Duration)
}

// nodeKilled is for a cluster that carries on without the node, so we must too:
// only the witnesses can excuse errors between the kill and the restart.
func (b *broker) nodeKilled(nodes []node) fault {
	return fault{"node killed", func(t *testing.T, hold time.Duration) {
		victim := pick(nodes)
		b.disturb(victim.Kill)
		kit.Sleep(t.Context(), hold+recovery)
		b.disturb(func() { victim.restart(t) })
	}}
}

func (b *broker) nodeFrozen(nodes []node) fault {
	return fault{"node frozen", func(t *testing.T, hold time.Duration) {
		b.disturb(func() { freeze(t, pick(nodes).Process, hold) })
	}}
}

func freeze(t *testing.T, p *harness.Process, hold time.Duration) {
	p.Signal(syscall.SIGSTOP)
	kit.Sleep(t.Context(), hold)
	p.Signal(syscall.SIGCONT)
}

// moved is the fault of handing a role to other nodes.
func (b *broker) moved(role string, move func(t *testing.T)) fault {
	return fault{role + " moved", func(t *testing.T, _ time.Duration) {
		b.disturb(func() { move(t) })
		kit.Sleep(t.Context(), sampleAge)
	}}
}

// commonFaults are those that every broker meets.
func (b *broker) commonFaults() []fault {
	return []fault{
		{"slow link", func(t *testing.T, hold time.Duration) {
			defer b.linkDown.begin(recovery)()
			b.link.poison(t, "latency", `{"latency": 2000, "jitter": 1800}`)
			kit.Sleep(t.Context(), hold)
			b.link.reset(t)
		}},
		{"replies cut short", func(t *testing.T, hold time.Duration) {
			defer b.linkDown.begin(recovery)()
			for _, bytes := range []int{1000 + rand.N(2000), 100 + rand.N(900), 1 + rand.N(4)} {
				b.link.reset(t)
				b.link.poison(t, "limit_data", fmt.Sprintf(`{"bytes": %d}`, bytes))
				kit.Sleep(t.Context(), hold/3)
			}
			b.awaitFailure(t, &b.linkDown)
			b.link.reset(t)
		}},
		{"silent link", func(t *testing.T, hold time.Duration) {
			defer b.linkDown.begin(recovery)()
			b.link.poison(t, "timeout", `{"timeout": 0}`)
			kit.Sleep(t.Context(), hold)
			b.awaitFailure(t, &b.linkDown)
			b.link.reset(t)
		}},
		{"open sockets lost", func(t *testing.T, hold time.Duration) {
			end := b.linkDown.begin(recovery)
			b.link.strand(t)
			end()
			kit.Sleep(t.Context(), recovery+hold)
			defer b.linkDown.begin(recovery)()
			b.link.reset(t)
		}},
		{"password revoked", func(t *testing.T, hold time.Duration) {
			defer b.revoked.begin(loginRecovery)()
			b.setPassword(t, "something-else")
			kit.Sleep(t.Context(), hold)
			b.awaitFailure(t, &b.revoked)
			b.setPassword(t, password)
		}},
		{"queues deleted", b.deleteQueues},
	}
}

func (b *broker) deleteQueues(t *testing.T, hold time.Duration) {
	backs := map[*queue]func(){}
	for _, q := range b.remade {
		if _, ok := q.store.(implicitStore); ok {
			q.remove(t)
			continue
		}
		defer q.disturbed.begin(recovery)()
		q.remove(t)
		backs[q] = q.truth.missing.begin(0)
	}
	kit.Sleep(t.Context(), hold)
	for q := range backs {
		b.awaitFailure(t, &q.disturbed)
	}
	for _, q := range b.remade {
		if back := backs[q]; back != nil {
			back()
		}
		q.create(t, 10+rand.N(100))
	}
}

// disturb lets all of a broker's triggers fail during do and their recovery.
func (b *broker) disturb(do func()) {
	defer b.disturbed.begin(recovery)()
	do()
}

func (r *run) serverFaults() []fault {
	return []fault{
		{"one of two killed", func(t *testing.T, hold time.Duration) {
			victim := pick(r.replicas)
			// Only calls that are under way may fail.
			end := r.pair.disturbed.begin(settle)
			victim.Kill()
			end()
			kit.Sleep(t.Context(), hold)
			r.rejoin(t, victim)
		}},
		{"rolling restart", func(t *testing.T, hold time.Duration) {
			for _, server := range r.replicas {
				require.NoError(t, server.Stop())
				r.rejoin(t, server)
			}
			// New servers must live long enough to meet the brokers' faults.
			kit.Sleep(t.Context(), 3*hold)
		}},
	}
}

// rejoin restarts a server and waits until the client calls it, as a rollout waits for a ready pod.
func (r *run) rejoin(t *testing.T, server *harness.Server) {
	server.Restart(t)
	harness.Eventually(t, "calls to the restarted server", func() error {
		if server.Metric(t, "backlog_scaler_connections") == 0 {
			return errors.New("it has had none")
		}
		return nil
	})
}

// awaitFailure shows that a fault bites, by waiting until every trigger that it
// disturbs fails. A pattern may go on with its other queues.
func (b *broker) awaitFailure(t *testing.T, disturbed *periods) {
	harness.Eventually(t, "the fault to show", func() error {
		for _, tr := range b.triggers {
			if last := tr.last.Load(); slices.Contains(tr.disturbed, disturbed) && len(tr.truth) == 1 && last.err == nil {
				return fmt.Errorf("%s still says %g", tr.name, last.value)
			}
		}
		return nil
	})
}
