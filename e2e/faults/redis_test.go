package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A deployment is a Redis Cluster, or a master behind sentinels. Its nodes keep
// nothing on disk and fail over only when the test says so.
type deployment struct {
	*broker
	scalerType string
	// clients give up when their context ends.
	clients map[*redis.Server]*goredis.Client
	keys    []*redisKey
	// writing is held by writes, and taken from them while a key changes masters.
	writing sync.RWMutex
}

// A shard is a master, and its replica if that is in step.
type shard struct{ master, replica atomic.Pointer[redis.Server] }

func newShard(master, replica *redis.Server) *shard {
	var s shard
	s.master.Store(master)
	s.replica.Store(replica)
	return &s
}

// newDeployment makes the users and routes. Triggers name the seeds, and have any further keys.
func newDeployment(t *testing.T, scalerType string, data, seeds []*redis.Server, keys map[string]string) *deployment {
	b := &broker{vary: skipAddress("addresses"), link: link{translates: true}}
	d := &deployment{broker: b, scalerType: scalerType, clients: map[*redis.Server]*goredis.Client{}}
	proxies := map[*redis.Server]string{}
	for _, s := range data {
		for _, user := range []string{"steady", "revocable"} {
			s.Do(t, "ACL", "SETUSER", user, "on", ">"+password, "%R~*", "+@read", "-@dangerous", "+cluster|slots", "+asking")
		}
		s.Do(t, "CONFIG", "REWRITE") // so that the users outlive a restart
		client := goredis.NewClient(&goredis.Options{Addr: s.Addr, Password: redis.Password, Protocol: 2, ContextTimeoutEnabled: true, MaxRetries: -1})
		t.Cleanup(func() { _ = client.Close() })
		d.clients[s], proxies[s] = client, b.link.add(t, s.Addr)
	}
	var proxied []string
	for _, s := range seeds {
		if proxies[s] == "" {
			proxies[s] = b.link.add(t, s.Addr)
		}
		proxied = append(proxied, proxies[s])
	}
	as := func(user string, addrs []string) map[string]string {
		return merged(keys, map[string]string{"addresses": strings.Join(addrs, ","), "username": user, "password": password})
	}
	b.route("direct", as("steady", redis.Addrs(seeds)))
	b.route("proxied", as("steady", proxied), &b.linkDown)
	b.route("login", as("revocable", redis.Addrs(seeds)), &b.revoked)
	b.setPassword = func(t *testing.T, password string) {
		for _, s := range data {
			s.Do(t, "ACL", "SETUSER", "revocable", "resetpass", ">"+password)
			s.Do(t, "CLIENT", "KILL", "USER", "revocable")
		}
	}
	return d
}

// fill creates streams and lists. place gives a queue its key and its shard.
func (d *deployment) fill(t *testing.T, place func(name string) (string, *shard)) {
	newKey := func(name string) *redisKey {
		key, home := place(name)
		k := &redisKey{deployment: d, name: key}
		k.home.Store(home)
		d.keys = append(d.keys, k)
		return k
	}
	d.broker.fill(t,
		kind{"stream", func(name string) store { return redisStream{newKey(name)} }},
		kind{"list", func(name string) store { return redisList{newKey(name)} }})
}

// disturbShard lets the triggers of one shard's keys fail during do and their recovery.
func (d *deployment) disturbShard(s *shard, do func()) {
	for i, k := range d.keys {
		if k.home.Load() == s {
			defer d.queues[i].disturbed.begin(recovery)()
		}
	}
	do()
}

// failovers returns the ways to lose a shard's master. promote makes the replica
// the master, and demote makes the old master its replica.
func (d *deployment) failovers(s *shard, promote func(t *testing.T, replica *redis.Server), demote func(t *testing.T, old, master *redis.Server)) []fault {
	failover := func(t *testing.T, hold time.Duration, stop, resume func(old *redis.Server)) {
		old, next := s.master.Load(), s.replica.Load()
		d.disturbShard(s, func() {
			stop(old)
			d.writing.Lock()
			defer d.writing.Unlock()
			promote(t, next)
			s.master.Store(next)
			s.replica.Store(nil)
		})
		// Writes go on, so whoever reads the old master is soon wrong.
		kit.Sleep(t.Context(), hold)
		resume(old)
		demote(t, old, next)
		d.writing.Lock()
		defer d.writing.Unlock()
		s.replica.Store(old)
		harness.Eventually(t, "the old master to catch up", func() error { return d.replicated(t.Context(), s) })
	}
	signal := func(signal syscall.Signal) func(*redis.Server) {
		return func(old *redis.Server) { old.Signal(signal) }
	}
	return []fault{
		{"master killed", func(t *testing.T, hold time.Duration) {
			failover(t, hold+recovery, signal(syscall.SIGKILL), func(old *redis.Server) {
				old.Restart(t)
				old.AwaitReply(t, "PONG", "PING")
			})
		}},
		{"master deposed", func(t *testing.T, hold time.Duration) {
			failover(t, hold, func(*redis.Server) {}, func(*redis.Server) {})
		}},
		{"master frozen", func(t *testing.T, hold time.Duration) {
			failover(t, hold+recovery, signal(syscall.SIGSTOP), signal(syscall.SIGCONT))
		}},
	}
}

