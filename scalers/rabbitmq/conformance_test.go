package rabbitmq

import (
	"crypto/rand"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// The end-to-end tests run the suite over AMQP too.
func TestConformance(t *testing.T) {
	t.Parallel()
	f := startFake(t)
	scalertest.Run(t, scalertest.Harness{
		Scaler: scaler,
		NewQueue: func(*testing.T) scalertest.Queue {
			name, length := rand.Text(), 0
			f.set(name, 0, 0)
			return scalertest.Queue{Keys: f.trigger(name), Add: func(_ *testing.T, n int) {
				length += n
				f.set(name, length, 0, object{"message_stats": object{"publish": length}})
			}}
		},
		Slow: func(t *testing.T) keys {
			name := "stuck-" + rand.Text()
			f.set(name, 0, 0)
			t.Cleanup(func() { f.change(func() { delete(f.queues, name) }) })
			return f.trigger(name)
		},
		Flood: func(t *testing.T) keys {
			flooding := startFake(t)
			flooding.flood()
			return flooding.trigger("q", regex)
		},
		Missing:  func(*testing.T) keys { return f.trigger("missing") },
		At:       func(address string) keys { return f.trigger("q", keys{"host": "http://" + address}) },
		BadLogin: func(*testing.T) keys { return f.trigger("q", keys{"username": "app", "password": "not-the-password"}) },
	})
}
