// Package nats scales on the backlog of a NATS JetStream consumer. It asks the
// JetStream API on the client port, where the consumer's leader answers.
package nats

import (
	"fmt"

	"github.com/nats-io/nkeys"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("nats-jetstream").WithMigration(migration)}
}

var migration = scalers.Migration{
	Defaults:   map[string]string{"lagThreshold": "10"},
	ReplacedBy: map[string]string{"natsServerMonitoringEndpoint": "natsServers"},
	Suggested:  map[string]string{"natsClientPort": defaultPort},
	AuthFirst:  []string{"account", "accountID", "natsServerMonitoringEndpoint"},
	Adjust: func(d scalers.Draft) {
		if d.Given("natsServers") || d.Given("natsClientPort") {
			d.Remove("useHttps", "which describes the monitoring port")
			d.Advise("the client port may need a login or TLS, where the monitoring port did not; serve --observe shows that beforehand")
		}
	},
	StandIns: func(key string, _ map[string]string) []string {
		const creds = "-----BEGIN NATS USER JWT-----\na.b.c\n------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n%s\n------END USER NKEY SEED------\n"
		seed, _ := nkeys.EncodeSeed(nkeys.PrefixByteUser, make([]byte, 32)) // fails only for another prefix or size
		return map[string][]string{"nkey": {string(seed)}, "credentials": {fmt.Sprintf(creds, seed)}}[key]
	},
}
