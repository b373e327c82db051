package sqs

import (
	"crypto/rand"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func (f *fake) newQueue(keys func(name string) map[string]string) scalertest.Queue {
	name, total := rand.Text(), 0
	f.set(name, 0, 0, 0)
	return scalertest.Queue{Keys: keys(name), Add: func(_ *testing.T, n int) {
		total += n
		f.set(name, total, 0, 0)
	}}
}

func TestConformance(t *testing.T) {
	f := newFake(t)
	near := func(name string) keys { return keysAt(f.url, name, nil) }
	scalertest.Run(t, scalertest.Harness{
		Scaler:   Scalers()[0],
		NewQueue: func(*testing.T) scalertest.Queue { return f.newQueue(near) },
		Missing:  func(*testing.T) keys { return near("missing") },
		At:       func(address string) keys { return keysAt("http://"+address, "jobs", nil) },
		BadLogin: func(*testing.T) keys { return keysAt(f.url, "jobs", keys{"awsAccessKeyID": "bad"}) },
		Slow:     func(*testing.T) keys { return near(silentPrefix + rand.Text()) },
		Flood:    func(*testing.T) keys { return near(floodQueue) },
		Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
			address, ca := proxytest.Secure(t, f.url)
			endpoint := "https://" + relay(address)
			return f.newQueue(func(name string) keys { return keysAt(endpoint, name, keys{"ca": ca}) })
		},
	})
}
