package sql

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// behindPgBouncer returns the database as it is seen through a new pooler, which knows these users.
func (d *database) behindPgBouncer(t *testing.T, settings string, users ...string) *database {
	root, env := harness.Debian(t, "pgbouncer=1.18.*", "libc-ares2", "libevent-2.1-7")
	pooled, passwords := *d, ""
	pooled.port = fmt.Sprint(harness.Port(t))
	for _, user := range users {
		passwords += fmt.Sprintf("\"%s\" \"%s\"\n", user, strings.ReplaceAll(Password, `"`, `""`))
	}
	cert := d.ca.Issue(t, "pgbouncer")
	dir := harness.UnprivilegedDir(t, map[string]string{
		"users": passwords, "tls.crt": cert.CertPEM, "tls.key": cert.KeyPEM,
		"pgbouncer.ini": fmt.Sprintf(`
[databases]
jobs = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
client_tls_sslmode = allow
client_tls_cert_file = tls.crt
client_tls_key_file = tls.key
%s
`, d.port, pooled.port, settings)})
	pooled.Process = harness.Start(t, harness.Command{
		Path: filepath.Join(root, "usr", "sbin", "pgbouncer"), Args: []string{"pgbouncer.ini"}, Dir: dir, Env: env, Unprivileged: true,
	})
	pooled.AwaitPort(t, pooled.addr())
	return &pooled
}

func pgBouncer(mode string) scenario {
	return func(t *testing.T, direct *database) {
		user := direct.addUser(t, "locked_"+mode)
		d := direct.behindPgBouncer(t, "pool_mode = "+mode, "app", "locked_"+mode, "far_40_100ms")
		all := scenarios{"results": results, "read only": readOnly, "settings": settingsDoNotLast}
		if mode == "statement" {
			all["locked table"] = func(t *testing.T, d *database) { besideLock(t, d, user) }
			all["pipelines"] = distant(40, 100*time.Millisecond, 0)
		}
		all.run(t, d)
		assert.NotContains(t, d.Log(), "transaction blocks not allowed")
	}
}

// pgBouncerRefusals shows that the one code which PgBouncer has is read by its words.
func pgBouncerRefusals(t *testing.T, direct *database) {
	d := direct.behindPgBouncer(t, "max_client_conn = 2", "app")
	for _, wrong := range []keys{{"password": "not-the-password"}, {"userName": "stranger"}} {
		assert.Contains(t, d.wantError(t, scalers.ErrLogin.Error(), "SELECT 1", wrong), "08P01")
	}
	assert.NotContains(t, d.wantError(t, "no such database", "SELECT 1", keys{"dbName": "other"}), scalers.ErrLogin.Error())
	harness.Eventually(t, "the pooler to be full", func() error {
		_, err := d.probe(t, "SELECT 1").Read()
		if err == nil {
			return fmt.Errorf("the pooler at %s still has room", d.addr())
		}
		require.ErrorContains(t, err, "max_client_conn")
		require.NotErrorIs(t, err, scalers.ErrLogin)
		return nil
	})
}
