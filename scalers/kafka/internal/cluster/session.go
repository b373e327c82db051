package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// maxLoginReply is far more than a SASL challenge takes.
	maxLoginReply = 64 << 10
	// minSession is the least time between logins on one socket that Kafka allows.
	minSession = time.Second
	// A login that lasts longer than maxSession is renewed as if it lasted that long.
	maxSession = 30 * 24 * time.Hour
)

// Sarama has this setting only for the whole process.
func init() {
	if sarama.PanicHandler == nil {
		sarama.PanicHandler = func(value any) { slog.Error("the Kafka library panicked", "panic", value) }
	}
}

// needsLogin reports whether the connection's login is about to expire. A broker with
// connections.max.reauth.ms closes the socket at the first other request after that.
func (l *brokerConn) needsLogin() bool { return !l.renewAt.IsZero() && time.Now().After(l.renewAt) }

// logIn logs in on the connection, for the first time or again, within
// scalers.LoginTimeout. It closes the connection if that fails.
func (d dialer) logIn(ctx context.Context, l *brokerConn) error {
	ctx, cancel := context.WithTimeout(ctx, scalers.LoginTimeout)
	defer cancel()
	socket := &loginSocket{Conn: l.socket}
	err := l.use(ctx, func() error {
		// A KDC's silence cannot be cut short by closing our socket, so ctx is watched here too.
		done := make(chan error, 1)
		go func() { done <- scalers.Guard(func() error { return d.authenticate(ctx, l, socket) }) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return NoAnswer(ctx)
		}
	})
	if err != nil {
		return err
	}
	l.readyAt, l.renewAt = time.Now(), time.Time{}
	if socket.lifetime > 0 {
		// Sockets that opened together renew apart, so that one read rarely waits for two.
		early := time.Duration(float64(socket.lifetime) * (0.6 + 0.2*rand.Float64()))
		l.renewAt = l.readyAt.Add(max(early-l.roundTrip, minSession))
	}
	return nil
}

// authenticate lends the socket to sarama for one SASL exchange.
func (d dialer) authenticate(ctx context.Context, l *brokerConn, socket *loginSocket) error {
	if d.sasl.Mechanism == "" {
		return nil
	}
	config := sarama.NewConfig()
	config.ClientID, config.MetricRegistry, config.ApiVersionsRequest = clientID, noMetrics{}, false
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, socket
	if config.Version = sarama.V1_0_0_0; l.supports(kmsg.SASLAuthenticate, 1) {
		config.Version = sarama.V2_2_0_0 // whose replies give the login's lifetime
	}
	d.sasl.configure(config, func() (string, error) { return d.tokens(ctx) })
	session := sarama.NewBroker(l.address)
	if err := session.Open(config); err != nil {
		return err
	}
	_, err := session.Connected()
	_ = session.Close() // fails only if the login did
	switch {
	case socket.hungUp:
		return fmt.Errorf("%w: the broker hung up on the credentials", scalers.ErrLogin)
	case err != nil:
		return fmt.Errorf("opening the connection (check tls and sasl): %w", err)
	}
	return nil
}

// A loginSocket is a connection's socket as sarama sees it. It bounds the replies, and
// learns from them what sarama keeps to itself.
type loginSocket struct {
	net.Conn
	// awaitsVerdict says that the last request was SaslAuthenticate, at version.
	awaitsVerdict bool
	version       int16
	unread        []byte

	// hungUp says that the broker closed the socket in place of a verdict.
	hungUp bool
	// lifetime is zero for a login that never expires.
	lifetime time.Duration
}

// Dial hands the socket to sarama.
func (s *loginSocket) Dial(string, string) (net.Conn, error) { return s, nil }

// The connection keeps the socket, and its context sets the time limit.

func (*loginSocket) Close() error                     { return nil }
func (*loginSocket) SetReadDeadline(time.Time) error  { return nil }
func (*loginSocket) SetWriteDeadline(time.Time) error { return nil }

// Write takes one whole request: its size, key and version come first.
func (s *loginSocket) Write(request []byte) (int, error) {
	s.awaitsVerdict = kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.SASLAuthenticate
	s.version = int16(binary.BigEndian.Uint16(request[6:]))
	return s.Conn.Write(request)
}

func (s *loginSocket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if err := s.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *loginSocket) receive() error {
	const header = 8 // the size of the rest, and the request's number
	frame := make([]byte, 4)
	if _, err := io.ReadFull(s.Conn, frame); err != nil {
		s.hungUp = s.awaitsVerdict && errors.Is(err, io.EOF)
		return err
	}
	size := binary.BigEndian.Uint32(frame)
	if size < 4 || size > maxLoginReply {
		return fmt.Errorf("the reply to the login is malformed, or over the limit of %d KiB", maxLoginReply>>10)
	}
	frame = append(frame, make([]byte, size)...)
	if _, err := io.ReadFull(s.Conn, frame[4:]); err != nil {
		return err
	}
	if verdict := (kmsg.SASLAuthenticateResponse{Version: s.version}); s.awaitsVerdict && verdict.ReadFrom(frame[header:]) == nil {
		s.lifetime = time.Duration(min(verdict.SessionLifetimeMillis, maxSession.Milliseconds())) * time.Millisecond
	}
	s.unread = frame
	return nil
}

// noMetrics turns off sarama's own metrics, whose ticker would outlive the client.
// It has the methods that a sarama.Broker calls.
type noMetrics struct{ metrics.Registry }

func (noMetrics) Unregister(string) {}

func (noMetrics) GetOrRegister(_ string, constructor any) any {
	switch constructor.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Counter:
		return metrics.NilCounter{}
	}
	return metrics.NilHistogram{}
}
