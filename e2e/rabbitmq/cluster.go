package rabbitmq

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"syscall"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// Cluster is three nodes that share one CA and administrator. A classic queue lives on
// the node through which it was declared, and a quorum queue's first leader does too.
//
// A node is crashed with Kill and brought back with Restart, which does not wait;
// [Cluster.AwaitReady] does. [Broker.Freeze] makes one silent.
type Cluster []*Broker

// StartCluster starts three nodes, and waits until they have joined.
func StartCluster(t testing.TB, options Options) Cluster {
	t.Helper()
	s := newSite(t)
	seed := s.launch(t, "rabbit0@localhost", options)
	seed.AwaitReady(t)
	options.Config += "\ncluster_formation.peer_discovery_backend = classic_config\ncluster_formation.classic_config.nodes.1 = " + seed.Name
	c := Cluster{seed}
	for _, name := range []string{"rabbit1@localhost", "rabbit2@localhost"} {
		node := s.launch(t, name, options)
		node.AwaitReady(t)
		c = append(c, node)
	}
	c.AwaitReady(t)
	return c
}

// AwaitReady waits until every node serves both protocols, and sees all three running.
func (c Cluster) AwaitReady(t testing.TB) {
	t.Helper()
	for _, b := range c {
		b.AwaitReady(t)
	}
	for _, b := range c {
		b.Await(t, "the whole cluster", func() error {
			var nodes []struct{ Running bool }
			err := b.Get("nodes?columns=running", &nodes)
			if err == nil && (len(nodes) != len(c) || slices.Contains(nodes, struct{ Running bool }{})) {
				err = fmt.Errorf("the nodes are %+v", nodes)
			}
			return err
		})
	}
}

// Leader returns the node that leads a quorum queue or holds a classic one. It asks
// the first node that has not been killed, which must not be frozen.
func (c Cluster) Leader(t testing.TB, vhost, queue string) (leader *Broker) {
	t.Helper()
	harness.Eventually(t, "the leader of "+queue, func() error {
		var q struct{ Node, Leader string } // RabbitMQ 3.10 gives a quorum queue no node
		asked := c[slices.IndexFunc(c, (*Broker).Running)]
		if err := asked.Get("queues/"+url.PathEscape(vhost)+"/"+url.PathEscape(queue)+"?disable_stats=true", &q); err != nil {
			return err
		}
		i := slices.IndexFunc(c, func(b *Broker) bool { return b.Name == cmp.Or(q.Leader, q.Node) && b.Running() })
		if i < 0 {
			return fmt.Errorf("it is on %q", cmp.Or(q.Leader, q.Node))
		}
		leader = c[i]
		return nil
	})
	return leader
}

// Freeze stops the node without closing its sockets, as a lost machine would, until [Broker.Thaw].
func (b *Broker) Freeze() { b.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen node go on.
func (b *Broker) Thaw() { b.Signal(syscall.SIGCONT) }
