package mysql

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

type connection struct {
	ConnString scalers.Secret `key:"connectionString" help:"The Go driver's form, 'user:password@tcp(host:port)/database?parameters'. The keys below fill its gaps, and must not contradict it."`
	Host       string         `key:"host" help:"Required, here or in 'connectionString'."`
	Port       string         `key:"port" help:"The server's port. Without it, 3306."`
	User       string         `key:"username" help:"Required, here or in 'connectionString'."`
	Password   scalers.Secret `key:"password" help:"The login's password."`
	Database   string         `key:"dbName" help:"The database."`
	scalers.TLS
	sqlquery.Pool
}

func (c connection) Validate() error {
	_, err := c.driverConfig()
	return err
}

const stringKey = "connectionString"

// settingError is a mistake in a setting, which either its own key or the connection string gives.
func settingError(key, message string) error {
	return scalers.KeyErrorf(key, "%s", message).Also(stringKey)
}

// driverConfig joins the connection string and the separate keys.
func (c connection) driverConfig() (*driver.Config, error) {
	config, host, port := driver.NewConfig(), "", ""
	if c.ConnString != "" {
		var err error
		if config, err = parseConnString(c.ConnString.Reveal()); err != nil {
			return nil, scalers.KeyErrorf(stringKey, "%w", err)
		}
		host, port, _ = net.SplitHostPort(config.Addr) // a malformed address leaves no host
	}
	errs := []error{
		sqlquery.Fill(&host, stringKey, "host", c.Host), sqlquery.Fill(&port, stringKey, "port", c.Port),
		sqlquery.Fill(&config.User, stringKey, "username", c.User), sqlquery.Fill(&config.Passwd, stringKey, "password", c.Password.Reveal()),
		sqlquery.Fill(&config.DBName, stringKey, "dbName", c.Database), c.secure(config),
	}
	if host == "" {
		errs = append(errs, settingError("host", "required, here or in connectionString"))
	} else if strings.Contains(host, "/") || strings.Count(host, ":") == 1 {
		errs = append(errs, settingError("host", "must be a name or an IP address, without a port; a trigger may not use a Unix socket"))
	}
	port = cmp.Or(port, "3306")
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		errs = append(errs, settingError("port", "must be a number from 1 to 65535"))
	}
	if config.User == "" {
		errs = append(errs, settingError("username", "required, here or in connectionString"))
	}
	config.Net, config.Addr, config.DialFunc = "tcp", net.JoinHostPort(host, port), scalers.Dial
	return config, errors.Join(errs...)
}

// secure applies our TLS keys on top of the connection string's tls parameter.
func (c connection) secure(config *driver.Config) error {
	mode := config.TLSConfig
	secured, err := c.Config(mode == "true" || mode == "skip-verify", stringKey)
	switch {
	case err != nil:
		return err
	case secured == nil && c.Enabled != nil:
		config.TLS, config.TLSConfig = nil, ""
	case secured == nil:
	case mode == "false":
		return settingError("tls", "is enable, but connectionString has tls=false")
	case mode == "skip-verify" && c.CA != "":
		return settingError("ca", "would go unused, as connectionString has tls=skip-verify")
	default:
		secured.InsecureSkipVerify = c.SkipVerify || mode == "skip-verify"
		config.TLS = secured
		config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext && c.Enabled == nil
	}
	return nil
}
