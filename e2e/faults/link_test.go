package faults

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A link is the network between our servers and a cluster: a proxy for each node.
type link struct {
	proxies []*toxiproxy.Proxy
	// translates makes the link rewrite the nodes' host in replies to the proxies'.
	translates bool
}

const nodeHost, proxyHost = "127.0.0.1", "127.0.0.2"

// add returns the address of a new proxy in front of upstream.
func (l *link) add(t *testing.T, upstream string) string {
	addr := strings.Replace(upstream, nodeHost, proxyHost, 1)
	if !l.translates {
		addr = harness.Addr(t)
	}
	i := len(l.proxies)
	l.proxies = append(l.proxies, l.startProxy(t, addr, upstream))
	t.Cleanup(func() { l.proxies[i].Stop() })
	return addr
}

func (l *link) startProxy(t *testing.T, addr, upstream string) *toxiproxy.Proxy {
	owner := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(owner, addr, addr, upstream)
	if l.translates {
		addToxic(t, proxy, "translate", "{}")
	}
	require.NoError(t, proxy.Start())
	return proxy
}

func addToxic(t *testing.T, proxy *toxiproxy.Proxy, toxic, attributes string) {
	_, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": %q, "attributes": %s}`, toxic, attributes)))
	require.NoError(t, err)
}

// poison applies a toxic to the replies on open and future connections.
func (l *link) poison(t *testing.T, toxic, attributes string) {
	for _, proxy := range l.proxies {
		addToxic(t, proxy, toxic, attributes)
	}
}

// strand silences the open connections for good, and lets new ones work, as when
// a firewall loses its table or another host takes over an address.
func (l *link) strand(t *testing.T) {
	l.poison(t, "strand", fmt.Sprintf(`{"Until": %q}`, time.Now().Add(settle).Format(time.RFC3339Nano)))
	kit.Sleep(t.Context(), settle)
}

func init() {
	toxics.Register("strand", new(strandToxic))
	toxics.Register("translate", new(translateToxic))
}

// A translateToxic keeps a client behind the link when nodes tell it their own addresses.
type translateToxic struct{}

func (*translateToxic) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			chunk.Data = bytes.ReplaceAll(chunk.Data, []byte(nodeHost), []byte(proxyHost))
			stub.Output <- chunk
		}
	}
}

// A strandToxic swallows the replies on each connection that it meets before a time.
type strandToxic struct{ Until time.Time }

func (s *strandToxic) Pipe(stub *toxics.ToxicStub) {
	if time.Now().Before(s.Until) {
		new(toxics.TimeoutToxic).Pipe(stub)
	} else {
		new(toxics.NoopToxic).Pipe(stub)
	}
}

// reset closes every connection and removes the toxics.
func (l *link) reset(t *testing.T) {
	for i, proxy := range l.proxies {
		proxy.Stop()
		l.proxies[i] = l.startProxy(t, proxy.Listen, proxy.Upstream)
	}
}
