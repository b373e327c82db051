package postgresql

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func parse(connection keys) (scalers.Parsed, error) {
	all := keys{"query": "SELECT 1", "targetQueryValue": "5"}
	maps.Copy(all, connection)
	return scaler.Parse(scalers.Input{Metadata: all})
}

func TestConnectionStrings(t *testing.T) {
	for text, want := range map[string]keys{
		"postgresql://app:p%40s+s@db:6432/jobs?sslmode=require\n":   {"user": "app", "password": "p@s+s", "host": "db", "port": "6432", "dbname": "jobs", "sslmode": "require"},
		"postgresql+psycopg2://app:p@ss@db/jobs":                    {"user": "app", "password": "p@ss", "host": "db", "dbname": "jobs"},
		"postgres://[::1]:1,b,[::2]?user=app&ssl=true":              {"user": "app", "host": "::1,b,::2", "port": "1,,", "sslmode": "require"},
		` host = db  password='a \'b\' \\' database=jobs user=a\ b`: {"host": "db", "password": `a 'b' \`, "dbname": "jobs", "user": "a b"},
		"host=db\r\nuser=app\r\npassword=''\r\n":                    {"host": "db", "user": "app", "password": ""},
	} {
		got, err := parseConnString(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func FuzzConnectionString(f *testing.F) {
	f.Add("postgresql://app:secret@a:1,b:2/jobs?sslmode=require&sslnegotiation=direct")
	f.Add(`host=db user=app password='a \' b' sslmode=allow`)
	f.Fuzz(func(t *testing.T, text string) {
		l, err := connection{ConnString: scalers.Secret(text)}.login()
		if err != nil {
			return
		}
		if config, err := l.driverConfig(); err == nil {
			assert.NotContains(t, config.Host, "/")
			assert.NotEmpty(t, config.User)
		}
	})
}

func TestMistakes(t *testing.T) {
	const base = "host=db user=app password=hunter2 "
	for _, c := range []struct {
		keys keys
		want string
	}{
		{keys{}, "host: required"},
		{keys{"host": "db"}, "userName: required"},
		{keys{"host": "db:5432", "userName": "app"}, "without a port"},
		{keys{"host": "a,b,c", "port": "1,2", "userName": "app"}, "one for each host"},
		{keys{"connection": base, "port": "99999"}, "port: must be"},
		{keys{"connection": base, "password": "other"}, "password: differs"},
		{keys{"connection": base, "targetQueryValue": "0"}, "targetQueryValue"},
		{keys{"connection": base, "query": "DELETE FROM jobs RETURNING 1"}, "must be one SELECT"},
		{keys{"connection": base, "sslmode": "on"}, "sslmode: must be"},
		{keys{"connection": base, "sslmode": "prefer", "tls": "enable"}, "permits a plain link"},
		{keys{"connection": base, "sslmode": "require", "tls": "disable"}, "tls: is disable"},
		{keys{"connection": base, "sslmode": "verify-full", "tlsSkipVerify": "true"}, "tlsSkipVerify: conflicts"},
		{keys{"connection": base, "serverIdentity": "true"}, "only a named connection"},
		{keys{"connection": base + "passfile=x"}, "passfile names a file"},
		{keys{"connection": base + "service=x"}, "service names a file"},
		{keys{"connection": base + "servicefile=x"}, "servicefile names a file"},
		{keys{"connection": base + "sslcert=x sslkey=x"}, "sslkey names a file"},
		{keys{"connection": "postgres://app:hunter2@db?sslrootcert=x"}, "sslrootcert names a file"},
		{keys{"connection": base + "host=/folder"}, "Unix socket"},
		{keys{"connection": base + "host=db,@abstract"}, "Unix socket"},
		{keys{"connection": "postgres://app@%2Ffolder/jobs"}, "Unix socket"},
		{keys{"connection": "postgres://app@/jobs"}, "host: required"},
		{keys{"connection": "postgres://app:hunter2%zz@db"}, "not a valid URL"},
		{keys{"connection": "postgres://app:12/hunter2@db/jobs"}, "not a valid URL"},
		{keys{"connection": "host=db password='hunter2"}, "must be a postgresql:// URL"},
		{keys{"connection": "Host=db;Username=app;Password=hunter2"}, "host: required"},
	} {
		_, err := parse(c.keys)
		require.ErrorContains(t, err, c.want, c.keys)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheServersEnvironmentAndFilesGoUnused(t *testing.T) {
	home, f := t.TempDir(), new(fake).start(t)
	require.NoError(t, os.Mkdir(filepath.Join(home, ".postgresql"), 0o700))
	for name, text := range map[string]string{
		".pgpass": "*:*:*:*:from-a-file\n", ".pg_service.conf": "[ours]\noptions=-c x=y\n",
		".postgresql/root.crt": "junk", ".postgresql/postgresql.crt": "junk", ".postgresql/postgresql.key": "junk",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	t.Setenv("HOME", home)
	for _, name := range []string{
		"HOST", "PORT", "DATABASE", "USER", "PASSWORD", "APPNAME", "CONNECT_TIMEOUT", "SSLMODE", "SSLKEY", "SSLCERT", "SSLSNI",
		"SSLROOTCERT", "SSLPASSWORD", "SSLNEGOTIATION", "TARGETSESSIONATTRS", "SERVICE", "TZ", "OPTIONS",
		"MINPROTOCOLVERSION", "MAXPROTOCOLVERSION", "CHANNELBINDING", "REQUIREAUTH",
	} {
		t.Setenv("PG"+name, "ours")
	}

	k := trigger(f.address, "", "SELECT 1")
	k["connection"] = "postgres://app@" + f.address
	_, err := scalertest.NewProbe(t, scaler, k).Client(t.Context())
	require.NoError(t, err)
	assert.Equal(t, keys{"user": "app", "password": "", "application_name": "backlog-scaler"}, <-f.logins)
	assert.Equal(t, "ours", os.Getenv("PGSERVICE"))
}

func TestTheDriversDialerRefusesAUnixSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	defer listener.Close()
	l, err := connection{Host: "db", User: "app"}.login()
	require.NoError(t, err)
	config, err := l.driverConfig()
	require.NoError(t, err)
	_, err = config.DialFunc(t.Context(), "unix", socket)
	assert.ErrorContains(t, err, "may not use")
}

func TestABadDriverSettingIsNamed(t *testing.T) {
	_, err := blankConfig(keys{"target_session_attrs": "it's"})
	assert.EqualError(t, err, "connection: unknown target_session_attrs value: it's")
}

func TestAnAzureTokenIsThePassword(t *testing.T) {
	ca := testcert.NewCA(t)
	cert := ca.Issue(t, "db")
	pair, err := tls.X509KeyPair([]byte(cert.CertPEM), []byte(cert.KeyPEM))
	require.NoError(t, err)
	f := (&fake{secure: func(conn net.Conn) net.Conn {
		return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}})
	}}).start(t)
	oauthtest.GiveAzureIdentity(t)

	named := keys{"connection": "postgres://app@" + f.address, "serverIdentity": "true", "ca": ca.CertPEM}
	in := scalers.Input{Named: named, Metadata: keys{"query": "SELECT 1", "targetQueryValue": "5"}}
	parsed, err := scaler.Parse(in)
	require.NoError(t, err)
	client, err := parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer client.Close()
	assert.Equal(t, "token for https://ossrdbms-aad.database.windows.net/.default", (<-f.logins)["password"])

	named["sslmode"] = "prefer"
	_, err = scaler.Parse(in)
	assert.ErrorContains(t, err, "permits a plain link", "a token never travels in the clear")
}
