package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/kedacore/keda/v2/pkg/scalers"
	"github.com/kedacore/keda/v2/pkg/scalers/scalersconfig"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
)

// A fixedResolver takes the place of the one that Google's SDK dials with, as the built-in has no setting for Cloud Monitoring's address.
type fixedResolver struct{ addr string }

func (r fixedResolver) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	return r, conn.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: r.addr, ServerName: "localhost"}}})
}
func (fixedResolver) Scheme() string                        { return "passthrough" }
func (fixedResolver) ResolveNow(resolver.ResolveNowOptions) {}
func (fixedResolver) Close()                                {}

// monitoringStandIn has no data for any query, by either of the two APIs.
func monitoringStandIn(b *testing.B, ca testcert.Cert) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue(b, "monitoring").Pair}})),
		grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(1<<20), // its pings would count as round trips
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			return stream.SendMsg(&monitoringpb.ListTimeSeriesResponse{})
		}))
	go func() { _ = server.Serve(listener) }() // until it is stopped
	b.Cleanup(server.Stop)
	return listener.Addr().String()
}

func BenchmarkPolledPubSub(b *testing.B) {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: "monitoring.googleapis.com"}})
	require.NoError(b, err)
	require.Nil(b, proxy, "with HTTPS_PROXY, the built-in would leave loopback")
	ca, passthrough, names := testcert.NewCA(b), resolver.Get("passthrough"), net.DefaultResolver
	b.Cleanup(func() {
		resolver.Register(passthrough)
		net.DefaultResolver = names
	})
	// Should the SDK come to dial in another way, it finds no address.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("benchmarks stay on loopback")
	}}
	b.Setenv("GCE_METADATA_HOST", harness.Addr(b)) // a closed port
	b.Setenv("GODEBUG", "x509usefallbackroots=1")
	x509.SetFallbackRoots(ca.Pool())
	key, _ := gcpauthtest.Key(b, "shop")
	polledKind{
		scalerType: "gcp-pubsub", upstream: monitoringStandIn(b, ca), periods: 6,
		builtin: func(_ context.Context, config *scalersconfig.ScalerConfig) (scalers.Scaler, error) {
			resolver.Register(fixedResolver{config.TriggerMetadata["monitoringEndpoint"]})
			return scalers.NewPubSubScaler(config)
		},
		keys: func(addr string, i int) keys {
			return keys{"subscriptionName": fmt.Sprint("jobs-", i), "valueIfNull": "0", "GoogleApplicationCredentials": key, "monitoringEndpoint": addr, "ca": ca.CertPEM}
		},
	}.compare(b)
}
