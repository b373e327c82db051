// Package solace scales on a Solace PubSub+ queue, read through the SEMP v2
// monitoring API.
package solace

import "github.com/backlog-scaler/backlog-scaler/scalers"

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("solace-event-queue").WithMigration(migration)}
}

var migration = scalers.Migration{AuthFirst: []string{"username", "password"}, Adjust: func(d scalers.Draft) {
	// Beside a lone rate target, the count still activates.
	rateOnly := d.IsZero("messageCountTarget") && d.IsZero("messageSpoolUsageTarget")
	for _, figure := range []string{"Count", "SpoolUsage", "ReceiveRate"} {
		if d.IsZero("message"+figure+"Target") && (figure != "Count" || !rateOnly) {
			d.Remove("activationMessage"+figure+"Target", "since a figure with no target no longer activates")
		}
	}
}}
