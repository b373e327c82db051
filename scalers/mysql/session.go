package mysql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

// loginErrors are the server's numbers for a refused login.
var loginErrors = []uint16{
	1044, // ER_DBACCESS_DENIED_ERROR
	1045, // ER_ACCESS_DENIED_ERROR
	1129, // ER_HOST_IS_BLOCKED
	1130, // ER_HOST_NOT_PRIVILEGED
	1698, // ER_ACCESS_DENIED_NO_PASSWORD_ERROR
	1820, // ER_MUST_CHANGE_PASSWORD
	1862, // ER_MUST_CHANGE_PASSWORD_LOGIN
	3118, // ER_ACCOUNT_HAS_BEEN_LOCKED
	3955, // ER_USER_ACCESS_DENIED_FOR_USER_ACCOUNT_BLOCKED_BY_PASSWORD_LOCK
	4150, // MariaDB's ER_USER_IS_BLOCKED
	4151, // MariaDB's ER_ACCOUNT_HAS_BEEN_LOCKED
}

type driverConn interface {
	driver.Conn
	driver.QueryerContext
	driver.Validator
}

// A session sends a query with its settings, in one round trip.
type session struct {
	sqlquery.Stopwatch
	conn   driverConn
	socket net.Conn
	guard  *guard
	// limit is what a writable server was last told.
	limit time.Duration
	// stops is the server's count of the queries that reached their limit.
	stops int
	// writable says that the server has no read-only mode.
	writable bool
}

func openSession(ctx context.Context, config *mysql.Config, dial sqlquery.Dial) (_ sqlquery.Session, err error) {
	s, opened := &session{}, false
	defer func() {
		if !opened && s.socket != nil { // after a panic in the driver too
			s.Close()
		}
		if hasNumber(err, loginErrors...) {
			err = fmt.Errorf("%w: %w", scalers.ErrLogin, err)
		}
	}()
	config.DialFunc = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		s.socket, err = dial(ctx, network, address)
		return s.socket, err
	}
	config.MultiStatements = true
	config.MaxAllowedPacket = mysql.NewConfig().MaxAllowedPacket // at 0, the driver would run a query unguarded
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s.conn = conn.(driverConn)
	s.guard = guardReplies(s.conn)
	if err := s.makeReadOnly(ctx); err != nil {
		return nil, fmt.Errorf("opening a read-only session: %w", err)
	}
	opened = true
	return s, nil
}

func hasNumber(err error, numbers ...uint16) bool {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, refusal.Number)
}

func (s *session) Run(ctx context.Context, queries []sqlquery.Query) ([]sqlquery.Result, error) {
	query := queries[0]
	if s.writable && mayWrite(query.Text) {
		return []sqlquery.Result{{Err: errMayWrite}}, nil
	}
	text, err := s.withSettings(ctx, query)
	if err != nil {
		return nil, err
	}
	result := s.send(ctx, text)
	if s.lost(result.Err) {
		return nil, result.Err
	}
	result.Stopped = s.wasStopped(ctx, query, result)
	return []sqlquery.Result{result}, nil
}

// withSettings returns the request for a query. A stored function can change the session's settings, so they
// go before each query, which the server leaves out if they fail. A writable server has no such functions.
func (s *session) withSettings(ctx context.Context, query sqlquery.Query) (string, error) {
	if !s.writable {
		return readOnly + "; " + limitSetting(query.Limit) + "; " + oneStatement(query.Text), nil
	}
	if query.Limit != s.limit {
		if err := s.send(ctx, limitSetting(query.Limit)).Err; err != nil {
			return "", fmt.Errorf("setting the query's deadline: %w", err)
		}
		s.limit = query.Limit
	}
	return query.Text, nil
}

// lost reports whether err is more than the server's refusal of one statement.
func (s *session) lost(err error) bool {
	_, refused := errors.AsType[*mysql.MySQLError](err)
	return err != nil && (!refused || !s.conn.IsValid())
}

// send makes one request, and gives any failure in the result.
func (s *session) send(ctx context.Context, statement string) (result sqlquery.Result) {
	// The driver does not watch the context while it discards further results.
	defer context.AfterFunc(ctx, func() { _ = s.socket.Close() })()
	sent := time.Now()
	rows, err := s.conn.QueryContext(ctx, statement, nil)
	if err == nil {
		result = readRows(rows)
		err = cmp.Or(result.Err, rows.Close())
	}
	result.Err, result.Took = cmp.Or(s.guard.err, err), s.Since(sent)
	return result
}

func readRows(rows driver.Rows) (result sqlquery.Result) {
	row := make([]driver.Value, len(rows.Columns()))
	for result.Columns = len(row); result.Columns > 0 && result.Err == nil; result.Rows++ {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			break
		} else if result.Err = err; err == nil && result.Rows == 0 {
			result.Err = result.Value.Scan(row[len(row)-1])
		}
	}
	return result
}

func (s *session) Close() {
	defer s.socket.Close()
	if s.conn != nil {
		_ = s.conn.Close() // the socket is closed either way
	}
}
