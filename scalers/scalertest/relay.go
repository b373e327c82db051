package scalertest

import (
	"bytes"
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Relay returns a loopback address that leads to address, roundTrip away. Opening a
// connection takes one round trip too. It lasts as long as the test.
func Relay(t testing.TB, address string, roundTrip time.Duration) string {
	return relay(t, address, roundTrip, func([]byte) bool { return false })
}

// relay is Relay, and passes nothing more from a client once stalls accepts its bytes.
func relay(t testing.TB, address string, roundTrip time.Duration, stalls func(sent []byte) bool) string {
	return serve(t, func(client net.Conn) {
		time.Sleep(roundTrip)
		broker, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer broker.Close()
		stalled := false
		go forward(broker, client, roundTrip/2, func(sent []byte) bool {
			stalled = stalled || stalls(sent)
			return stalled
		})
		forward(client, broker, roundTrip/2, func([]byte) bool { return false })
	})
}

// forward copies bytes, each after the delay, and then closes to.
func forward(to, from net.Conn, delay time.Duration, drops func([]byte) bool) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if n > 0 && !drops(buffer[:n]) {
				chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			}
			if err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close() // which ends the reader
		}
	}
}

// serve handles each connection to a new loopback address, until the test ends.
func serve(t testing.TB, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}
