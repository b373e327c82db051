package sqlquery

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// MaxReplyBytes is far above any result of one number, and bounds what a query that
// selects a whole table can cost us.
const MaxReplyBytes = 1 << 20

// ErrTooLarge is the error for a reply over MaxReplyBytes.
var ErrTooLarge = fmt.Errorf("the reply is over the limit of %d MiB; the query must return one number", MaxReplyBytes>>20)

// A meter counts what a session receives in one exchange, since the drivers would
// read a result of any length.
type meter struct {
	mu       sync.Mutex
	share    scalers.Reply
	received int
	err      error
	closed   bool
}

func (m *meter) dial(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := scalers.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return meteredSocket{socket, m}, nil
}

func (m *meter) add(n int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.received += n; m.received > MaxReplyBytes {
		m.err = ErrTooLarge
	} else if m.err == nil && !m.closed {
		m.err = m.share.Grow(n)
	}
	return m.err
}

// reset ends an exchange, and returns the limit that it broke, if any.
func (m *meter) reset() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.share.Release()
	m.received = 0
	return m.err
}

// close keeps a driver that is still draining its socket from taking a new share.
func (m *meter) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.share.Release()
	m.closed = true
}

type meteredSocket struct {
	net.Conn
	meter *meter
}

func (s meteredSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err := s.meter.add(n); err != nil {
		return 0, err
	}
	return n, err
}
