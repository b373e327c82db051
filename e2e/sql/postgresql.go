package sql

import (
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver of Admin
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// Password belongs to every user that has one, and needs quoting in any connection string.
const Password = `p@ss/w:rd? "x" `

// newPostgreSQLUser makes the user %s. Any user may read and write the tables that Admin makes.
const newPostgreSQLUser = "CREATE USER %s PASSWORD '" + Password + "'"

// PostgreSQL is a running server with the database jobs and the user app, who logs
// in by SCRAM. It offers TLS.
type PostgreSQL struct {
	*harness.Process
	// Addr is its host:port.
	Addr string
	// CA signed its certificate.
	CA *harness.CA
	// Admin is a superuser's pool on jobs. It connects again after a restart.
	Admin *sql.DB
}

// StartPostgreSQL starts a server, and waits until it takes logins.
func StartPostgreSQL(t testing.TB) *PostgreSQL {
	t.Helper()
	version := "postgresql=18.6"
	if harness.Oldest() {
		version = "postgresql=11.5"
	}
	bin := filepath.Join(harness.CondaUnprivileged(t, version), "bin")
	p := &PostgreSQL{Addr: harness.Addr(t), CA: harness.NewCA(t)}
	cert := p.CA.Issue(t, "postgres")
	dir := harness.UnprivilegedDir(t, map[string]string{
		"ca.crt": p.CA.CertPEM, "tls.crt": cert.CertPEM, "tls.key": cert.KeyPEM,
		"hba.conf": `
host      all postgres       127.0.0.1/32 trust
hostssl   all by_certificate 127.0.0.1/32 cert
hostnossl all tls_only       127.0.0.1/32 reject
host      all all            127.0.0.1/32 scram-sha-256
`})
	data := filepath.Join(dir, "data")
	harness.Run(t, harness.Command{
		Path: filepath.Join(bin, "initdb"), Unprivileged: true,
		Args: []string{"--pgdata", data, "--username", "postgres", "--no-sync", "--no-locale", "--encoding", "UTF8"},
	})
	p.Process = harness.Start(t, harness.Command{
		Path: filepath.Join(bin, "postgres"), Unprivileged: true,
		Args: []string{"-D", data, "-h", "127.0.0.1", "-p", portOf(p.Addr), "-k", "", "-F", "--hba_file=" + dir + "/hba.conf",
			"--password_encryption=scram-sha-256", "--max_connections=250",
			"--ssl=on", "--ssl_ca_file=" + dir + "/ca.crt", "--ssl_cert_file=" + dir + "/tls.crt", "--ssl_key_file=" + dir + "/tls.key"},
	})
	t.Cleanup(p.ShutDown) // its shared memory would outlive a kill
	mustExec(t, openAdmin(t, p.Process, "pgx", "postgres://postgres@"+p.Addr+"/postgres?sslmode=disable"), "CREATE DATABASE jobs")
	p.Admin = openAdmin(t, p.Process, "pgx", "postgres://postgres@"+p.Addr+"/jobs?sslmode=disable")
	mustExec(t, p.Admin, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
	mustExec(t, p.Admin, newPostgreSQLUser, "app")
	return p
}

// URL returns app's connection string through address, which is Addr or a proxy's.
func (*PostgreSQL) URL(address string) string {
	return fmt.Sprintf("postgresql://%s@%s/jobs", url.UserPassword("app", Password), address)
}

// Freeze stops the server and its backends, so that their sockets stay open and silent.
func (p *PostgreSQL) Freeze() {
	p.Signal(syscall.SIGSTOP)
	p.signalChildren(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *PostgreSQL) Thaw() {
	p.signalChildren(syscall.SIGCONT)
	p.Signal(syscall.SIGCONT)
}

// Kill ends the server and its backends at once, as a crash would.
func (p *PostgreSQL) Kill() {
	p.Signal(syscall.SIGSTOP) // so that it starts no other backend
	p.signalChildren(syscall.SIGKILL)
	p.Process.Kill()
}

// ShutDown ends the server in good order, without waiting for its clients.
func (p *PostgreSQL) ShutDown() {
	p.Thaw()
	p.Signal(syscall.SIGINT)
	_ = p.Stop() // the exit status says nothing about our code
}

// Restart kills the server if it runs, starts it on the same data and port, and
// waits until it takes logins.
func (p *PostgreSQL) Restart(t testing.TB) {
	t.Helper()
	p.Kill()
	harness.Eventually(t, "PostgreSQL to take a login", func() error {
		// It exits if a killed backend still holds the shared memory.
		if !p.Running() {
			p.Process.Restart(t)
		}
		return p.Admin.Ping()
	})
}

// signalChildren is needed as each backend leaves the server's process group.
func (p *PostgreSQL) signalChildren(signal syscall.Signal) {
	if !p.Running() {
		return
	}
	// Each call fails only for a process that has just exited.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.PID()))
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(pid, signal)
		}
	}
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func openAdmin(t testing.TB, server *harness.Process, driver, dsn string) *sql.DB {
	t.Helper()
	admin, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { _ = admin.Close() }) // the server may be gone by now
	server.Await(t, "a login", admin.Ping)
	return admin
}

func mustExec(t testing.TB, db *sql.DB, format string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), fmt.Sprintf(format, args...))
	require.NoError(t, err)
}
