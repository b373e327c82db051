package redis

import (
	"context"
	"crypto/rand"
	"strings"
	"syscall"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func (g target) conforms(t *testing.T, streams bool) {
	source := list
	if streams {
		source = group
	}
	newQueue := func(t *testing.T, g target) scalertest.Queue {
		name, total := "{b}"+rand.Text(), 0 // on a cluster's first master
		if streams {
			g.do(t, "XGROUP", "CREATE", name, "workers", "0", "MKSTREAM")
		}
		return scalertest.Queue{Keys: g.keys(source(name)), Add: func(t *testing.T, n int) {
			for range n {
				if total++; streams {
					g.add(t, name, total, total)
				} else {
					g.do(t, "RPUSH", name, "job")
				}
			}
		}}
	}
	h := scalertest.Harness{
		Scaler:   g.scalerFor(source("any")),
		NewQueue: func(t *testing.T) scalertest.Queue { return newQueue(t, g) },
		At:       func(address string) keys { return g.keys(source("any"), keys{"address": address, "addresses": ""}) },
		BadLogin: func(*testing.T) keys { return g.keys(source("any"), keys{"password": "guess"}) },
		Pushes:   streams,
		InOrder:  true,
		NoTotals: harness.Oldest(),
		Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
			return newQueue(t, secureTarget(t, g.scalerType, relay, relay))
		},
	}
	if streams && g.scalerType == "redis" {
		h.Flood = func(t *testing.T) keys {
			name := g.newStream(t, 0)
			g.do(t, "XGROUP", "CREATE", name, strings.Repeat("x", scalers.MaxReplyBytes), "0")
			t.Cleanup(func() { g.client.Del(context.Background(), name) })
			return g.keys(group(name))
		}
	}
	if g.scalerType == "redis-cluster" {
		h.Slow = func(t *testing.T) keys {
			g.servers[2].Signal(syscall.SIGSTOP)
			t.Cleanup(func() { g.servers[2].Signal(syscall.SIGCONT) })
			return g.keys(source("{a}" + rand.Text()))
		}
	}
	scalertest.Run(t, h)
}
