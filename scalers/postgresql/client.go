package postgresql

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/azureauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// azureResources is the audience of a token for Azure Database for PostgreSQL.
var azureResources = map[azureauth.Cloud]string{
	azureauth.Public:       "https://ossrdbms-aad.database.windows.net",
	azureauth.Private:      "https://ossrdbms-aad.database.windows.net",
	azureauth.USGovernment: "https://ossrdbms-aad.database.usgovcloudapi.net",
	azureauth.China:        "https://ossrdbms-aad.database.chinacloudapi.cn",
}

func (c connection) Connect(ctx context.Context, _ *slog.Logger) (scalers.Client, error) {
	l, err := c.login()
	if err != nil {
		return nil, err
	}
	config, err := l.driverConfig()
	if err != nil {
		return nil, err
	}
	var tokens *bearer.Source
	if c.usesAzure() {
		if tokens, err = c.Tokens(azureResources[c.Cloud], c.ServerIdentity); err != nil {
			return nil, err
		}
	}
	login := func(ctx context.Context, dial sqlquery.Dial) (_ sqlquery.Session, err error) {
		config := config.Copy()
		config.DialFunc = dial
		if tokens != nil {
			if config.Password, err = tokens.Token(ctx); err != nil {
				return nil, err
			}
		}
		return openSession(ctx, config)
	}
	return sqlquery.Open(ctx, sqlquery.Database{Pool: c.Pool, Login: login, Pipelines: true})
}

// driverConfig returns the driver's settings, none of which come from this process.
func (l login) driverConfig() (*pgconn.Config, error) {
	config, err := blankConfig(l.driver)
	if err != nil {
		return nil, err
	}
	first := l.routes[0]
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = first.Host, first.Port, first.TLSConfig, l.routes[1:]
	config.User, config.Password, config.Database = l.user, l.password, l.database
	config.RuntimeParams, config.ConnectTimeout = l.session, l.connectTimeout
	if l.directTLS {
		config.SSLNegotiation = "direct"
		for _, route := range l.routes {
			route.TLSConfig.NextProtos = []string{"postgresql"}
		}
	}
	config.DialFunc = scalers.Dial
	config.MaxProtocolMessageBodyLen = sqlquery.MaxReplyBytes
	return config, nil
}

// placeholders outranks every PG* variable and home-folder file that the driver
// would otherwise act on while it parses.
const placeholders = "host=unset port=5432 user=unset password=unset dbname=unset passfile='' servicefile='' connect_timeout=0 " +
	"sslmode=disable sslcert='' sslkey='' sslrootcert='' sslnegotiation=postgres"

var environment sync.Mutex

// blankConfig parses placeholders, since the driver takes only a config that it parsed.
func blankConfig(settings map[string]string) (*pgconn.Config, error) {
	text := placeholders
	for name, value := range settings {
		text += fmt.Sprintf(" %s='%s'", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
	}
	// No setting outranks PGSERVICE, so it is taken out of the driver's sight.
	environment.Lock()
	defer environment.Unlock()
	if service := os.Getenv("PGSERVICE"); service != "" {
		defer os.Setenv("PGSERVICE", service)
		if err := os.Unsetenv("PGSERVICE"); err != nil {
			return nil, err
		}
	}
	config, err := pgconn.ParseConfig(text)
	if err != nil {
		// The driver's message is the placeholders, then its reason.
		_, reason, _ := strings.Cut(err.Error(), "`: ")
		return nil, fmt.Errorf("connection: %s", reason)
	}
	return config, nil
}
