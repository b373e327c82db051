package scalertest_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// conformance is the body of a plugin's TestConformance. Here the broker is in
// memory; yours would be a real one, or a fake on loopback.
func conformance(t *testing.T, style string) {
	broker := memq.New(t)
	keys := func(queue string, more ...string) map[string]string {
		keys := broker.Keys(queue, append(more, "style", style)...)
		delete(keys, "scalerType")
		return keys
	}
	newQueue := func(*testing.T) scalertest.Queue {
		name, length := rand.Text(), 0
		broker.Set(name, 0)
		return scalertest.Queue{Keys: keys(name), Add: func(_ *testing.T, n int) {
			length += n
			broker.Set(name, float64(length))
		}}
	}
	scalertest.Run(t, scalertest.Harness{
		Scaler:   memq.Scaler(),
		NewQueue: newQueue,
		Pushes:   style == "push",
		// This broker has no sockets to relay, so it is slow by itself.
		Distant: func(t *testing.T, _ func(string) string) scalertest.Queue {
			broker.OnRequest(func() { time.Sleep(500 * time.Millisecond) })
			t.Cleanup(func() { broker.OnRequest(nil) })
			return newQueue(t)
		},
		Slow:    func(*testing.T) map[string]string { return keys(memq.Slow + rand.Text()) },
		Missing: func(*testing.T) map[string]string { return keys("missing") },
		At:      func(address string) map[string]string { return keys("jobs", "address", address) },
	})
}

func Example() {
	// func TestConformance(t *testing.T)
	_ = func(t *testing.T) { conformance(t, "plain") }
}
