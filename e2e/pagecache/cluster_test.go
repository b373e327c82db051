package pagecache

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// Each broker has lost another part of each replica, so only the leaders' agents give the right split.
func TestThreeBrokers(t *testing.T) {
	const partitions, each, commit = 3, 300, 20
	k := harness.StartKafka(t, harness.KafkaOptions{Nodes: 3})
	var agents []string
	for _, node := range k.Nodes {
		_, port := startAgent(t, node, harness.Command{})
		agents = append(agents, strconv.Itoa(node.ID)+"=127.0.0.1:"+port)
	}
	orders := newTopic(t, k, "orders", partitions, 64*kib, 8*mib)
	require.NoError(t, orders.write(t.Context(), partitions*each-1))
	orders.commit(t, k, "orders", commit)
	on := func(broker int32) *topic {
		return &topic{name: orders.name, logDir: k.Nodes[broker].LogDir, partitions: partitions, batchBytes: orders.batchBytes}
	}
	evict := func() {
		for broker := range int32(len(k.Nodes)) {
			for partition := range partitions {
				on(broker).evict(t, partition, 0, int64(60+int(broker)*50*(1+partition)/2))
			}
			on(broker).evict(t, 0, 280, 283) // strays, which add to the disk lag and not to the value
		}
	}
	leaders := func() (leaders [partitions]int32) {
		harness.Eventually(t, "the leaders", func() error {
			topics, err := k.Admin.ListTopics(t.Context(), orders.name)
			for id, p := range topics[orders.name].Partitions {
				if leaders[id] = p.Leader; p.Leader < 0 {
					err = fmt.Errorf("partition %d has none", id)
				}
			}
			return errors.Join(err, topics.Error())
		})
		return leaders
	}
	kernel := func() (cold float64) {
		for partition, leader := range leaders() {
			r, err := on(leader).residency(partition, commit, endless)
			require.NoError(t, err)
			cold += float64(r.cold) / float64(orders.batchBytes)
		}
		return cold
	}

	v := newView(t, k, "orders", map[string]string{"pageCacheAgent": strings.Join(agents, ",")})
	lag := float64(partitions * (each - commit))
	settles := func(when string) {
		t.Helper()
		evict()
		splits := v.splits(lag, kernel, 0.01)
		v.await("agent", "", func(answer harness.Answer) error {
			assert.InDelta(t, lag, v.metric("backlog"), 0, when)
			return splits(answer)
		})
		t.Logf("%s, with leaders %v: a disk lag of %v, where the kernel has %.1f", when, leaders(), v.metric("disk_lag"), kernel())
		require.Greater(t, kernel(), 100.0)
	}
	settles("at first")

	before := leaders()
	_ = k.Nodes[before[0]].Stop() // a JVM ends with the signal as its status
	harness.Eventually(t, "another leader", func() error {
		if leaders()[0] == before[0] {
			return errors.New("it is the same")
		}
		return nil
	})
	settles("with a broker down")

	k.Nodes[before[0]].Restart(t)
	harness.Eventually(t, "the first leader to return", func() error {
		if _, err := k.Admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil); err != nil || leaders()[0] != before[0] {
			return errors.Join(err, errors.New("another still leads"))
		}
		return nil
	})
	settles("after its restart")
}