// replicated waits until the replica, if there is one, has all that the master has now.
func (d *deployment) replicated(ctx context.Context, s *shard) error {
	replica := s.replica.Load()
	if replica == nil {
		return nil
	}
	master, err := d.clients[s.master.Load()].Do(ctx, "ROLE").Slice()
	for err == nil {
		var role []any
		if role, err = d.clients[replica].Do(ctx, "ROLE").Slice(); err != nil {
			break
		}
		if master[0] != "master" || role[0] != "slave" || role[3] != "connected" {
			return fmt.Errorf("the roles are %v and %v", master, role)
		}
		if role[4].(int64) >= master[1].(int64) {
			break
		}
		kit.Sleep(ctx, 10*time.Millisecond)
	}
	return err
}

// A redisKey is what the two kinds of store share.
type redisKey struct {
	deployment *deployment
	name       string
	home       atomic.Pointer[shard]
}

// write runs a script on the key. A failover loses what the replica does not have,
// so until it has this, the write has not succeeded.
func (k *redisKey) write(ctx context.Context, script string, args ...any) error {
	d := k.deployment
	d.writing.RLock()
	defer d.writing.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	home := k.home.Load()
	if err := d.clients[home.master.Load()].Eval(ctx, script, []string{k.name}, args...).Err(); err != nil && !errors.Is(err, goredis.Nil) {
		return err
	}
	return d.replicated(ctx, home)
}

func (k *redisKey) remove(ctx context.Context) error {
	return k.write(ctx, `redis.call("DEL", KEYS[1])`)
}

func (k *redisKey) probe(ctx context.Context) error {
	return k.deployment.clients[k.home.Load().master.Load()].Ping(ctx).Err()
}

// A redisList is a store whose items are their numbers.
type redisList struct{ *redisKey }

func (l redisList) keys() map[string]string {
	return map[string]string{"scalerType": l.deployment.scalerType, "listName": l.name, "listLength": threshold}
}

func (redisList) valueWhenMissing() int { return 0 }

func (redisList) create(context.Context) error { return nil }

func (l redisList) send(ctx context.Context, first, end int) error {
	return l.write(ctx, `
		local last = tonumber(redis.call("LINDEX", KEYS[1], -1) or -1)
		for n = math.max(ARGV[1], last + 1), ARGV[2] - 1 do redis.call("RPUSH", KEYS[1], n) end`, first, end)
}

func (l redisList) finish(ctx context.Context, _, end int) error {
	return l.write(ctx, `
		while tonumber(redis.call("LINDEX", KEYS[1], 0) or ARGV[1]) < tonumber(ARGV[1]) do redis.call("LPOP", KEYS[1]) end`, end)
}

// A redisStream is a store with the group "workers". Message n has the id 1-n.
type redisStream struct{ *redisKey }

func (s redisStream) keys() map[string]string {
	return map[string]string{"scalerType": s.deployment.scalerType + "-streams", "stream": s.name, "consumerGroup": "workers", "lagCount": threshold}
}

// valueWhenMissing keeps one replica, which can make the group again.
func (redisStream) valueWhenMissing() int { return 1 }

func (s redisStream) create(ctx context.Context) error {
	return s.write(ctx, `if redis.call("EXISTS", KEYS[1]) == 0 then redis.call("XGROUP", "CREATE", KEYS[1], "workers", 0, "MKSTREAM") end`)
}

func (s redisStream) send(ctx context.Context, first, end int) error {
	return s.write(ctx, `
		for n = math.max(ARGV[1], redis.call("XLEN", KEYS[1])), ARGV[2] - 1 do redis.call("XADD", KEYS[1], "1-" .. n, "work", n) end`, first, end)
}

// finish takes one message too many, so that some of the backlog is pending.
func (s redisStream) finish(ctx context.Context, first, end int) error {
	return s.write(ctx, `
		local pending = redis.call("XPENDING", KEYS[1], "workers")[1]
		redis.call("XREADGROUP", "GROUP", "workers", "worker", "COUNT", ARGV[2] - ARGV[1] + (pending == 0 and 1 or 0), "STREAMS", KEYS[1], ">")
		for n = ARGV[1], ARGV[2] - 1 do redis.call("XACK", KEYS[1], "workers", "1-" .. n) end`, first, end)
}
