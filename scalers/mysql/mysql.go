// Package mysql scales on the number that a MySQL query returns.
package mysql

import (
	"cmp"
	"fmt"
	"net"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("mysql").WithMigration(migration)}
}

var migration = scalers.Migration{
	AuthFirst: []string{"connectionString", "password"},
	Adjust: func(d scalers.Draft) {
		d.Differs("A result of NULL or no row is 0, and one of several rows is an error.")
	},
	StandIns: func(key string, seen map[string]string) []string {
		dsn := fmt.Sprintf("%s@tcp(%s)/", cmp.Or(seen["username"], "stand-in"), net.JoinHostPort(cmp.Or(seen["host"], "stand-in"), cmp.Or(seen["port"], "1")))
		return map[string][]string{"connectionString": {dsn, dsn + "?tls=true"}}[key]
	},
}
