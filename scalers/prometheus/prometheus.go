// Package prometheus scales on the number that an instant PromQL query returns.
package prometheus

import (
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("prometheus").WithMigration(migration)}
}

var migration = scalers.Migration{
	ReadsUnsafeSsl: true, URLKey: "serverAddress", CloudKey: "awsRegion", StandIns: gcpauth.StandIns,
	Defaults:   map[string]string{"ignoreNullValues": "true"},
	Identities: map[string]string{"aws": "awsRegion", "azure": "", "gcp": ""},
	AuthFirst:  []string{"username", "password", "bearerToken", "customAuthHeader", "customAuthValue"},
}
