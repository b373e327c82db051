package redis

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func scalerOf(scalerType string) scalers.Scaler {
	all := Scalers()
	return all[slices.IndexFunc(all, func(s scalers.Scaler) bool { return s.Type() == scalerType })]
}

// A site is the fakes that one scaler type needs. In a cluster, a silent node holds
// the upper half of the slots.
type site struct {
	scalerType string
	data       *fake
	connection keys
}

func startSite(t *testing.T, scalerType string, config *tls.Config, relay func(address string) string) site {
	s := site{scalerType: scalerType, data: startTLSFake(t, config)}
	s.data.with(func() { s.data.password = "s3cret" })
	address := relay(s.data.address)
	s.connection = keys{"address": address, "password": "s3cret"}
	switch {
	case s.is("cluster"):
		silent := startTLSFake(t, config)
		silent.with(func() { silent.password = "s3cret" })
		silent.answer("", silence{})
		s.data.answer("CLUSTER", []any{slotsAt(address, 0, slotCount/2-1), silent.slots(slotCount/2, slotCount-1)})
	case s.is("sentinel"):
		sentinel := startTLSFake(t, config)
		sentinel.with(func() { sentinel.password = "s3ntinel" })
		sentinel.pointTo(address)
		maps.Copy(s.connection, keys{"address": relay(sentinel.address), "sentinelMaster": "main", "sentinelPassword": "s3ntinel"})
	}
	return s
}

func (s site) is(part string) bool { return strings.Contains(s.scalerType, part) }

func (s site) keys(name string, more keys) keys {
	all := keys{"listName": name}
	if s.is("streams") {
		all = keys{"stream": name, "consumerGroup": "workers"}
	}
	maps.Copy(all, s.connection)
	maps.Copy(all, more)
	return all
}

func (s site) newQueue(*testing.T) scalertest.Queue {
	name, total := "{b}"+rand.Text(), 0
	add := func(_ *testing.T, n int) {
		if total += n; s.is("streams") {
			s.data.set(name, fakeStream{length: total})
		} else {
			s.data.set(name, fakeList(total))
		}
	}
	add(nil, 0)
	return scalertest.Queue{Keys: s.keys(name, nil), Add: add}
}

func TestConformance(t *testing.T) {
	// The cases mostly wait, so all types run at once, whatever -parallel is.
	var types sync.WaitGroup
	for _, scaler := range Scalers() {
		types.Go(func() { t.Run(scaler.Type(), func(t *testing.T) { conforms(t, scaler) }) })
	}
	types.Wait()
}

func conforms(t *testing.T, scaler scalers.Scaler) {
	s := startSite(t, scaler.Type(), nil, func(address string) string { return address })
	h := scalertest.Harness{
		Scaler:   scaler,
		NewQueue: s.newQueue,
		At:       func(address string) keys { return s.keys("jobs", keys{"address": address}) },
		BadLogin: func(*testing.T) keys { return s.keys("{b}jobs", keys{"password": "guess"}) },
		Pushes:   s.is("streams"),
		InOrder:  true,
		Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
			ca := testcert.NewCA(t)
			far := startSite(t, scaler.Type(), &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "redis").Pair}}, relay)
			maps.Copy(far.connection, keys{"tls": "enable", "ca": ca.CertPEM})
			return far.newQueue(t)
		},
		// Nested arrays cost the most to decode for their bytes.
		Flood: func(*testing.T) keys {
			const rows, columns = 2000, 1000
			flood := verbatim(fmt.Sprintf("*%d\r\n", rows) + strings.Repeat(fmt.Sprintf("*%d\r\n", columns)+strings.Repeat("*0\r\n", columns), rows))
			s.data.answer("LLEN {b}flood", flood)
			s.data.answer("XINFO GROUPS {b}flood", flood)
			return s.keys("{b}flood", nil)
		},
	}
	switch {
	case s.is("cluster"):
		h.Slow = func(*testing.T) keys { return s.keys("{a}"+rand.Text(), nil) }
	case !s.is("streams"):
		s.data.set("slow:unacked", fakeHash{"tag": "task"})
		s.data.answer("HKEYS slow:unacked", silence{})
		h.Slow = func(*testing.T) keys { return s.keys(rand.Text(), keys{"queueFormat": "celery", "keyPrefix": "slow:"}) }
	}
	scalertest.Run(t, h)
}
