package sql

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func (d *database) connString(params string) keys {
	return d.only("connectionString", fmt.Sprintf("app:%s@tcp(127.0.0.1:%s)/jobs?%s", Password, d.port, params))
}

func mysqlOwn(t *testing.T, d *database) {
	table := d.newTable(t)
	d.insert(t, table, 1)
	application := d.connString("parseTime=true&loc=Local&multiStatements=true&interpolateParams=true&charset=utf8mb4")
	d.wantValue(t, 1, "SELECT count(*) FROM "+table, application)
	d.wantError(t, "Error 1064", "SELECT 1; COMMIT; DELETE FROM "+table, application)

	d.exec(t, "CREATE FUNCTION take() RETURNS int MODIFIES SQL DATA BEGIN DELETE FROM %s; RETURN 1; END", table)
	d.wantError(t, "READ ONLY", "SELECT take()")
	assert.Equal(t, 1, d.count(t, "SELECT count(*) FROM %s", table))

	// Without autocommit, each read would see the first one's snapshot.
	probe := d.probe(t, "SELECT count(*) FROM "+table, d.connString("autocommit=0&compress=true&maxAllowedPacket=0"))
	probe.MustRead()
	d.insert(t, table, 1)
	assert.InDelta(t, 2, probe.MustRead().Value, 0)

	// A function that lifts read-only for its session does not open the way for the next query.
	d.exec(t, "CREATE FUNCTION lift() RETURNS int NO SQL BEGIN SET SESSION TRANSACTION READ WRITE; RETURN 1; END")
	client, err := probe.Client(t.Context())
	require.NoError(t, err)
	for _, query := range []string{"SELECT lift()", "SELECT count(*) FROM " + table, "SELECT take()"} {
		_, err = client.Read(t.Context(), d.probe(t, query).Parsed.Source)
	}
	require.ErrorContains(t, err, "READ ONLY")

	user := d.addUser(t, "locked_out")
	d.exec(t, "ALTER USER locked_out ACCOUNT LOCK")
	assert.Regexp(t, "3118|4151", d.wantError(t, scalers.ErrLogin.Error(), "SELECT 1", user))
}

// stoppedWaits shows that the value which SLEEP gives when it is stopped is never taken,
// although nothing in the query's text shows the wait.
func stoppedWaits(t *testing.T, d *database) {
	table := d.newTable(t)
	d.insert(t, table, 1)
	d.exec(t, "CREATE VIEW dozing AS SELECT n + SLEEP(0.3) AS n FROM %s", table)
	probe := d.probe(t, "SELECT 1", d.through(scalertest.Relay(t, d.addr(), 100*time.Millisecond)))
	client, err := probe.Client(t.Context())
	require.NoError(t, err)
	var readers sync.WaitGroup
	for range 10 { // a crowd runs under time slices
		source := d.probe(t, "SELECT n FROM dozing").Parsed.Source
		readers.Go(func() {
			sample, err := client.Read(t.Context(), source)
			assert.NoError(t, err)
			assert.InDelta(t, 1, sample.Waiting, 0)
		})
	}
	readers.Wait()
}

func mysqlTLS(t *testing.T, d *database) {
	schema := "performance_schema"
	if d.count(t, "SELECT VERSION() LIKE '%%MariaDB%%'") == 1 {
		schema = "information_schema"
	}
	encrypted := "SELECT count(*) FROM " + schema + ".session_status WHERE variable_name = 'Ssl_cipher' AND variable_value <> ''"
	ours := keys{"ca": d.ca.CertPEM}
	d.wantValue(t, 0, encrypted)
	d.wantValue(t, 0, encrypted, d.connString("tls=preferred"), keys{"tls": "disable"})
	d.wantValue(t, 1, encrypted, ours, keys{"tls": "enable"})
	d.wantValue(t, 1, encrypted, ours, d.connString("tls=true"))
	d.wantValue(t, 1, encrypted, d.connString("tls=skip-verify"))
	d.wantValue(t, 1, encrypted, d.connString("tls=preferred"))
	d.wantError(t, "certificate", encrypted, d.connString("tls=true"))
	d.wantError(t, "certificate", encrypted, keys{"tls": "enable", "ca": harness.NewCA(t).CertPEM})

	user := d.addUser(t, "by_certificate")
	d.exec(t, "ALTER USER by_certificate REQUIRE X509")
	cert := d.ca.Issue(t, "by_certificate")
	d.wantValue(t, 1, encrypted, user, ours, keys{"tls": "enable", "cert": cert.CertPEM, "key": cert.KeyPEM})
	d.wantError(t, scalers.ErrLogin.Error(), encrypted, user, ours, keys{"tls": "enable"})
}
