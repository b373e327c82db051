// Package kafka measures a consumer group's lag on Apache Kafka and on brokers
// that speak its protocol.
//
// One client serves a cluster. A read of any number of triggers costs a few
// requests for each broker: coordinators are asked for commits, and then leaders
// for offsets. Idle triggers are woken by a long-poll Fetch.
//
// The package links no cloud SDK. Package msk adds Amazon MSK's IAM login to it.
package kafka

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

const (
	// Type is the scalerType.
	Type = "kafka"
	// ApacheType is that of KEDA's other Kafka trigger, whose keys are among the same.
	ApacheType = "apache-kafka"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	// The built-in apache-kafka always verifies its brokers.
	apache := migration
	apache.ReadsUnsafeSsl = false
	details := slices.Concat(pagecache.Details, tiers.Details)
	return []scalers.Scaler{
		scalers.New[Connection, Config](Type).WithMigration(migration).WithDetails(details...),
		scalers.New[Connection, Config](ApacheType).WithMigration(apache).WithDetails(details...),
	}
}

var migration = scalers.Migration{
	ReadsUnsafeSsl: true, CloudKey: "awsRegion", Defaults: map[string]string{"lagThreshold": "10", "offsetResetPolicy": "latest"},
	Identities: map[string]string{"aws": "awsRegion"},
	Files:      map[string]string{"keytab": "keytabPath", "kerberosConfig": "kerberosConfigPath", "ccacheName": "ccachePath"},
	AuthFirst:  []string{"username", "password"},
	Adjust: func(d scalers.Draft) {
		if d.Seen("excludePersistentLag") == "true" {
			d.Differs("A commit counts as stuck after persistentLagWindow, 5 minutes by default, and not after two polls.")
		}
		if d.Seen("offsetResetPolicy") != "earliest" && d.Seen("scaleToZeroOnInvalidOffset") != "true" {
			d.Differs("While a partition has no commit, one replica stays, even under the activation threshold.")
		}
		if !d.Given("topic") {
			d.Differs("With no topic, the topics that the group's members read count, and not those that have commits.")
			d.RemoveIgnored("partitionLimitation")
		}
		if !d.AuthUnseen() && !d.Given("saslTokenProvider") && d.Seen("sasl") != "aws_msk_iam" {
			d.RemoveIgnored("awsRegion")
		}
		if !d.AuthUnseen() && !d.Given("sasl") && (d.Given("username") || d.Given("password")) {
			d.Add("sasl", "none", "to keep it off as the built-in did, despite the username or password")
		}
	},
}
