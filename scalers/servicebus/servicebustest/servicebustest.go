// Package servicebustest is a fake of Service Bus's Atom management API, written
// from Microsoft's documentation, the SDK's source and the shape of recorded replies.
package servicebustest

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
)

// The logins that a Namespace accepts.
const (
	// Key belongs to the rule "manage", and to "listen", which may not read counts.
	Key = "c2VydmljZWJ1c3Rlc3Q="
	// Token is an Entra ID token with a role on the whole namespace.
	Token = "entra-token"
)

// An Entity is a queue, or a subscription if its path is TOPIC/Subscriptions/NAME.
type Entity struct {
	Active, Scheduled, DeadLetter int
	// Status is Active if empty.
	Status string
	// Limited says that a partition is unavailable.
	Limited         bool
	RequiresSession bool
	// AutoDeleteOnIdle is a span such as PT5M, or never if empty. AccessedAt is the last use, if any.
	AutoDeleteOnIdle string
	AccessedAt       time.Time
	// Silent leaves each request for the entity unanswered, and Flood answers with as many empty entries as fit in 1 MiB.
	Silent, Flood bool
	// Without names an element to leave out of replies.
	Without string
}

// A Fault is a reply to send in place of the right one.
type Fault struct {
	Status     int
	Detail     string
	RetryAfter string
}

// A Namespace serves HTTPS on loopback until the test ends.
type Namespace struct {
	// Host is host:port. CA is the PEM certificate to trust.
	Host, CA string

	mu        sync.Mutex
	entities  map[string]Entity
	faults    []Fault
	pageSize  int
	requests  int
	afterPage func()
}

// New starts an empty namespace.
func New(t testing.TB) *Namespace {
	ca := testcert.NewCA(t)
	n := &Namespace{CA: ca.CertPEM, entities: map[string]Entity{}, pageSize: 100, afterPage: func() {}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(n.serve))
	// TLS 1.2 takes a round trip more than 1.3, and this curve takes little CPU, for tests with hundreds of handshakes.
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{ca.Issue(t, "namespace").Pair},
		MaxVersion:   tls.VersionTLS12, CurvePreferences: []tls.CurveID{tls.CurveP256},
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	n.Host = server.Listener.Addr().String()
	return n
}

// ConnectionString returns a connection string with Manage rights.
func (n *Namespace) ConnectionString() string {
	return "Endpoint=sb://" + n.Host + "/;SharedAccessKeyName=manage;SharedAccessKey=" + Key
}

// Set makes or replaces the entity at a path. A subscription brings its topic.
func (n *Namespace) Set(path string, e Entity) { n.with(func() { n.entities[path] = e }) }

// DeleteAfterNextPage removes entities once the next page of a listing has been served.
func (n *Namespace) DeleteAfterNextPage(paths ...string) {
	n.with(func() {
		n.afterPage = sync.OnceFunc(func() {
			for _, path := range paths {
				delete(n.entities, path)
			}
		})
	})
}

// Fail queues replies for the next requests. A zero Fault lets one through.
func (n *Namespace) Fail(faults ...Fault) { n.with(func() { n.faults = append(n.faults, faults...) }) }

// SetPageSize sets the most entities in one page of a listing.
func (n *Namespace) SetPageSize(size int) { n.with(func() { n.pageSize = size }) }

// Requests counts the requests so far.
func (n *Namespace) Requests() (count int) {
	n.with(func() { count = n.requests })
	return count
}

func (n *Namespace) with(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}
