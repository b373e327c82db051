package sql

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/mysql"
	"github.com/backlog-scaler/backlog-scaler/scalers/postgresql"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

// A database is a running server, and how its scaler and its SQL are spelt.
type database struct {
	*harness.Process
	scaler scalers.Scaler
	admin  *sql.DB
	ca     *harness.CA
	port   string
	// plain says that the server has no TLS.
	plain bool
	// client calls our server.
	client *harness.Client

	userKey, targetKey string
	// sleep is a query that takes %v seconds and returns 0.
	sleep string
	// newUser makes the user %[1]s, who may read and write every table.
	newUser []string
	// sessions counts the connections of the user %s, and running those in a query.
	sessions, running string
	// limit allows the user %s %d connections.
	limit string
	// lock, in a transaction, keeps all readers from the table %s.
	lock, unlock string
}

func startPostgreSQL(t *testing.T) *database {
	p := StartPostgreSQL(t)
	d := &database{
		Process: p.Process, scaler: postgresql.Scalers()[0], admin: p.Admin, ca: p.CA, port: portOf(p.Addr),
		userKey: "userName", targetKey: "targetQueryValue",
		sleep:    "SELECT 0 FROM pg_sleep(%v)",
		newUser:  []string{newPostgreSQLUser},
		sessions: "SELECT count(*) FROM pg_stat_activity WHERE usename = '%s'",
		limit:    "ALTER USER %s CONNECTION LIMIT %d",
		lock:     "LOCK TABLE %s", unlock: "ROLLBACK",
	}
	d.running = d.sessions + " AND state = 'active'"
	return d
}

func startMySQL(t *testing.T) *database {
	d := mysqlDatabase(StartMySQL(t))
	d.plain = harness.Oldest() // that build turns TLS off, given our certificates
	return d
}

func startMariaDB(t *testing.T) *database { return mysqlDatabase(StartMariaDB(t)) }

func mysqlDatabase(m *MySQL) *database {
	d := &database{
		Process: m.Process, scaler: mysql.Scalers()[0], admin: m.Admin, ca: m.CA, port: portOf(m.Addr),
		userKey: "username", targetKey: "queryValue",
		sleep:    "SELECT SLEEP(%v)",
		newUser:  newMySQLUser,
		limit:    "ALTER USER %s WITH MAX_USER_CONNECTIONS %d",
		sessions: "SELECT count(*) FROM information_schema.processlist WHERE user = '%s'",
		lock:     "LOCK TABLES %s WRITE", unlock: "UNLOCK TABLES",
	}
	d.running = d.sessions + " AND command = 'Query'"
	return d
}

func (d *database) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	mustExec(t, d.admin, format, args...)
}

func (d *database) count(t *testing.T, format string, args ...any) (n int) {
	t.Helper()
	require.NoError(t, d.admin.QueryRowContext(t.Context(), fmt.Sprintf(format, args...)).Scan(&n))
	return n
}

// addUser returns the keys that log in as the new user.
func (d *database) addUser(t *testing.T, name string) keys {
	for _, statement := range d.newUser {
		d.exec(t, statement, name)
	}
	return keys{d.userKey: name}
}

// newTable makes an empty table with one column, n.
func (d *database) newTable(t *testing.T) string {
	name := "t" + rand.Text()
	d.exec(t, "CREATE TABLE %s (n int)", name)
	return name
}

func (d *database) insert(t *testing.T, table string, values ...int) {
	for _, n := range values {
		d.exec(t, "INSERT INTO %s VALUES (%d)", table, n)
	}
}

// keys returns a trigger for a query, with any keys replaced.
func (d *database) keys(query string, replaced ...keys) keys {
	k := keys{"host": "127.0.0.1", "port": d.port, "dbName": "jobs", d.userKey: "app", "password": Password, "query": query, d.targetKey: "10"}
	for _, other := range replaced {
		maps.Copy(k, other)
	}
	return k
}

func (d *database) at(address string) keys {
	return d.keys("SELECT 1", keys{"port": portOf(address)})
}

// probe is patient, so that only the tests of deadlines meet one on a busy machine.
func (d *database) probe(t *testing.T, query string, replaced ...keys) *scalertest.Probe {
	return scalertest.NewProbe(t, d.scaler, d.keys(query, append([]keys{{"timeout": "1m"}}, replaced...)...))
}
