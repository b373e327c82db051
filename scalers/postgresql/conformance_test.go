package postgresql

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestMain(m *testing.M) { offline.Main(m) }

type keys = map[string]string

var scaler = Scalers()[0]

// A fake speaks enough of PostgreSQL's protocol to log in and answer known queries.
type fake struct {
	address string
	counts  sync.Map
	// logins holds the start-up parameters of each connection, and its password.
	logins chan keys
	// secure wraps a connection that asks for TLS. With nil, TLS is declined.
	secure func(net.Conn) net.Conn
	// readOnly replaces "on" as the answer to checkReadOnly.
	readOnly string
	ended    <-chan struct{}
}

func (f *fake) start(t *testing.T) *fake {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	f.address, f.logins, f.ended = listener.Addr().String(), make(chan keys, 1000), t.Context().Done()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serve(conn)
		}
	}()
	return f
}

func (f *fake) serve(conn net.Conn) {
	defer conn.Close()
	wire := pgproto3.NewBackend(conn, conn)
	message, _ := wire.ReceiveStartupMessage()
	if _, wantsTLS := message.(*pgproto3.SSLRequest); wantsTLS && f.secure != nil {
		fmt.Fprint(conn, "S")
		conn = f.secure(conn)
		wire = pgproto3.NewBackend(conn, conn)
		message, _ = wire.ReceiveStartupMessage()
	} else if wantsTLS {
		fmt.Fprint(conn, "N")
	}
	startup, ok := message.(*pgproto3.StartupMessage)
	if !ok {
		return
	}
	wire.Send(&pgproto3.AuthenticationCleartextPassword{})
	var (
		query  string
		limit  time.Duration
		failed bool
	)
	for wire.Flush() == nil {
		message, err := wire.Receive()
		if err != nil {
			return
		}
		switch message := message.(type) {
		case *pgproto3.PasswordMessage:
			startup.Parameters["password"] = message.Password
			if f.logins <- startup.Parameters; refusals[message.Password] != nil {
				wire.Send(refusals[message.Password])
				continue
			}
			wire.Send(&pgproto3.AuthenticationOk{})
			wire.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		case *pgproto3.Parse:
			query = message.Query
			if n, _ := fmt.Sscanf(query, restrict, &limit); n == 1 {
				limit, query = limit*time.Millisecond, restrict
			}
		case *pgproto3.Execute:
			failed = failed || !f.answer(wire, query, limit)
		case *pgproto3.Sync:
			failed = false
			wire.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		}
	}
}

// refusals are the answers to some passwords.
var refusals = map[string]*pgproto3.ErrorResponse{
	"not-the-password": {Severity: "FATAL", Code: "28P01"},
	"pooler-refuses":   {Severity: "FATAL", Code: protocolViolation, Message: "SASL authentication failed"},
	"pooler-full":      {Severity: "FATAL", Code: protocolViolation, Message: "no more connections allowed (max_client_conn)"},
}

// answer reports whether the query succeeded.
func (f *fake) answer(wire *pgproto3.Backend, query string, limit time.Duration) bool {
	wire.Send(&pgproto3.ParseComplete{})
	wire.Send(&pgproto3.BindComplete{})
	wire.Send(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{Name: []byte("n")}}})
	row := func(value string) { wire.Send(&pgproto3.DataRow{Values: [][]byte{[]byte(value)}}) }
	switch count, known := f.counts.Load(query); {
	case known:
		row(fmt.Sprint(count.(*atomic.Int64).Load()))
	case query == checkReadOnly:
		row(cmp.Or(f.readOnly, "on"))
	case query == restrict, query == "BEGIN", query == "ROLLBACK":
	case query == "SELECT wide":
		row(strings.Repeat("1", 2*sqlquery.MaxReplyBytes))
	case query == "SELECT endless":
		for wire.Flush() == nil {
			for range 1000 {
				row("1")
			}
		}
	case strings.HasPrefix(query, "SELECT locked"):
		select {
		case <-time.After(limit):
		case <-f.ended:
		}
		wire.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: queryCanceled})
		return false
	default:
		wire.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: "42P01"})
		return false
	}
	wire.Send(&pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")})
	return true
}

func trigger(address, password, query string) keys {
	return keys{"connection": fmt.Sprintf("postgresql://app:%s@%s/jobs", password, address), "query": query, "targetQueryValue": "5"}
}

func TestConformance(t *testing.T) {
	f := new(fake).start(t)
	scalertest.Run(t, scalertest.Harness{
		Scaler: scaler,
		NewQueue: func(*testing.T) scalertest.Queue {
			query, count := "SELECT "+rand.Text(), &atomic.Int64{}
			f.counts.Store(query, count)
			return scalertest.Queue{Keys: trigger(f.address, "", query), Add: func(_ *testing.T, n int) { count.Add(int64(n)) }}
		},
		Missing:  func(*testing.T) keys { return trigger(f.address, "", "SELECT missing") },
		At:       func(address string) keys { return trigger(address, "", "SELECT 1") },
		BadLogin: func(*testing.T) keys { return trigger(f.address, "not-the-password", "SELECT 1") },
		Slow:     func(*testing.T) keys { return trigger(f.address, "", "SELECT locked "+rand.Text()) },
		Flood:    func(*testing.T) keys { return trigger(f.address, "", "SELECT endless") },
	})
}

func TestHugeResultsAreRefused(t *testing.T) {
	f := new(fake).start(t)
	for _, query := range []string{"SELECT wide", "SELECT endless"} {
		_, err := scalertest.NewProbe(t, scaler, trigger(f.address, "", query)).Read()
		require.ErrorIs(t, err, sqlquery.ErrTooLarge, query)
	}
}

func TestOnlyAPoolersWordsTellARefusalFromAnOutage(t *testing.T) {
	f := new(fake).start(t)
	for password, refused := range map[string]bool{"pooler-refuses": true, "pooler-full": false} {
		_, err := scalertest.NewProbe(t, scaler, trigger(f.address, password, "SELECT 1")).Read()
		require.ErrorContains(t, err, protocolViolation)
		assert.Equal(t, refused, errors.Is(err, scalers.ErrLogin), password)
	}
}

func TestNoQueryRunsWhereReadOnlyDoesNotHold(t *testing.T) {
	f := (&fake{readOnly: "off"}).start(t)
	_, err := scalertest.NewProbe(t, scaler, trigger(f.address, "", "SELECT 1")).Client(t.Context())
	require.ErrorContains(t, err, "no query is run")
}
