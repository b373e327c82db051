package postgresql

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/azureauth"
)

type connection struct {
	ConnString scalers.Secret `key:"connection" help:"A 'postgresql://' URL or 'key=value' pairs, as libpq takes them. The keys below fill its gaps, and must not contradict it."`
	Host       string         `key:"host" help:"Required, here or in 'connection'. It may be a list, whose hosts get 4 s each unless 'connect_timeout' is set."`
	Port       string         `key:"port" help:"One port, or one for each host. Without it, 5432."`
	User       string         `key:"userName" help:"Required, here or in 'connection'."`
	Password   scalers.Secret `key:"password" help:"The login's password. With an Entra ID login, which needs TLS, the token takes its place."`
	Database   string         `key:"dbName" help:"The database. Without it, the user's name."`
	SSLMode    string         `key:"sslmode" example:"require|disable" help:"As in libpq. Without it, 'prefer'; or 'verify-full' with 'tls: enable' or an Azure login."`
	scalers.TLS
	sqlquery.Pool

	azureauth.Azure
	ServerIdentity bool `key:"serverIdentity,admin" help:"Log in with the server's Azure workload identity."`
}

const azureKeys = "serverIdentity,azureTenantID,azureClientID,azureClientSecret"

// hostTimeout is one host's part of a login, so that two silent ones leave time for a third.
const hostTimeout = scalers.LoginTimeout * 2 / 5

const usePEMKeys = "names a file; give the PEM text in the keys ca, cert, key and keyPassword"

// refusedSettings are the parts of a connection string that reach for our own
// files or identity, or that do more than read.
var refusedSettings = map[string]string{
	"sslrootcert": usePEMKeys, "sslcert": usePEMKeys, "sslkey": usePEMKeys, "sslpassword": usePEMKeys,
	"sslcrl": "names a file", "sslcrldir": "names a folder",
	"passfile":    "names a file; give the password itself",
	"service":     "names a file's section; give the settings themselves",
	"servicefile": "names a file; give the settings themselves",
	"krbsrvname":  "needs Kerberos, which is not supported", "krbspn": "needs Kerberos, which is not supported",
	"hostaddr":    "is not supported; use host",
	"replication": "is not supported",
}

// driverDefaults are the settings that the driver reads for itself, with libpq's defaults.
var driverDefaults = map[string]string{
	"target_session_attrs": "any", "channel_binding": "prefer", "require_auth": "",
	"min_protocol_version": "3.0", "max_protocol_version": "",
}

// appSettings tune an application's pool or statement cache, and mean nothing to a server.
var appSettings = regexp.MustCompile(`^(pool_\w+|keepalives\w*|\w+_cache_capacity|default_query_exec_mode)$`)

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// A login is everything that the driver is told.
type login struct {
	user, password, database string
	// routes are tried in order: each host, with and without TLS as sslmode allows.
	routes         []*pgconn.FallbackConfig
	directTLS      bool
	connectTimeout time.Duration
	// driver holds the keys of driverDefaults, and session what the server is sent.
	driver, session map[string]string
}

func (c connection) Validate() error {
	_, err := c.login()
	return err
}

func (c connection) usesAzure() bool { return c.ServerIdentity || c.Given() }

// settingError is a mistake in a setting, which either its own key or the connection string gives.
func settingError(key, format string, args ...any) *scalers.KeyError {
	return scalers.KeyErrorf(key, format, args...).Also("connection")
}

// settings joins the connection string and the separate keys.
func (c connection) settings() (map[string]string, error) {
	settings, err := parseConnString(c.ConnString.Reveal())
	if err != nil {
		return nil, scalers.KeyErrorf("connection", "%w", err)
	}
	var errs []error
	for _, own := range []struct{ setting, key, value string }{
		{"host", "host", c.Host}, {"port", "port", c.Port}, {"user", "userName", c.User},
		{"password", "password", c.Password.Reveal()}, {"dbname", "dbName", c.Database}, {"sslmode", "sslmode", c.SSLMode},
	} {
		value := settings[own.setting]
		errs = append(errs, sqlquery.Fill(&value, "connection", own.key, own.value))
		settings[own.setting] = value
	}
	if settings["sslrootcert"] == "system" {
		delete(settings, "sslrootcert")
		settings["sslmode"] = "verify-full"
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if reason, refused := refusedSettings[name]; refused && settings[name] != "" {
			errs = append(errs, scalers.KeyErrorf("connection", "%s %s", name, reason))
		} else if refused || appSettings.MatchString(name) {
			delete(settings, name)
		}
	}
	return settings, errors.Join(errs...)
}

func (c connection) login() (login, error) {
	settings, err := c.settings()
	if settings == nil {
		return login{}, err
	}
	errs := []error{err}
	take := func(name string) string {
		defer delete(settings, name)
		return settings[name]
	}
	l := login{
		user: take("user"), password: take("password"), database: take("dbname"),
		directTLS: take("sslnegotiation") == "direct", driver: map[string]string{}, session: settings,
	}
	if l.user == "" {
		errs = append(errs, settingError("userName", "required, here or in connection"))
	}
	seconds, err := strconv.ParseUint(cmp.Or(take("connect_timeout"), "0"), 10, 16)
	if err != nil {
		errs = append(errs, scalers.KeyErrorf("connection", "connect_timeout must be a number of seconds"))
	}
	l.connectTimeout = time.Duration(seconds) * time.Second
	for name, fallback := range driverDefaults {
		l.driver[name] = cmp.Or(take(name), fallback)
	}
	delete(settings, "sslsni") // the name is always sent
	settings["application_name"] = cmp.Or(settings["application_name"], take("fallback_application_name"), "backlog-scaler")

	transports, err := c.transports(take("sslmode"), l.directTLS)
	errs = append(errs, err)
	hosts := take("host")
	if l.connectTimeout == 0 && strings.Contains(hosts, ",") {
		l.connectTimeout = hostTimeout
	}
	l.routes, err = routes(hosts, take("port"), transports)
	errs = append(errs, err)
	if c.usesAzure() {
		errs = append(errs, c.Check(c.ServerIdentity))
		if l.password != "" {
			errs = append(errs, settingError("password", "conflicts with an Azure login, whose token is the password").Also(azureKeys))
		}
	}
	return l, errors.Join(errs...)
}

// routes pairs each host with its port and each transport.
func routes(hostList, portList string, transports []transport) ([]*pgconn.FallbackConfig, error) {
	hosts, ports := strings.Split(hostList, ","), strings.Split(portList, ",")
	if len(ports) != 1 && len(ports) != len(hosts) {
		return nil, settingError("port", "give one port, or one for each host").Also("host")
	}
	var all []*pgconn.FallbackConfig
	for i, host := range hosts {
		host = strings.TrimSpace(host)
		if host == "" {
			return nil, settingError("host", "required, here or in connection")
		}
		if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
			return nil, settingError("host", "must be a name or an IP address, without a port; a trigger may not use a Unix socket")
		}
		port, err := strconv.ParseUint(cmp.Or(strings.TrimSpace(ports[i%len(ports)]), "5432"), 10, 16)
		if err != nil || port == 0 {
			return nil, settingError("port", "must be a number from 1 to 65535")
		}
		for _, transport := range transports {
			all = append(all, &pgconn.FallbackConfig{Host: host, Port: uint16(port), TLSConfig: transport.to(host)})
		}
	}
	return all, nil
}
