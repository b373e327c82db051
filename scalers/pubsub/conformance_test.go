package pubsub

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func (m *monitoring) newQueue(endpoint string) scalertest.Queue {
	s := stream{name: "s" + rand.Text(), metric: backlog, points: points{2 * time.Minute: 0}}
	m.with(func() { m.streams = append(m.streams, s) })
	return scalertest.Queue{Keys: m.keys(keys{"subscriptionName": s.name, "monitoringEndpoint": endpoint}), Add: func(_ *testing.T, n int) {
		m.with(func() { s.points[2*time.Minute] = s.points[2*time.Minute].(int) + n })
	}}
}

func TestConformance(t *testing.T) {
	m := newMonitoring(t)
	endpoint := m.login["monitoringEndpoint"]
	scalertest.Run(t, scalertest.Harness{
		Scaler:   Scalers()[0],
		NewQueue: func(*testing.T) scalertest.Queue { return m.newQueue(endpoint) },
		Distant:  func(_ *testing.T, relay func(string) string) scalertest.Queue { return m.newQueue(relay(endpoint)) },
		Slow:     func(*testing.T) keys { return m.keys(keys{"subscriptionName": silentPrefix + rand.Text()}) },
		Flood:    func(*testing.T) keys { return m.keys(keys{"subscriptionName": floodName}) },
		Missing:  func(*testing.T) keys { return m.keys(nil) },
		At:       func(address string) keys { return m.keys(keys{"monitoringEndpoint": address}) },
		BadLogin: func(t *testing.T) keys {
			unknown, _ := gcpauthtest.Key(t, "shop")
			return m.keys(keys{"credentialsFromEnv": unknown})
		},
	})
}
