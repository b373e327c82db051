// Package pubsub scales on a Google Cloud Pub/Sub subscription or topic, from the
// figures that Pub/Sub publishes to Cloud Monitoring.
package pubsub

import (
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("gcp-pubsub").WithMigration(migration)}
}

var migration = scalers.Migration{
	Cloud: true, StandIns: gcpauth.StandIns, Identities: map[string]string{"gcp": ""},
	AuthFirst: []string{"credentials"}, EnvFirst: []string{"subscriptionName", "topicName"},
	// Not timeHorizon: the built-in's 2m is shorter than the delay in Google's data.
	Defaults: map[string]string{"mode": "SubscriptionSize", "value": "10"},
	Adjust: func(d scalers.Draft) {
		// KEDA before 2.20 read it as the target.
		if size := d.Seen("subscriptionSize"); size != "" && !d.Given("value") && !d.Given("mode") {
			d.Remove("subscriptionSize", "whose number is now the key value")
			d.Add("value", size, "in place of subscriptionSize")
		}
	},
}
