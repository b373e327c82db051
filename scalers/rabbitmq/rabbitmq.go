// Package rabbitmq measures RabbitMQ's classic and quorum queues, through the
// management API or over AMQP.
package rabbitmq

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("rabbitmq").WithMigration(migration)}
}

var migration = scalers.Migration{
	ReadsUnsafeSsl: true, URLKey: "host", KeepCount: keepCount, Defaults: map[string]string{"protocol": "auto", "operation": "sum"},
	Identities: map[string]string{"azure": "workloadIdentityResource"}, AuthFirst: []string{"username", "password"}, Adjust: sayDifferences,
}

func sayDifferences(d scalers.Draft) {
	overHTTP := strings.HasPrefix(strings.ToLower(cmp.Or(d.Seen("host"), d.Seen("protocol"))), "http")
	if !overHTTP && !d.Given("managementHost") && cmp.Or(d.Seen("mode"), "QueueLength") == "QueueLength" {
		d.Differs("Over AMQP, unacknowledged messages count too, if the management API takes the same login; managementHost: none turns that off.")
	}
	if d.Seen("useRegex") == "true" {
		d.Differs("A pattern that matches no queue is an error, and not 0.")
	}
}

// keepCount follows the built-in, which sees unacknowledged messages only over HTTP.
func keepCount(d scalers.Draft, strategy string) error {
	scheme, _, _ := strings.Cut(strings.ToLower(d.Seen("host")), "://")
	protocol := strings.TrimSuffix(cmp.Or(scheme, d.Seen("protocol")), "s")
	readyOnly, _ := strconv.ParseBool(d.Seen("excludeUnacknowledged"))
	switch {
	case cmp.Or(d.Seen("mode"), "QueueLength") != "QueueLength": // the number is no count
	case protocol == "amqp", readyOnly:
		d.LeaveOutInFlight()
	case protocol == "http", d.Given("managementHost"):
	case d.Given("connectionRef"):
		return fmt.Errorf(`its named connection cannot be seen; if that has an AMQP host, add countInFlight: "false" for the %s strategy`, strategy)
	default:
		d.Add("managementHost", "none", fmt.Sprintf("so that the %s strategy gets the built-in's count, whether host is an AMQP or an HTTP URL", strategy))
	}
	return nil
}
