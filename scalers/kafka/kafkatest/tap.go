package kafkatest

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Tap stands in front of brokers, which advertise its addresses, and counts what passes.
type Tap struct {
	// Bytes is what the brokers have sent. Opened and Closed count sockets.
	Bytes, Opened, Closed atomic.Int64

	via atomic.Pointer[func(address string) string]
	// brokers is their own addresses by the advertised ones. It is filled as they start.
	brokers map[string]string
}

// Via sends new sockets to what via returns for a broker's address.
func (tap *Tap) Via(via func(address string) string) { tap.via.Store(&via) }

// Front returns a loopback address that leads to a broker's, until the test ends.
func (tap *Tap) Front(t testing.TB, address string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if tap.brokers == nil {
		tap.brokers = map[string]string{}
	}
	tap.brokers[listener.Addr().String()] = address
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tap.forward(client, address)
		}
	}()
	return listener.Addr().String()
}

func (tap *Tap) forward(client net.Conn, address string) {
	tap.Opened.Add(1)
	defer tap.Closed.Add(1)
	defer client.Close()
	if via := tap.via.Load(); via != nil {
		address = (*via)(address)
	}
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(broker, client)
		_ = broker.Close()
	}()
	_, _ = io.Copy(countingWriter{client, &tap.Bytes}, broker)
}

type countingWriter struct {
	io.Writer
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.Writer.Write(p)
}
