package faults

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// sentinelWordAge is how long the scaler may go by a sentinel's word on the master.
const sentinelWordAge = time.Second

func startRedisSentinel(t *testing.T) *broker {
	master, replica, sentinels := redis.StartSentinels(t)
	d := newDeployment(t, "redis-sentinel", []*redis.Server{master, replica}, sentinels,
		map[string]string{"sentinelMaster": redis.Master, "sentinelPassword": redis.SentinelPassword})
	only := newShard(master, replica)
	d.fill(t, func(name string) (string, *shard) { return name, only })

	// The last sentinel leads the failovers. It is spared, as one that has been frozen does nothing for 30 s.
	leader := sentinels[len(sentinels)-1]
	var others []node
	for _, s := range sentinels[:len(sentinels)-1] {
		others = append(others, node{s.Process, func(t testing.TB) {
			s.Restart(t)
			s.AwaitReply(t, "PONG", "PING")
		}})
	}
	promote := func(t *testing.T, replica *redis.Server) {
		host, port, _ := net.SplitHostPort(replica.Addr)
		ask, want := []any{"SENTINEL", "get-master-addr-by-name", redis.Master}, fmt.Sprint([]any{host, port})
		harness.Eventually(t, "a failover", func() error {
			if fmt.Sprint(leader.Do(t, ask...)) == want {
				return nil
			}
			return fmt.Errorf("asked for one: %s", leader.Client.Do(t.Context(), "SENTINEL", "FAILOVER", redis.Master))
		})
		for _, s := range sentinels {
			s.AwaitReply(t, want, ask...)
		}
		kit.Sleep(t.Context(), sentinelWordAge)
	}
	// The sentinels would do this too, but only after ten seconds or more.
	demote := func(t *testing.T, old, master *redis.Server) {
		host, port, _ := net.SplitHostPort(master.Addr)
		old.Do(t, "REPLICAOF", host, port)
	}
	killed, frozen := d.nodeKilled(others), d.nodeFrozen(others)
	killed.name, frozen.name = "sentinel killed", "sentinel frozen"
	d.faults = append(d.failovers(only, promote, demote), killed, frozen)
	return d.broker
}
