package sql

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// only replaces the separate connection keys with one other.
func (d *database) only(key, value string) keys {
	return keys{"host": "", "port": "", "dbName": "", d.userKey: "", "password": "", key: value}
}

func postgresOwn(t *testing.T, d *database) {
	d.wantError(t, "+Inf", "SELECT 'infinity'::float8")
	d.wantError(t, "NaN", "SELECT 'NaN'::numeric")
	d.wantValue(t, 1, "SELECT count(*) WHERE current_setting('transaction_read_only')::bool AND current_setting('statement_timeout') <> '0'")

	login, closed := url.UserPassword("app", Password), harness.Addr(t)
	for _, text := range []string{
		fmt.Sprintf("postgresql://%s@127.0.0.1:%s/jobs?search_path=other", login, d.port),
		fmt.Sprintf("postgres://%s@%s,127.0.0.1:%s/jobs?target_session_attrs=read-write&options=-c%%20search_path%%3Dother", login, closed, d.port),
		fmt.Sprintf("host=127.0.0.1 port = %s user=app password='%s' dbname=jobs search_path=other default_query_exec_mode=simple_protocol", d.port, Password),
	} {
		d.wantValue(t, 5, "SELECT length(current_setting('search_path'))", d.only("connection", text))
		d.wantError(t, "multiple commands", "SELECT 1; SELECT 2", d.only("connection", text))
	}
	d.exec(t, "CREATE DATABASE closed")
	d.exec(t, "REVOKE CONNECT ON DATABASE closed FROM PUBLIC")
	d.wantError(t, scalers.ErrLogin.Error(), "SELECT 1", keys{"dbName": "closed"})
}

// settingsDoNotLast shows that a query which lifts the deadline for its session is
// still stopped, and changes nothing for the next.
func settingsDoNotLast(t *testing.T, d *database) {
	const lift = "SELECT length(set_config('statement_timeout', '0', false)) FROM pg_sleep(%d)"
	_, err := d.probe(t, fmt.Sprintf(lift, 3600), keys{"timeout": "1s"}).Read()
	require.Error(t, err)
	renamer := d.probe(t, "SELECT length(current_setting('application_name')) + 0 * length(set_config('application_name', 'x', false))")
	for range 2 {
		assert.InDelta(t, len("backlog-scaler"), renamer.MustRead().Value, 0)
	}
	d.wantError(t, "read-write", "SELECT length(set_config('transaction_read_only', 'off', true))")
}

// silentHost lists a host that accepts connections and never answers before the real one.
func silentHost(t *testing.T, d *database) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	hosts := keys{"scalerType": "postgresql", "host": "127.0.0.1,127.0.0.1", "port": portOf(silent.Addr().String()) + "," + d.port}
	d.client.AwaitValue(t, harness.Ref("silent", d.keys("SELECT 7", hosts)), 7)
}

func postgresTLS(t *testing.T, d *database) {
	const encrypted = "SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()"
	ours, other := d.ca.CertPEM, harness.NewCA(t).CertPEM
	for _, k := range []keys{
		{}, {"sslmode": "prefer"}, {"sslmode": "require"}, {"sslmode": "require", "ca": ours},
		{"sslmode": "verify-ca", "ca": ours}, {"sslmode": "verify-full", "ca": ours},
		{"tls": "enable", "ca": ours}, {"tls": "enable", "tlsSkipVerify": "true"},
		{"connection": "sslmode=require channel_binding=require"},
	} {
		d.wantValue(t, 1, encrypted, k)
	}
	if !harness.Oldest() { // it came in PostgreSQL 17
		d.wantValue(t, 1, encrypted, keys{"connection": "sslnegotiation=direct sslmode=require"})
	}
	for _, k := range []keys{{"sslmode": "disable"}, {"sslmode": "allow"}, {"tls": "disable"}} {
		d.wantValue(t, 0, encrypted, k)
	}
	for _, k := range []keys{
		{"sslmode": "require", "ca": other}, {"sslmode": "verify-ca", "ca": other}, {"sslmode": "verify-full"}, {"tls": "enable"},
	} {
		assert.NotContains(t, d.wantError(t, "certificate", encrypted, k), scalers.ErrLogin.Error())
	}

	d.wantValue(t, 1, encrypted, d.addUser(t, "tls_only"), keys{"sslmode": "allow"})
	cert := d.ca.Issue(t, "by_certificate")
	byCert := keys{"password": "", "sslmode": "verify-full", "ca": ours}
	user := d.addUser(t, "by_certificate")
	d.wantValue(t, 1, encrypted, user, byCert, keys{"cert": cert.CertPEM, "key": cert.KeyPEM})
	d.wantError(t, scalers.ErrLogin.Error(), encrypted, user, byCert)
}

// airflow runs the example's own query on a table shaped like Airflow's.
func airflow(t *testing.T, d *database) {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "examples", "postgresql-airflow.yaml"))
	require.NoError(t, err)
	var example struct {
		Spec struct{ Triggers []struct{ Metadata keys } }
	}
	require.NoError(t, yaml.Unmarshal(text, &example))
	metadata := example.Spec.Triggers[0].Metadata
	probe := d.probe(t, metadata["query"], keys{d.targetKey: metadata[d.targetKey]})

	d.exec(t, "CREATE TABLE task_instance (state varchar(20), queue varchar(256))")
	d.exec(t, "INSERT INTO task_instance VALUES ('success', 'default'), ('deferred', 'default'), ('queued', 'gpu')")
	assert.False(t, probe.MustRead().Active)
	d.exec(t, "INSERT INTO task_instance VALUES ('running', 'default')")
	assert.Equal(t, 1, probe.MustRead().Replicas, "a long task keeps its worker")
	d.exec(t, "INSERT INTO task_instance SELECT 'queued', 'default' FROM generate_series(1, 32)")
	assert.Equal(t, 3, probe.MustRead().Replicas)
}
