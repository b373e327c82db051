package nats

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	b := startBroker(t, `authorization { token: s3cret }`, nats.Token("s3cret"))
	login := keys{"token": "s3cret"}
	b.respond(t, "mute")
	b.respond(t, "flood", `{"cluster":{"replicas":[`+strings.Repeat("{},", 340_000)+`{}]}}`)
	inDomain := func(domain string) func(*testing.T) keys {
		return func(*testing.T) keys {
			return (&queue{broker: b, name: rand.Text()}).keys(login, keys{"domain": domain})
		}
	}
	scalertest.Run(t, scalertest.Harness{
		Scaler:   Scalers()[0],
		NewQueue: func(t *testing.T) scalertest.Queue { return b.newQueue(t).forSuite(login) },
		Pushes:   true,
		Distant:  distantQueue,
		Slow:     inDomain("mute"),
		Flood:    inDomain("flood"),
		Missing:  func(t *testing.T) keys { return b.newQueue(t).keys(login, keys{"consumer": "nobody"}) },
		At:       func(address string) keys { return keys{"natsServers": address, "stream": "s", "consumer": "c"} },
		BadLogin: func(t *testing.T) keys { return b.newQueue(t).keys(keys{"token": "guess"}) },
	})
}

func (q *queue) forSuite(more keys) scalertest.Queue {
	return scalertest.Queue{Keys: q.keys(more), Add: func(t *testing.T, n int) { q.publish(t, "work", n) }}
}

// distantQueue has the longest login: TLS, a password, and a check of the account.
func distantQueue(t *testing.T, relay func(address string) string) scalertest.Queue {
	ca := testcert.NewCA(t)
	certFile, keyFile := ca.Issue(t, "nats").Write(t, t.TempDir(), "nats")
	b := startBroker(t, fmt.Sprintf(`tls { cert_file: %q, key_file: %q }, authorization { user: app, password: s3cret }`, certFile, keyFile),
		nats.Secure(&tls.Config{RootCAs: ca.Pool()}), nats.UserInfo("app", "s3cret"))
	return b.newQueue(t).forSuite(keys{"natsServers": "tls://" + relay(b.address), "ca": ca.CertPEM, "username": "app", "password": "s3cret", "account": "$G"})
}
