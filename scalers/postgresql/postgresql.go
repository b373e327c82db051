// Package postgresql scales on the number that a PostgreSQL query returns.
package postgresql

import (
	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("postgresql").WithMigration(migration)}
}

var migration = scalers.Migration{
	OptionalTarget: "targetQueryValue",
	Identities:     map[string]string{"azure": ""}, AuthFirst: []string{"connection", "host", "port", "userName", "password", "dbName", "sslmode"},
	Adjust: func(d scalers.Draft) {
		d.Differs("A result of NULL or no row is 0, and one of several rows is an error.")
	},
	StandIns: func(key string, _ map[string]string) []string {
		if key != "connection" {
			return nil
		}
		return standin.Combinations([]string{"host=db.invalid", "user=stand-in", "sslmode=require", "application_name=stand-in"}, " ")
	},
}
