package sqlquery

import (
	"context"
	"net"
	"time"
)

// A Database is how the pool reaches one server.
type Database struct {
	Pool
	// Login opens a session, with dial for every socket. It wraps scalers.ErrLogin
	// if the server refuses the credentials.
	Login func(ctx context.Context, dial Dial) (Session, error)
	// Pipelines says that a session sends all the queries of a Run in one round trip.
	// If not, it is given one at a time.
	Pipelines bool
}

// Dial is scalers.Dial, with a limit on what the sockets may receive.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// A Session is one login to a database, used by one goroutine at a time.
type Session interface {
	// Run runs each query as one read-only statement, in order. An error means that
	// the session is lost, and comes with the results of the queries that had ended.
	Run(ctx context.Context, queries []Query) ([]Result, error)
	// RoundTrip is the time of the quickest exchange so far.
	RoundTrip() time.Duration
	Close()
}

// A Query is a statement, and the time after which the database is to stop it.
type Query struct {
	Text  string
	Limit time.Duration
}

// A Stopwatch tells the database's time from the network's. A Session embeds one,
// and first times a trivial statement with it.
type Stopwatch struct{ roundTrip time.Duration }

// Since returns the time that a request has spent in the database.
func (s *Stopwatch) Since(sent time.Time) time.Duration {
	elapsed := time.Since(sent)
	if s.roundTrip == 0 || elapsed < s.roundTrip {
		s.roundTrip = elapsed
	}
	return elapsed - s.roundTrip
}

// RoundTrip implements Session.
func (s *Stopwatch) RoundTrip() time.Duration { return s.roundTrip }
