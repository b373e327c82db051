// Package servicebus scales on the active messages in Azure Service Bus queues
// and subscriptions.
package servicebus

import (
	"cmp"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("azure-servicebus").WithMigration(migration)}
}

var migration = scalers.Migration{
	Cloud: true, Defaults: map[string]string{"messageCount": "5", "operation": "sum"},
	Identities: map[string]string{"azure": ""}, AuthFirst: []string{"connection"},
	Adjust: func(d scalers.Draft) {
		if d.Seen("useRegex") == "true" {
			d.Differs("A pattern that matches nothing is an error, and not 0.")
		}
	},
	StandIns: func(key string, seen map[string]string) []string {
		endpoint := "sb://" + cmp.Or(seen["namespace"], "stand-in") + ".bus.invalid/"
		return map[string][]string{"connection": {"Endpoint=" + endpoint + ";SharedAccessKeyName=stand-in;SharedAccessKey=stand-in"}}[key]
	},
}
