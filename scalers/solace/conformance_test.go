package solace

import (
	"crypto/rand"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestMain(m *testing.M) { offline.Main(m) }

func (b *broker) newQueue(url, ca string) scalertest.Queue {
	name, depth := rand.Text(), 0
	b.set(name, 0, nil)
	return scalertest.Queue{Keys: keysAt(url, keys{"queueName": name, "ca": ca}), Add: func(_ *testing.T, n int) {
		depth += n
		b.set(name, depth, nil)
	}}
}

func TestConformance(t *testing.T) {
	b := newBroker(t)
	scalertest.Run(t, scalertest.Harness{
		Scaler:   Scalers()[0],
		NewQueue: func(*testing.T) scalertest.Queue { return b.newQueue(b.url, "") },
		Missing:  func(*testing.T) keys { return keysAt(b.url, keys{"queueName": "missing"}) },
		At:       func(address string) keys { return keysAt("http://"+address, nil) },
		BadLogin: func(*testing.T) keys { return keysAt(b.url, keys{"passwordFromEnv": "not-it"}) },
		Slow:     func(*testing.T) keys { return keysAt(b.url, keys{"queueName": silentPrefix + rand.Text()}) },
		Flood:    func(*testing.T) keys { return keysAt(b.url, keys{"queueName": floodQueue}) },
		Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
			address, ca := proxytest.Secure(t, b.url)
			return b.newQueue("https://"+relay(address), ca)
		},
	})
}
