package scalertest

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	roundTrip   = 500 * time.Millisecond
	slowSources = 300
)

var loopbackAddress = regexp.MustCompile(`(127\.0\.0\.1|localhost):\d+`)

// rerouted returns keys with each loopback address replaced by via's for it.
func rerouted(t *testing.T, keys map[string]string, via func(address string) string, field string) map[string]string {
	changed, found := map[string]string{}, false
	for name, value := range keys {
		changed[name] = loopbackAddress.ReplaceAllStringFunc(value, func(address string) string {
			found = true
			return via(address)
		})
	}
	require.True(t, found, "NewQueue's keys hold no loopback host:port, so the Harness needs %s", field)
	return changed
}

// onePerAddress makes one relay for each address, so that queues keep sharing a client.
func onePerAddress(newRelay func(address string) string) func(string) string {
	var mu sync.Mutex
	relays := map[string]string{}
	return func(address string) string {
		mu.Lock()
		defer mu.Unlock()
		if relays[address] == "" {
			relays[address] = newRelay(address)
		}
		return relays[address]
	}
}

// distant checks that logins and reads fit their deadlines far from the broker.
func (h Harness) distant(t *testing.T) {
	via := onePerAddress(func(address string) string { return Relay(t, address, roundTrip) })
	var queue Queue
	if h.Distant != nil {
		queue = h.Distant(t, via)
	} else {
		queue = h.NewQueue(t)
		queue.Keys = rerouted(t, queue.Keys, via, "Distant")
	}
	s := h.serve(t, time.Minute)
	ref := s.ref(queue.Keys, "sampleInterval", "5s")
	s.await(ref, 0)
	queue.Add(t, 5)
	s.await(ref, 5)
	s.steady(ref, 5, 6*time.Second)
}

// slowNeighbours checks that sources which the broker never answers about fail alone.
func (h Harness) slowNeighbours(t *testing.T) {
	quick := h.NewQueue(t)
	quick.Add(t, 2)
	slow := make([]map[string]string, slowSources)
	switch {
	case h.Slow != nil:
		for i := range slow {
			slow[i] = h.Slow(t)
		}
	case h.InOrder:
		for i := range slow {
			slow[i] = h.NewQueue(t).Keys
		}
	default:
		quick.Keys = h.stallByName(t, quick.Keys, slow)
	}
	require.Equal(t, NewProbe(t, h.Scaler, quick.Keys).Parsed.Connection, NewProbe(t, h.Scaler, slow[0]).Parsed.Connection,
		"slow backlogs must share the quick one's client")

	s := h.serve(t, time.Minute)
	ref := s.ref(quick.Keys, "sampleInterval", "1s")
	s.await(ref, 2)
	ctx, stop := context.WithCancel(t.Context())
	var askers sync.WaitGroup
	defer askers.Wait()
	defer stop()
	var answered atomic.Int32
	for _, keys := range slow {
		askers.Go(func() {
			for ref := s.ref(keys); ctx.Err() == nil; {
				if _, err := s.Measure(ctx, ref); err == nil {
					answered.Add(1)
				}
				select {
				case <-ctx.Done():
				case <-time.After(time.Second):
				}
			}
		})
	}
	s.steady(ref, 2, 2*scalers.DefaultTimeout)
	assert.Equal(t, h.Slow == nil && h.InOrder, answered.Load() > 0, "whether the 300 were answered; if slow ones were, this showed nothing")
}

// stallByName fills slow with new queues behind a relay that stalls each socket which
// names one. It returns the quick queue's keys for the same relay.
func (h Harness) stallByName(t *testing.T, quick map[string]string, slow []map[string]string) map[string]string {
	word := regexp.MustCompile(`[\w.-]{4,}`)
	var names [][]byte
	for i := range slow {
		slow[i] = h.NewQueue(t).Keys
		for key, value := range slow[i] {
			for _, name := range word.FindAllString(value, -1) {
				if !strings.Contains(quick[key], name) {
					names = append(names, []byte(name))
				}
			}
		}
	}
	via := onePerAddress(func(address string) string {
		return relay(t, address, 0, func(sent []byte) bool {
			return slices.ContainsFunc(names, func(name []byte) bool { return bytes.Contains(sent, name) })
		})
	})
	for i := range slow {
		slow[i] = rerouted(t, slow[i], via, "Slow")
	}
	return rerouted(t, quick, via, "Slow")
}

// rarePolls checks that a trigger goes on where it left off, with a new client, after
// the server has closed the last one for want of calls.
func (h Harness) rarePolls(t *testing.T) {
	queue := h.NewQueue(t)
	queue.Add(t, 3)
	s := h.serve(t, 100*time.Millisecond)
	ref := s.ref(queue.Keys)
	awaitBacklog(t, NewProbe(t, h.Scaler, queue.Keys), 3)
	before := s.await(ref, 3)
	require.Eventually(t, func() bool { return len(s.Statuses()) == 0 }, 2*patience, 20*time.Millisecond, "the trigger never turned dormant")

	queue.Add(t, 4)
	awaitBacklog(t, NewProbe(t, h.Scaler, queue.Keys), 7)
	after, err := s.poll(ref)
	require.NoError(t, err)
	assert.InDelta(t, 7, after.Backlog(), 0)
	assert.Equal(t, triggers.Active, s.Statuses()[0].State)
	if before.Arrived.Known && after.Arrived.Known {
		assert.InDelta(t, 4, after.Arrived.Value-before.Arrived.Value, 0, "arrivals between the polls were lost; totals belong in the Source")
	}
}
