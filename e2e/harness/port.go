package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// Ports come from below Linux's ephemeral range, so no outgoing connection takes
// one while its server is starting or down.
const firstPort, lastPort = 20000, 32000

// Port reserves a free loopback TCP port until the test ends. The reservation is
// a UDP socket of the same number, which tests in other processes also respect.
func Port(t testing.TB) int {
	t.Helper()
	for range 1000 {
		if port := firstPort + rand.IntN(lastPort-firstPort); reserve(t, loopback(port)) {
			return port
		}
	}
	t.Fatalf("no free port between %d and %d", firstPort, lastPort)
	return 0
}

// Addr is [Port] as a loopback host:port.
func Addr(t testing.TB) string {
	t.Helper()
	return loopback(Port(t))
}

// ServerAddrs reserves a gRPC address for our server, and the sentinel's that goes with it.
func ServerAddrs(t testing.TB) (addr, sentinelAddr string) {
	t.Helper()
	for {
		addr = Addr(t)
		sentinelAddr, err := sentinel.Address(addr)
		require.NoError(t, err)
		if reserve(t, sentinelAddr) {
			return addr, sentinelAddr
		}
	}
}

func reserve(t testing.TB, addr string) bool {
	reservation, err := net.ListenPacket("udp", addr)
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = reservation.Close() })
	return bindable(addr)
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func bindable(addr string) bool {
	// A child forked meanwhile would keep the trial listener open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}
