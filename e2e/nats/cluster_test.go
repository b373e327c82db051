package nats

import (
	"crypto/rand"
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/nats"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// A queue is a stream and its consumer, each with a replica on all three nodes.
type queue struct {
	harness.Queue
	cluster *harness.NATS
	name    string
}

func newQueue(t *testing.T, cluster *harness.NATS) queue {
	name := rand.Text()
	return queue{cluster.Queue(t, name), cluster, name}
}

func (q queue) keys(servers string) map[string]string {
	return map[string]string{"natsServers": servers, "account": "$G", "stream": q.name, "consumer": q.name}
}

func (q queue) probe(t *testing.T, node *harness.NATSNode) *scalertest.Probe {
	return scalertest.NewProbe(t, nats.Scalers()[0], q.keys(node.Addr))
}

func awaitBacklog(t *testing.T, p *scalertest.Probe, want float64) {
	t.Helper()
	harness.Eventually(t, "the backlog", func() error {
		answer, err := p.Read()
		if err == nil {
			require.InDelta(t, want, answer.Sample.Backlog(), 0, "a read gives the truth or an error")
		}
		return err
	})
}

// roles returns the consumer's leader and the other nodes.
func (q queue) roles(t *testing.T, js jetstream.JetStream) (leader *harness.NATSNode, others []*harness.NATSNode) {
	harness.Eventually(t, "a leader", func() error {
		consumer, err := js.Consumer(t.Context(), q.name, q.name)
		if err != nil {
			return err
		}
		info := consumer.CachedInfo().Cluster
		i := slices.IndexFunc(q.cluster.Nodes, func(n *harness.NATSNode) bool { return info != nil && n.Name == info.Leader })
		if i < 0 {
			return errors.New("there is none")
		}
		leader, others = q.cluster.Nodes[i], slices.Delete(slices.Clone(q.cluster.Nodes), i, i+1)
		return nil
	})
	return leader, others
}

func TestACutOffLeaderIsNotBelieved(t *testing.T) {
	t.Parallel()
	cluster := harness.StartNATS(t, harness.NATSOptions{Nodes: 3})
	q := newQueue(t, cluster)
	q.Send(t, 5)
	leader, others := q.roles(t, cluster.JetStream(t))
	p := q.probe(t, leader)
	awaitBacklog(t, p, 5)
	harness.Holds(t, 6*time.Second, "the answers of a leader whose group is idle", func() error {
		_, err := p.Read()
		return err
	})

	// For all that the leader can tell, these two elect another, and take more messages.
	for _, node := range others {
		node.Signal(syscall.SIGSTOP)
	}
	frozen := time.Now()
	harness.Eventually(t, "an error", func() error {
		silence := time.Since(frozen)
		if _, err := p.Read(); err != nil {
			return nil //nolint:nilerr // the error is what we wait for
		}
		require.Less(t, silence, 5*time.Second, "the leader's count is still believed")
		return errors.New("the leader's count is believed")
	})
	for _, node := range others {
		node.Signal(syscall.SIGCONT)
	}
	awaitBacklog(t, p, 5)
}

func TestAStartingNodeGivesTheBacklogOrAnError(t *testing.T) {
	t.Parallel()
	cluster := harness.StartNATS(t, harness.NATSOptions{Nodes: 3})
	q := newQueue(t, cluster)
	q.Send(t, 50)
	for _, node := range cluster.Nodes {
		awaitBacklog(t, q.probe(t, node), 50)
	}
	for _, node := range cluster.Nodes {
		node.Kill()
		node.Process.Restart(t)
		// Each probe is new, so it has no earlier answer to compare with.
		deadline := time.Now().Add(harness.Patience)
		for good := 0; good < 20; time.Sleep(10 * time.Millisecond) {
			answer, err := q.probe(t, node).Read()
			if err == nil {
				require.InDelta(t, 50, answer.Sample.Backlog(), 0)
				good++
			}
			require.True(t, time.Now().Before(deadline), "the last error: %v", err)
		}
		node.AwaitReady(t)
	}
}
