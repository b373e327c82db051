package postgresql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

// SQLSTATE codes.
const (
	invalidAuthorization  = "28" // a class
	insufficientPrivilege = "42501"
	protocolViolation     = "08P01"
	queryCanceled         = "57014"
)

const (
	// restrict makes the rest of its transaction read-only, and sets the limit in milliseconds.
	restrict = "SELECT set_config('transaction_read_only', 'on', true), set_config('statement_timeout', '%d', true)"
	// checkReadOnly shows at login that restrict holds for the statement after it.
	checkReadOnly = "SELECT current_setting('transaction_read_only')"
	// closeTimeout bounds the wait for the driver's request to cancel a query.
	closeTimeout = time.Second
)

// poolerRefusal matches PgBouncer's words for bad credentials. It gives all its errors,
// outages too, the code protocolViolation.
var poolerRefusal = regexp.MustCompile(`(?i)auth(entication)? failed|no such user|login rejected|empty password`)

type session struct {
	sqlquery.Stopwatch
	conn *pgconn.PgConn
}

func openSession(ctx context.Context, config *pgconn.Config) (sqlquery.Session, error) {
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refusesLogin(err) {
		return nil, fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	} else if err != nil {
		return nil, err
	}
	s := &session{conn: conn}
	results, err := s.Run(ctx, []sqlquery.Query{{Text: checkReadOnly, Limit: scalers.LoginTimeout}})
	if err == nil {
		err = results[0].Err
	}
	if err == nil && results[0].Value.String != "on" {
		err = errors.New("the server does not keep one across a pipeline of statements, so no query is run")
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("opening a read-only transaction: %w", err)
	}
	return s, nil
}

func refusesLogin(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(refusal.Code, invalidAuthorization) || refusal.Code == insufficientPrivilege ||
		refusal.Code == protocolViolation && poolerRefusal.MatchString(refusal.Message))
}

// Run gives each query the implicit transaction that lasts until a Sync. BEGIN comes
// after the query, only so that ROLLBACK can undo its settings without a warning. A
// failed query therefore leaves no transaction open, which a pooler in statement mode
// would refuse. The extended protocol takes one statement only, and nothing is prepared.
func (s *session) Run(ctx context.Context, queries []sqlquery.Query) (results []sqlquery.Result, err error) {
	pipeline := s.conn.StartPipeline(ctx)
	defer pipeline.Close() // its error is one that receive has given
	for _, query := range queries {
		for _, statement := range []string{fmt.Sprintf(restrict, query.Limit.Milliseconds()), query.Text, "BEGIN", "ROLLBACK"} {
			pipeline.SendQueryParams(statement, nil, nil, nil, nil)
		}
		pipeline.SendPipelineSync()
	}
	sent := time.Now()
	if err := pipeline.Flush(); err != nil {
		return nil, err
	}
	var earlier time.Duration
	for range queries {
		result, err := s.receive(pipeline)
		if err != nil {
			return results, err
		}
		total := s.Since(sent)
		result.Took, earlier = total-earlier, total
		results = append(results, result)
		if s.conn.TxStatus() != 'I' { // as when the limit falls between BEGIN and ROLLBACK
			return results, errors.New("a transaction was left open")
		}
	}
	return results, nil
}

// receive reads the replies up to the next Sync. The query's is the second.
func (s *session) receive(pipeline *pgconn.Pipeline) (result sqlquery.Result, _ error) {
	for statement := 0; ; statement++ {
		reply, err := pipeline.GetResults()
		switch reply := reply.(type) {
		case *pgconn.PipelineSync:
			return result, nil
		case *pgconn.ResultReader:
			if statement == 1 {
				result = readRows(reply)
			}
			_, err = reply.Close()
		default:
			if err == nil {
				err = errors.New("the server's replies ended early")
			}
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && !s.conn.IsClosed() {
			result.Err, result.Stopped = err, refusal.Code == queryCanceled
		} else if _, tooLarge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); tooLarge {
			return result, sqlquery.ErrTooLarge
		} else if err != nil {
			return result, err
		}
	}
}

// readRows has no limit on rows sent to the server, which would then use no parallel plan.
func readRows(rows *pgconn.ResultReader) sqlquery.Result {
	result := sqlquery.Result{Columns: len(rows.FieldDescriptions())}
	for ; rows.NextRow(); result.Rows++ {
		if values := rows.Values(); result.Rows == 0 && len(values) > 0 {
			last := values[len(values)-1]
			result.Value = sql.NullString{String: string(last), Valid: last != nil}
		}
	}
	return result
}

func (s *session) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed either way
	select {
	case <-s.conn.CleanupDone():
	case <-ctx.Done():
		_ = s.conn.Conn().Close() // or the driver would drain it for 15 s
	}
}
