package redis

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// secureTarget starts a Redis of one shape that triggers reach over TLS, under a
// certificate for localhost and 127.0.0.1. seed gives the trigger's address for a
// server's own, and announce the one that a cluster or sentinel tells it.
func secureTarget(t *testing.T, scalerType string, seed, announce func(address string) string) target {
	ca := harness.NewCA(t)
	own := ca.Issue(t, "redis")
	listen := func() (address string, config []string) {
		port := freePort(t)
		return fmt.Sprint("127.0.0.1:", port), []string{
			"bind 127.0.0.1 127.0.0.2", fmt.Sprint("tls-port ", port), "tls-auth-clients no", "tls-replication yes",
			"tls-cert-file " + own.CertFile, "tls-key-file " + own.KeyFile, "tls-ca-cert-file " + ca.CertFile,
		}
	}
	var g target
	var entry string
	switch scalerType {
	case "redis-cluster":
		g = clusterTarget(t, startNodes(t, 3, func(cluster ...string) (*Server, string) {
			address, config := listen()
			host, port, _ := net.SplitHostPort(announce(address))
			config = append(config, "tls-cluster yes", "cluster-announce-ip "+host, "cluster-announce-tls-port "+port)
			entry = address
			return Start(t, Release(), append(config, cluster...)...), address
		}))
		g.client = g.servers[0].Client // the nodes announce only their TLS ports
	case "redis-sentinel":
		address, config := listen()
		master := Start(t, Release(), config...)
		host, port, _ := net.SplitHostPort(announce(address))
		entry, config = listen()
		start(t, Release(), SentinelPassword, append(config,
			fmt.Sprintf("sentinel monitor %s %s %s 1", Master, host, port), fmt.Sprintf("sentinel auth-pass %s %s", Master, Password)), "--sentinel")
		g = sentinelTarget(master, nil)
	default:
		var config []string
		entry, config = listen()
		g = singleTarget(Start(t, Release(), config...))
	}
	g.connection = g.keys(keys{"address": seed(entry), "tls": "enable", "ca": ca.CertPEM})
	delete(g.connection, "addresses")
	return g
}

func TestServersAnnouncedByIPAreVerifiedAgainstTheSeedsName(t *testing.T) {
	t.Parallel()
	at := func(host string) func(string) string {
		return func(address string) string { return strings.Replace(address, "127.0.0.1", host, 1) }
	}
	for _, scalerType := range []string{"redis-cluster", "redis-sentinel"} {
		g := secureTarget(t, scalerType, at("localhost"), at("127.0.0.2"))
		for i, server := range g.servers {
			name := []string{"b", "c", "a"}[i] // in the slots of a cluster's masters, in order
			server.Do(t, "RPUSH", name, 1, 2)
			assert.Equal(t, 2, g.backlog(t, list(name)), scalerType)
		}
		_, port, _ := net.SplitHostPort(g.connection["address"])
		_, err := g.probe(t, list("a"), keys{"address": "127.0.0.2:" + port}).Read()
		require.ErrorContains(t, err, "certificate", "a seed must prove its own host")
	}
}
