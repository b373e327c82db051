package bench

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A meter is a TCP proxy that counts in any protocol. A round trip is a client's first bytes after the server's.
type meter struct {
	addr       string
	roundTrips atomic.Int64

	mu             sync.Mutex
	open, mostOpen int
}

func startMeter(b *testing.B, upstream string) *meter {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, listener.Close()) })
	m := &meter{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go m.serve(client, upstream)
		}
	}()
	return m
}

// count adds to the open connections, and returns the most that there have been at once.
func (m *meter) count(change int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open += change
	m.mostOpen = max(m.mostOpen, m.open)
	return m.mostOpen
}

func (m *meter) serve(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	m.count(1)
	defer m.count(-1)
	var asking atomic.Bool
	go relay(server, client, func() { asking.Store(false) })
	relay(client, server, func() {
		if !asking.Swap(true) {
			m.roundTrips.Add(1)
		}
	})
}

// relay has a small buffer, as it shares its process with the built-ins whose memory is measured.
func relay(from, to net.Conn, seen func()) {
	defer to.Close()
	for buffer := make([]byte, 1024); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		seen()
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
