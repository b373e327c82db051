package sql

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver of Admin
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// newMySQLUser makes the user %s, who may read and write every table.
var newMySQLUser = []string{"CREATE USER %s IDENTIFIED BY '" + Password + "'", "GRANT ALL ON jobs.* TO %s"}

// MySQL is a running server with the database jobs and the user app. Its fields are as PostgreSQL's.
type MySQL struct {
	*harness.Process
	Addr  string
	CA    *harness.CA
	Admin *sql.DB
}

// StartMySQL starts a server, and waits until it takes logins.
func StartMySQL(t testing.TB) *MySQL {
	version := "mysql-server=9.6.0"
	if harness.Oldest() {
		version = "mysql=5.7.20"
	}
	root := harness.CondaUnprivileged(t, version)
	mysqld := harness.Command{
		Path: filepath.Join(root, "bin", "mysqld"), Unprivileged: true,
		Args: []string{"--no-defaults", "--loose-mysqlx=OFF", "--loose-innodb-redo-log-capacity=8M"},
	}
	if harness.Oldest() { // that build cannot find the texts of its errors
		mysqld.Args = append(mysqld.Args, "--lc-messages-dir="+filepath.Join(root, "share", "mysql"))
	}
	return startMySQLKind(t, mysqld, func(command *harness.Command) {
		command.Args = append(command.Args, "--initialize-insecure")
	})
}

// StartMariaDB is StartMySQL for MariaDB.
func StartMariaDB(t testing.TB) *MySQL {
	root, env := harness.Debian(t, "mariadb-server-core=1:10.11.*", "libaio1", "liburing2", "libnuma1")
	mariadbd := harness.Command{
		Path: filepath.Join(root, "usr", "sbin", "mariadbd"), Env: env, Unprivileged: true,
		Args: []string{"--no-defaults", "--basedir=" + root + "/usr", "--innodb-log-file-size=8M", "--innodb-use-native-aio=0"},
	}
	return startMySQLKind(t, mariadbd, func(command *harness.Command) {
		command.Args = append(command.Args, "--bootstrap")
		command.Stdin = "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n"
		for _, name := range []string{"mysql_system_tables.sql", "mysql_system_tables_data.sql"} {
			script, err := os.ReadFile(filepath.Join(root, "usr", "share", "mysql", name))
			require.NoError(t, err)
			command.Stdin += string(script)
		}
	})
}

// startMySQLKind starts a server, after the run that initialize turns into the making of its data.
func startMySQLKind(t testing.TB, server harness.Command, initialize func(*harness.Command)) *MySQL {
	m := &MySQL{Addr: harness.Addr(t), CA: harness.NewCA(t)}
	cert := m.CA.Issue(t, "mysql")
	dir := harness.UnprivilegedDir(t, map[string]string{"ca.crt": m.CA.CertPEM, "tls.crt": cert.CertPEM, "tls.key": cert.KeyPEM})
	harness.Run(t, harness.Command{Path: "mkdir", Args: []string{dir + "/data"}, Unprivileged: true})
	server.Args = slices.Concat(server.Args, []string{"--datadir=" + dir + "/data", "--innodb-flush-method=nosync", "--skip-log-bin"})
	first := server
	first.Args = slices.Clone(server.Args)
	initialize(&first)
	harness.Run(t, first)
	server.Args = append(server.Args, "--bind-address=127.0.0.1", "--port="+portOf(m.Addr), "--socket="+dir+"/socket", "--max-connections=250",
		"--ssl-ca="+dir+"/ca.crt", "--ssl-cert="+dir+"/tls.crt", "--ssl-key="+dir+"/tls.key")
	m.Process = harness.Start(t, server)
	mustExec(t, openAdmin(t, m.Process, "mysql", "root@tcp("+m.Addr+")/"), "CREATE DATABASE jobs")
	m.Admin = openAdmin(t, m.Process, "mysql", "root@tcp("+m.Addr+")/jobs")
	for _, statement := range newMySQLUser {
		mustExec(t, m.Admin, statement, "app")
	}
	return m
}
