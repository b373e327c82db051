package sql

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func (d *database) connString(params string) keys {
	return d.only("connectionString", fmt.Sprintf("app:%s@tcp(127.0.0.1:%s)/jobs?%s", Password, d.port, params))
}

func mysqlOwn(t *testing.T, d *database) {
	table := d.newTable(t)
	d.insert(t, table, 1)
	application := d.connString("parseTime=true&loc=Local&multiStatements=true&interpolateParams=true&charset=utf8mb4")
	d.wantValue(t, 1, "SELECT count(*) FROM "+table, application)
	d.wantError(t, "syntax", "SELECT 1; COMMIT; DELETE FROM "+table, application)

	d.exec(t, "CREATE FUNCTION take() RETURNS int MODIFIES SQL DATA BEGIN DELETE FROM %s; RETURN 1; END", table)
	d.wantError(t, "READ ONLY", "SELECT take()")
	assert.Equal(t, 1, d.count(t, "SELECT count(*) FROM %s", table))
}

func mysqlTLS(t *testing.T, d *database) {
	const encrypted = "SELECT count(*) FROM performance_schema.session_status WHERE variable_name = 'Ssl_cipher' AND variable_value <> ''"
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
