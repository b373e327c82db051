// Package proxytest is a loopback proxy that is the only way to its hosts. Their
// names end in .cloud.test, and resolve nowhere.
package proxytest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
)

// Domain follows the name of each host behind the proxy.
const Domain = ".cloud.test"

const login = "admin:proxy-password"

// A Proxy opens tunnels to the hosts that it was given, for a client with its password.
type Proxy struct {
	mu     sync.Mutex
	routes map[string]string
	asked  []string
}

// Start names a new proxy in HTTPS_PROXY and HTTP_PROXY for the rest of the test.
func Start(t *testing.T) *Proxy {
	p := &Proxy{routes: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	address := "http://" + login + "@" + server.Listener.Addr().String()
	for name, value := range map[string]string{"HTTPS_PROXY": address, "HTTP_PROXY": address, "NO_PROXY": ""} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	return p
}

// Tunnel leads a host to a TLS server on loopback, and returns the host with its port.
func (p *Proxy) Tunnel(name, address string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	host := name + Domain + ":443"
	p.routes[host] = address
	return host
}

// Serve puts the plain HTTP server at target behind a host whose certificate the
// process trusts, and returns the host's https URL.
func (p *Proxy) Serve(t *testing.T, name, target string) string {
	t.Setenv("GODEBUG", "x509usefallbackroots=1")
	certificate, err := trustedCertificate()
	require.NoError(t, err)
	p.Tunnel(name, terminateTLS(t, target, certificate))
	return "https://" + name + Domain
}

// Secure puts the plain HTTP server at target behind TLS at a new loopback address, and
// returns that with the PEM certificate to trust.
func Secure(t *testing.T, target string) (address, caPEM string) {
	ca := testcert.NewCA(t)
	return terminateTLS(t, target, ca.Issue(t, "service").Pair), ca.CertPEM
}

func terminateTLS(t *testing.T, target string, certificate tls.Certificate) (address string) {
	to, err := url.Parse(target)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(to))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// trustedCertificate replaces the system's authorities, which a process can do once.
var trustedCertificate = sync.OnceValues(func() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: []string{"*" + Domain}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	x509.SetFallbackRoots(roots)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, nil
})

// Asked lists the names that the proxy was asked for, sorted and without Domain.
func (p *Proxy) Asked() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.asked)))
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	address := p.routes[r.Host]
	p.asked = append(p.asked, strings.TrimSuffix(r.URL.Hostname(), Domain))
	p.mu.Unlock()
	switch {
	case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)):
		w.WriteHeader(http.StatusProxyAuthRequired)
	case r.Method != http.MethodConnect || address == "":
		w.WriteHeader(http.StatusForbidden)
	default:
		join(w, address)
	}
}

func join(w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(near, far)
}
