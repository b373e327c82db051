package faults

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/sql"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

func startPostgreSQL(t *testing.T) *broker {
	b := &broker{vary: func(keys map[string]string) { keys["connection"] += fmt.Sprint("?application_name=visitor", rand.N(3)) }}
	server := sql.StartPostgreSQL(t)
	exec := func(t *testing.T, format string, args ...any) {
		_, err := server.Admin.ExecContext(t.Context(), fmt.Sprintf(format, args...))
		require.NoError(t, err)
	}
	for _, user := range []string{"steady", "revocable"} {
		exec(t, "CREATE USER %s PASSWORD '%s'", user, password)
	}
	keys := func(addr, user string) map[string]string {
		return map[string]string{"connection": fmt.Sprintf("postgresql://%s:%s@%s/jobs", user, password, addr)}
	}
	b.route("direct", keys(server.Addr, "steady"))
	b.route("proxied", keys(b.link.add(t, server.Addr), "steady"), &b.linkDown)
	b.route("login", keys(server.Addr, "revocable"), &b.revoked)
	b.fill(t, kind{"table", func(name string) store { return table{server.Admin, `"` + name + `"`} }})

	b.setPassword = func(t *testing.T, password string) {
		exec(t, "ALTER USER revocable PASSWORD '%s'", password)
		// PostgreSQL leaves open the sessions that have logged in.
		kit.Sleep(t.Context(), settle)
		exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'revocable'")
	}
	outage := func(name string, stop func(), resume func(*testing.T)) fault {
		return fault{name, func(t *testing.T, hold time.Duration) {
			b.disturb(func() {
				stop()
				kit.Sleep(t.Context(), hold)
				b.awaitFailure(t, &b.disturbed)
				resume(t)
			})
		}}
	}
	b.faults = []fault{
		{"tables locked", func(t *testing.T, hold time.Duration) {
			// The triggers of the other tables share their connections, and must not fail.
			locked := b.queues[1 : len(b.queues)-1]
			tx, err := server.Admin.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			for _, q := range locked {
				defer q.disturbed.begin(recovery)()
				_, err := tx.ExecContext(t.Context(), "LOCK TABLE "+q.store.(table).name)
				require.NoError(t, err)
			}
			kit.Sleep(t.Context(), hold+recovery)
			for _, q := range locked {
				b.awaitFailure(t, &q.disturbed)
			}
			require.NoError(t, tx.Rollback())
		}},
		outage("server killed", server.Kill, func(t *testing.T) { server.Restart(t) }),
		outage("server frozen", server.Freeze, func(*testing.T) { server.Thaw() }),
	}
	return b
}

// A table is a store with a row for each message. A finished row stays, so that a repeated insert does nothing.
type table struct {
	db   *dbsql.DB
	name string // quoted
}

func (s table) keys() map[string]string {
	return map[string]string{"scalerType": "postgresql", "query": "SELECT count(*) FROM " + s.name + " WHERE NOT finished", "targetQueryValue": threshold}
}

func (s table) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.db.ExecContext(ctx, fmt.Sprintf(statement, s.name), args...)
	return err
}

func (s table) create(ctx context.Context) error {
	return s.exec(ctx, "CREATE TABLE IF NOT EXISTS %s (n int PRIMARY KEY, finished bool DEFAULT false)")
}

func (s table) remove(ctx context.Context) error { return s.exec(ctx, "DROP TABLE IF EXISTS %s") }

func (s table) send(ctx context.Context, first, end int) error {
	return s.exec(ctx, "INSERT INTO %s SELECT generate_series($1::int, $2::int - 1) ON CONFLICT DO NOTHING", first, end)
}

func (s table) finish(ctx context.Context, first, end int) error {
	return s.exec(ctx, "UPDATE %s SET finished = true WHERE n >= $1 AND n < $2", first, end)
}

func (s table) probe(ctx context.Context) error { return s.exec(ctx, "SELECT count(*) FROM %s") }
