package mysql

import (
	"errors"
	"regexp"
	"strings"

	driver "github.com/go-sql-driver/mysql"
)

var (
	tcpAddress = regexp.MustCompile(`(^|@)tcp[46]?\([^()@]+\)$`)
	tlsMode    = regexp.MustCompile(`(?i)^(true|false|1|0|skip-verify|preferred)$`)

	errForm = errors.New("must look like user:password@tcp(host:3306)/database?tls=true; a trigger may not use a Unix socket")
)

// parseConnString reads the driver's form of a connection string. Any part of a
// malformed one may be a password, so the driver's own errors are not passed on.
func parseConnString(text string) (*driver.Config, error) {
	text = strings.TrimSpace(text)
	slash := strings.LastIndex(text, "/")
	if slash < 0 || !tcpAddress.MatchString(text[:slash]) {
		return nil, errForm
	}
	database, query, _ := strings.Cut(text[slash:], "?")
	var kept []string
	for param := range strings.SplitSeq(query, "&") {
		switch name, value, _ := strings.Cut(param, "="); {
		case name == "loc", name == "parseTime", name == "multiStatements", name == "strict", name == "compress":
			// An application's own: loc would open a time zone file, a query is one statement,
			// and a compressed reply would pass the limit on its size.
		case name == "serverPubKey", name == "tls" && !tlsMode.MatchString(value):
			return nil, errors.New("names TLS settings that an application registers; use tls=true with the keys ca, cert and key")
		default:
			kept = append(kept, param)
		}
	}
	config, err := driver.ParseDSN(text[:slash] + database + "?" + strings.Join(kept, "&"))
	if err != nil {
		return nil, errors.New("has a malformed database name or parameter")
	}
	if config.AllowAllFiles {
		return nil, errors.New("allowAllFiles would let the database read this server's files; remove it")
	}
	return config, nil
}
