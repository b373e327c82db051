// Package scalertest is the conformance suite that every scaler runs, with
// helpers for a plugin's own tests.
package scalertest

import (
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Harness connects the suite to one scaler and its broker, real or fake.
type Harness struct {
	Scaler scalers.Scaler
	// NewQueue makes an empty backlog, apart from all others. Queues from one
	// Harness have the same connection keys.
	NewQueue func(t *testing.T) Queue
	// Missing returns the keys of a backlog that does not exist, which must read
	// as an error. It is nil where the broker cannot tell missing from empty.
	Missing func(t *testing.T) map[string]string
	// At returns good keys for a broker at the loopback address host:port. The
	// suite puts a closed port, a silent server and a babbling one there.
	At func(address string) map[string]string
	// BadLogin returns keys with wrong credentials, which must give
	// scalers.ErrLogin. It is nil where the broker has no login.
	BadLogin func(t *testing.T) map[string]string
	// Pushes says that push works for NewQueue's backlogs, so that the suite does not
	// accept polling in its place.
	Pushes bool
	// Distant makes an empty backlog that is read with the broker's real login. It
	// passes every address that the client will dial through relay, which puts it 500 ms
	// away. If it is nil, the suite does that to each loopback host:port in NewQueue's keys.
	Distant func(t *testing.T, relay func(address string) string) Queue
	// Slow returns the keys of a new backlog, with NewQueue's connection keys, about
	// which the broker never answers. The suite calls it 300 times. If it is nil, a relay
	// stalls each socket that names one of 300 new queues, which suits a client that
	// has a socket for each request and no TLS.
	Slow func(t *testing.T) map[string]string
	// InOrder says that the broker answers all of a client's requests in order, so that
	// no backlog can be slow alone. The 300 are then ordinary queues.
	InOrder bool
	// NoTotals says that the broker is a release too old to give the totals behind Trigger.Rates.
	NoTotals bool
	// Flood returns the keys of a backlog whose reply is well formed and endless, or
	// the costliest to decode. It may be nil, as the suite also sends floods of its own to At.
	Flood func(t *testing.T) map[string]string
}

// A Queue is one backlog on the harness's broker.
type Queue struct {
	// Keys are the trigger's keys, without scalerType.
	Keys map[string]string
	// Add puts n more messages on it. They may take a few seconds to show.
	Add func(t *testing.T, n int)
}
