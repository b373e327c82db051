package servicebus

import (
	"crypto/rand"
	"maps"
	"strings"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
	"github.com/backlog-scaler/backlog-scaler/scalers/servicebus/servicebustest"
)

func TestMain(m *testing.M) { offline.Main(m) }

type keys = map[string]string

func keysFor(n *servicebustest.Namespace, more keys) keys {
	all := keys{"connectionFromEnv": n.ConnectionString(), "ca": n.CA}
	maps.Copy(all, more)
	return all
}

func TestConformance(t *testing.T) {
	for kind, locate := range map[string]func(name string) (path string, more keys){
		"queue": func(name string) (string, keys) { return name, keys{"queueName": name} },
		"subscription": func(name string) (string, keys) {
			return "events/Subscriptions/" + name, keys{"topicName": "events", "subscriptionName": name}
		},
		"pattern": func(name string) (string, keys) {
			return name + "/Subscriptions/only", keys{"topicName": name, "subscriptionName": ".*", "useRegex": "true"}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := servicebustest.New(t)
			_, missing := locate("missing")
			changed := func(old, with string) keys {
				all := keysFor(n, missing)
				all["connectionFromEnv"] = strings.Replace(n.ConnectionString(), old, with, 1)
				return all
			}
			add := func(e servicebustest.Entity) (path string, all keys) {
				path, more := locate(rand.Text())
				n.Set(path, e)
				return path, keysFor(n, more)
			}
			newQueue := func(*testing.T) scalertest.Queue {
				var e servicebustest.Entity
				path, all := add(e)
				return scalertest.Queue{Keys: all, Add: func(_ *testing.T, count int) {
					e.Active += count
					n.Set(path, e)
				}}
			}
			odd := func(e servicebustest.Entity) func(*testing.T) keys {
				return func(*testing.T) keys {
					path, all := add(e)
					n.Set(strings.TrimSuffix(path, "/only"), e) // a pattern asks for the listing
					return all
				}
			}
			scalertest.Run(t, scalertest.Harness{
				Scaler:   Scalers()[0],
				NewQueue: newQueue,
				Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
					queue := newQueue(t)
					queue.Keys["connectionFromEnv"] = strings.Replace(n.ConnectionString(), n.Host, relay(n.Host), 1)
					return queue
				},
				Slow:     odd(servicebustest.Entity{Silent: true}),
				Flood:    odd(servicebustest.Entity{Flood: true}),
				Missing:  func(*testing.T) keys { return keysFor(n, missing) },
				At:       func(address string) keys { return changed(n.Host, address) },
				BadLogin: func(*testing.T) keys { return changed(servicebustest.Key, "d3Jvbmc=") },
			})
		})
	}
}
