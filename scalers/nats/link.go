package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var violation = regexp.MustCompile(`Permissions Violation for (Publish|Subscription) to ("(?:[^"\\]|\\.)*")`)

// A link is one connection. Unlike the library's requests, its own fail at once
// when the server denies them, and are sent again when nobody answers.
type link struct {
	conn   *nats.Conn
	socket net.Conn
	inbox  string
	serial atomic.Uint64
	// roundTrip is measured once, at the login.
	roundTrip time.Duration
	// life ends with the connection, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc

	replies board[answer] // by reply subject
	denials board[error]  // by permission
}

func newLink(inboxPrefix string) *link {
	l := &link{inbox: inboxPrefix + "." + rand.Text() + "."}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l
}

// listen subscribes to the replies.
func (l *link) listen() error {
	_, err := l.conn.Subscribe(l.inbox+"*", func(m *nats.Msg) { l.replies.post(m.Subject, answerIn(m)) })
	if err == nil {
		l.roundTrip, err = l.conn.RTT()
	}
	// The last error says why a connection closed, and is the only sign of a denial.
	if err = cmp.Or(l.conn.LastError(), err); errors.Is(err, nats.ErrPermissionViolation) {
		return fmt.Errorf("cannot subscribe to replies (see inboxPrefix): %w", err)
	}
	return err
}

func (l *link) close() {
	l.end(scalers.ErrDisconnected)
	if l.socket != nil {
		_ = l.socket.Close() // first, or the library would wait to flush to a silent server
	}
	l.conn.Close()
}

func (l *link) onClosed(conn *nats.Conn) {
	err := loginError(cmp.Or(conn.LastError(), nats.ErrConnectionClosed))
	if !errors.Is(err, scalers.ErrLogin) {
		err = fmt.Errorf("%w: %w", scalers.ErrDisconnected, err)
	}
	l.end(err)
}

func (l *link) onError(_ *nats.Conn, _ *nats.Subscription, err error) {
	if match := violation.FindStringSubmatch(err.Error()); match != nil {
		if subject, quoteErr := strconv.Unquote(match[2]); quoteErr == nil {
			l.denials.post(match[1]+" "+subject, err)
		}
	} else if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		l.denials.post(anySubscription, err)
	}
}

// The keys of link.denials.
const anySubscription = "Subscription"

func toPublish(subject string) string   { return "Publish " + subject }
func toSubscribe(subject string) string { return "Subscription " + subject }

// A board passes values to whoever listens for their key.
type board[T any] struct {
	mu        sync.Mutex
	listeners map[string]map[chan<- T]struct{}
}

func (b *board[T]) listen(key string, to chan<- T) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listeners == nil {
		b.listeners = map[string]map[chan<- T]struct{}{}
	}
	if b.listeners[key] == nil {
		b.listeners[key] = map[chan<- T]struct{}{}
	}
	b.listeners[key][to] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if delete(b.listeners[key], to); len(b.listeners[key]) == 0 {
			delete(b.listeners, key)
		}
	}
}

// post never blocks: a listener that is full misses the value.
func (b *board[T]) post(key string, value T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for to := range b.listeners[key] {
		select {
		case to <- value:
		default:
		}
	}
}
