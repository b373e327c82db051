// Package sqlquery is what the SQL scalers share: the keys of a query, a small
// pool, and the queue in which slow queries do not hold up quick ones.
package sqlquery

import (
	"strings"
	"time"
	"unicode"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Keys are the keys that both SQL scalers take, to embed in a Config.
type Keys struct {
	Query   string        `key:"query,required" example:"SELECT 1" help:"One 'SELECT', 'WITH', 'VALUES' or 'TABLE' statement that returns one number."`
	Timeout time.Duration `key:"timeout" default:"4s" min:"500ms" max:"1m" help:"The limit on one read, from '500ms' to '1m'."`
}

// Pool is the key that sizes the pool, to embed in a Connection.
type Pool struct {
	MaxConnections int `key:"maxConnections" default:"16" min:"1" max:"256" help:"The most connections that one replica of this server opens, from 1 to 256."`
}

// Validate implements scalers.Validator. It admits only queries, as other
// statements could end the transaction or change the session for other triggers.
func (k Keys) Validate() error {
	switch strings.ToUpper(firstWord(k.Query)) {
	case "SELECT", "WITH", "VALUES", "TABLE":
		return nil
	}
	return scalers.KeyErrorf("query", "must be one SELECT that returns one number; it runs in a read-only transaction")
}

// Describe returns the trigger that scales on the query's result.
func (k Keys) Describe(metric scalers.Metric) scalers.Trigger {
	return scalers.Trigger{
		Source:        &source{query: k.Query, timeout: k.Timeout},
		Metrics:       []scalers.Metric{metric},
		NoRatesReason: "a query gives one number, and no count of the work that arrived or finished",
		Timeout:       k.Timeout,
		OnDemand:      true,
	}
}

// firstWord returns the statement's first keyword, past brackets and comments. It
// returns "" at a comment that MySQL, MariaDB or TiDB would execute, or PostgreSQL nest.
func firstWord(query string) string {
	for {
		query = strings.TrimLeftFunc(query, func(r rune) bool { return r == '(' || unicode.IsSpace(r) })
		switch {
		case strings.HasPrefix(query, "--"), strings.HasPrefix(query, "#"):
			_, query, _ = strings.Cut(query, "\n")
		case strings.HasPrefix(query, "/*"):
			var comment string
			comment, query, _ = strings.Cut(query[2:], "*/")
			if strings.HasPrefix(strings.TrimLeft(comment, "MT"), "!") || strings.Contains(comment, "/*") {
				return ""
			}
		default:
			rest := strings.TrimLeftFunc(query, unicode.IsLetter)
			return query[:len(query)-len(rest)]
		}
	}
}

// Fill sets a setting from its own key, unless the connection string in stringKey
// gave it another value. The error quotes neither, since one may be a password.
func Fill(setting *string, stringKey, key, value string) error {
	if value == "" {
		return nil
	}
	if *setting != "" && *setting != value {
		return scalers.KeyErrorf(key, "differs from the connection string; keep one").Also(stringKey)
	}
	*setting = value
	return nil
}
