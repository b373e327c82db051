package harness

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// NATSOptions shapes a NATS cluster. The zero value is one open server.
type NATSOptions struct {
	// Nodes is 1 or 3.
	Nodes int
	// Config is added to each server's configuration file.
	Config string
}

// NATS is a running NATS server or cluster with JetStream, each server a process.
type NATS struct{ Nodes []*NATSNode }

// NATSNode is one NATS server.
type NATSNode struct {
	*Process
	Name              string
	Addr, MonitorAddr string
	// ConfigFile is read again on SIGHUP.
	ConfigFile string
}

// natsModule is the server's Go module.
const natsModule = "github.com/nats-io/nats-server/v2"

// OldestNATS is the module and version of the oldest server that the docs claim.
const OldestNATS = natsModule + "@v2.9.25"

func installNATS(t testing.TB) string {
	t.Helper()
	if Oldest() {
		return Install(t, "nats-server-"+strings.TrimPrefix(OldestNATS, natsModule+"@"), func(dir string) {
			Run(t, Command{Path: "go", Args: []string{"install", "-ldflags=-s -w", OldestNATS}, Env: []string{"GOBIN=" + dir}})
		})
	}
	return Install(t, "nats-server-"+moduleField(t, natsModule, "Version"), func(dir string) {
		goBuild(t, "", natsModule, filepath.Join(dir, "nats-server"))
	})
}

// StartNATS starts the release of nats-server that go.mod names, or [OldestNATS]
// under [Oldest], and waits for JetStream.
func StartNATS(t testing.TB, options NATSOptions) *NATS {
	t.Helper()
	installed := installNATS(t)
	routes := make([]string, max(1, options.Nodes))
	for i := range routes {
		routes[i] = Addr(t)
	}
	n := &NATS{}
	for i, route := range routes {
		node := &NATSNode{Name: fmt.Sprint("nats-", i), Addr: Addr(t), MonitorAddr: Addr(t)}
		config := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\njetstream {store_dir: %q}\n",
			node.Name, node.Addr, node.MonitorAddr, t.TempDir())
		if len(routes) > 1 {
			// Clients keep to the addresses that they were given, which may be proxies.
			config += fmt.Sprintf("cluster {name: e2e, no_advertise: true, listen: %q, routes: [\"nats://%s\"]}\n",
				route, strings.Join(routes, `", "nats://`))
		}
		node.ConfigFile = WriteFile(t, "nats.conf", config+options.Config)
		node.Process = Start(t, Command{Name: node.Name, Path: filepath.Join(installed, "nats-server"), Args: []string{"--config", node.ConfigFile}})
		n.Nodes = append(n.Nodes, node)
	}
	for _, node := range n.Nodes {
		node.AwaitReady(t)
	}
	return n
}

// URL returns every server's client URL, joined by commas.
func (n *NATS) URL() string {
	var urls []string
	for _, node := range n.Nodes {
		urls = append(urls, "nats://"+node.Addr)
	}
	return strings.Join(urls, ",")
}

// AwaitReady waits until the server's streams and consumers are up to date.
func (n *NATSNode) AwaitReady(t testing.TB) {
	t.Helper()
	n.Await(t, "JetStream", func() error {
		_, err := httpGet("http://" + n.MonitorAddr + "/healthz")
		return err
	})
}

// Restart starts the server again on its ports and data, and waits until it is ready.
func (n *NATSNode) Restart(t testing.TB) {
	t.Helper()
	n.Process.Restart(t)
	n.AwaitReady(t)
}
