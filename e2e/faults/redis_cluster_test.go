package faults

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A redisCluster has three shards, of which the first has a replica.
type redisCluster struct {
	*deployment
	shards []*shard
}

func startRedisCluster(t *testing.T) *broker {
	servers := redis.StartCluster(t)
	c := &redisCluster{
		deployment: newDeployment(t, "redis-cluster", servers, servers[:3], nil),
		shards:     []*shard{newShard(servers[0], servers[3]), newShard(servers[1], nil), newShard(servers[2], nil)},
	}
	c.fill(t, func(name string) (string, *shard) {
		// Both flowing queues start on the shard that fails over.
		home := c.shards[[]int{0, 1, 0, 2}[len(c.keys)%4]]
		for suffix := 0; ; suffix++ {
			if key := fmt.Sprint(name, ":", suffix); owner(t, servers[0], key) == home.master.Load().Addr {
				return key, home
			}
		}
	})
	c.faults = append(c.failovers(c.shards[0], promote, func(t *testing.T, _, _ *redis.Server) { c.awaitAgreement(t) }),
		c.moved("slots", c.moveSlots),
		fault{"master frozen with no replica", func(t *testing.T, hold time.Duration) {
			victim := pick(c.shards[1:])
			c.disturbShard(victim, func() { freeze(t, victim.master.Load().Process, hold) })
		}})
	return c.broker
}

// owner returns the address of the master that holds a key, in one node's view.
func owner(t *testing.T, node *redis.Server, key string) string {
	slot := int(node.Do(t, "CLUSTER", "KEYSLOT", key).(int64))
	ranges := node.Client.ClusterSlots(t.Context()).Val() //nolint:staticcheck // the scaler routes by this reply too
	if i := slices.IndexFunc(ranges, func(r goredis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End }); i >= 0 {
		return ranges[i].Nodes[0].Addr
	}
	return ""
}

// promote tells the other nodes at once, the old master too if it runs.
func promote(t *testing.T, replica *redis.Server) { replica.Do(t, "CLUSTER", "FAILOVER", "TAKEOVER") }

// awaitAgreement waits until every node knows where every key is.
func (c *redisCluster) awaitAgreement(t *testing.T) {
	harness.Eventually(t, "the nodes to agree", func() error {
		for node := range c.clients {
			for _, k := range c.keys {
				if got, want := owner(t, node, k.name), k.home.Load().master.Load().Addr; got != want {
					return fmt.Errorf("%s says that %s is on %s, not on %s", node.Addr, k.name, got, want)
				}
			}
		}
		return nil
	})
}

// moveSlots takes each key's slot to the next shard, and lingers while the keys
// have gone and the slots have not.
func (c *redisCluster) moveSlots(t *testing.T) {
	c.writing.Lock()
	defer c.writing.Unlock()
	var ends []func()
	for _, k := range c.keys {
		next := c.shards[(slices.Index(c.shards, k.home.Load())+1)%len(c.shards)]
		from, to := k.home.Load().master.Load(), next.master.Load()
		slot, toID := from.Do(t, "CLUSTER", "KEYSLOT", k.name), to.Do(t, "CLUSTER", "MYID")
		host, port, _ := net.SplitHostPort(to.Addr)
		to.Do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do(t, "CLUSTER", "MYID"))
		from.Do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
		from.Do(t, "MIGRATE", host, port, k.name, 0, harness.Patience.Milliseconds(), "AUTH", redis.Password)
		ends = append(ends, func() {
			to.Do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
			from.Do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
			k.home.Store(next)
			c.awaitAgreement(t)
		})
	}
	kit.Sleep(t.Context(), sampleAge)
	for _, end := range ends {
		end()
	}
	harness.Eventually(t, "the replica to have the keys", func() error { return c.replicated(t.Context(), c.shards[0]) })
}
