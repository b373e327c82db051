// Package redis starts real Redis servers, clusters and sentinels for the
// end-to-end tests and benchmarks.
package redis

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const (
	// Latest is the conda-forge package that most tests run.
	Latest = "redis-server=8.8.0"
	// oldest is the first release with all the commands that the scaler needs, as far as conda-forge has it.
	oldest = "redis-server=6.2.5"
	// Password is the default user's, on every data node.
	Password = "data-secret"
	// SentinelPassword is the sentinels' own.
	SentinelPassword = "sentinel-secret"
	// Master is the name under which the sentinels know the master.
	Master = "main"
)

// Release is the package that tests should run: Latest, or under `make compat` the oldest.
func Release() string {
	if harness.Oldest() {
		return oldest
	}
	return Latest
}

// Server is one running process, with a client that may do anything.
type Server struct {
	*harness.Process
	Addr   string
	Client *redis.Client
}

// Start starts a server from a conda-forge package, with further lines of redis.conf.
func Start(t testing.TB, pkg string, config ...string) *Server {
	t.Helper()
	return start(t, pkg, Password, append(config, `save ""`, "masterauth "+Password, "repl-diskless-sync-delay 0"))
}

func start(t testing.TB, pkg, password string, config []string, flags ...string) *Server {
	t.Helper()
	logging.Disable() // it would print each refused dial while a server starts
	program, _, _ := strings.Cut(pkg, "=")
	port := freePort(t)
	s := &Server{Addr: fmt.Sprint("127.0.0.1:", port)}
	config = append([]string{"bind 127.0.0.1", fmt.Sprint("port ", port), "requirepass " + password, fmt.Sprintf("dir %q", t.TempDir())}, config...)
	s.Process = harness.Start(t, harness.Command{
		Name: fmt.Sprint(program, "-", port), Path: filepath.Join(harness.Conda(t, pkg), "bin", program),
		Args: append([]string{harness.WriteFile(t, "redis.conf", strings.Join(config, "\n")+"\n")}, flags...),
	})
	s.AwaitPort(t, s.Addr)
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, Password: password, Protocol: 2, ReadTimeout: harness.Patience})
	t.Cleanup(func() { _ = s.Client.Close() })
	s.Await(t, "an answer to PING", func() error { return s.Client.Ping(t.Context()).Err() })
	return s
}

// freePort reserves a port. Before Redis 7 a cluster's bus is always 10,000 above it,
// and must then stay out of the ephemeral range too.
func freePort(t testing.TB) int {
	t.Helper()
	for {
		if port := harness.Port(t); !harness.Oldest() || port+10_000 < 32_768 {
			return port
		}
	}
}

// Do runs a command that must succeed, and returns its reply.
func (s *Server) Do(t testing.TB, args ...any) any {
	t.Helper()
	reply, err := s.Client.Do(t.Context(), args...).Result()
	require.NoError(t, err, args)
	return reply
}

// Stat returns a whole number from INFO.
func (s *Server) Stat(t testing.TB, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut(s.Do(t, "INFO").(string), "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(text)
	require.NoError(t, err, name)
	return n
}

// AwaitReply waits until a command's reply, printed, holds text.
func (s *Server) AwaitReply(t testing.TB, text string, args ...any) {
	t.Helper()
	s.Await(t, fmt.Sprint(args, " to show ", text), func() error {
		reply, err := s.Client.Do(t.Context(), args...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(reply), text) {
			err = fmt.Errorf("got %v", reply)
		}
		return err
	})
}

func (s *Server) hostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(s.Addr)
	return host, port
}

// Addrs returns the servers' addresses.
func Addrs(servers []*Server) []string {
	var addrs []string
	for _, s := range servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// StartCluster starts three masters that share the slots in order, and then a
// replica of the first. Nodes never fail over by themselves, as they would on a busy machine.
func StartCluster(t testing.TB) []*Server {
	t.Helper()
	nodes := startNodes(t, 4, func(config ...string) (*Server, string) {
		node := Start(t, Release(), config...)
		return node, node.Addr
	})
	nodes[3].Do(t, "CLUSTER", "REPLICATE", nodes[0].Do(t, "CLUSTER", "MYID"))
	nodes[3].AwaitReply(t, "master_link_status:up", "INFO", "replication")
	return nodes
}

// startNodes makes a cluster whose first three nodes share the slots. startNode
// returns a server, and the address at which the others meet it.
func startNodes(t testing.TB, count int, startNode func(config ...string) (*Server, string)) []*Server {
	t.Helper()
	var nodes []*Server
	for i := range count {
		config := []string{"cluster-enabled yes", "cluster-node-timeout 600000", "cluster-require-full-coverage no", "cluster-allow-replica-migration no"}
		var bus []any
		if !harness.Oldest() {
			bus = []any{harness.Port(t)}
			config = append(config, fmt.Sprint("cluster-port ", bus[0]))
		}
		node, address := startNode(config...)
		node.Do(t, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < 3 {
			slots := []any{"CLUSTER", "ADDSLOTS"}
			for slot := i * 16384 / 3; slot < (i+1)*16384/3; slot++ {
				slots = append(slots, slot)
			}
			node.Do(t, slots...)
		}
		host, port, _ := net.SplitHostPort(address)
		for _, other := range nodes {
			other.Do(t, append([]any{"CLUSTER", "MEET", host, port}, bus...)...)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.AwaitReply(t, "cluster_slots_ok:16384", "CLUSTER", "INFO")
		node.AwaitReply(t, "cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

// StartSentinels starts a master, its replica, and three sentinels that are ready
// to fail over once their down-after-milliseconds is set to less than ten minutes.
func StartSentinels(t testing.TB) (master, replica *Server, sentinels []*Server) {
	t.Helper()
	master = Start(t, Release())
	host, port := master.hostPort()
	replica = Start(t, Release(), "replicaof "+host+" "+port)
	replica.AwaitReply(t, "master_link_status:up", "INFO", "replication")
	for range 3 {
		sentinels = append(sentinels, start(t, Release(), SentinelPassword, []string{
			fmt.Sprintf("sentinel monitor %s %s %s 2", Master, host, port),
			fmt.Sprintf("sentinel auth-pass %s %s", Master, Password),
			fmt.Sprintf("sentinel down-after-milliseconds %s 600000", Master),
			fmt.Sprintf("sentinel failover-timeout %s 10000", Master),
		}, "--sentinel"))
	}
	for _, sentinel := range sentinels {
		sentinel.AwaitReply(t, "slaves=1,sentinels=3", "INFO", "sentinel")
		sentinel.AwaitReply(t, "master-link-status ok", "SENTINEL", "REPLICAS", Master)
	}
	return master, replica, sentinels
}
