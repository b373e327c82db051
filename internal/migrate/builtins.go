package migrate

import (
	"fmt"
	"strings"
)

// A builtIn is what differs among KEDA 2.21's built-in triggers.
type builtIn struct {
	readsUnsafeSsl, readsEnableTLS bool
	// urlKey names the URL whose scheme chooses TLS. Without one, only the tls key does.
	urlKey string
	// defaults are written out wherever the server's scaler has another.
	defaults map[string]string
	// cloud says that its TriggerAuthentication is likely to be a pod identity.
	cloud bool
	// replacedBy maps keys that the scaler refuses to the key that makes them needless.
	replacedBy map[string]string
	// optionalTarget may be left out under scalingModifiers.
	optionalTarget string
	// adjust deals with keys that the scaler would refuse, or would read where the built-in does not.
	adjust func(*changes)
	// keepCount leaves out work in flight where the built-in does. Without it, the
	// built-in counts that work too, or the user's query decides.
	keepCount func(*changes) error
}

var (
	redisList   = builtIn{readsUnsafeSsl: true, readsEnableTLS: true, keepCount: keepListCount, defaults: map[string]string{"listLength": "5"}}
	redisStream = builtIn{readsUnsafeSsl: true, readsEnableTLS: true, keepCount: keepStreamCount, adjust: adjustRedisStream}
)

var builtIns = map[string]builtIn{
	"kafka": {readsUnsafeSsl: true, adjust: adjustKafka, defaults: map[string]string{
		"lagThreshold": "10", "offsetResetPolicy": "latest",
	}},
	"nats-jetstream": {
		defaults:   map[string]string{"lagThreshold": "10"},
		replacedBy: map[string]string{"natsServerMonitoringEndpoint": "natsServers", "useHttps": "natsServers"},
	},
	"rabbitmq": {readsUnsafeSsl: true, urlKey: "host", keepCount: keepRabbitMQCount, defaults: map[string]string{
		"protocol": "auto", "operation": "sum",
	}},
	"redis":                  redisList,
	"redis-cluster":          redisList,
	"redis-sentinel":         redisList,
	"redis-streams":          redisStream,
	"redis-cluster-streams":  redisStream,
	"redis-sentinel-streams": redisStream,
	"postgresql":             {optionalTarget: "targetQueryValue"},
	"prometheus": {readsUnsafeSsl: true, urlKey: "serverAddress", defaults: map[string]string{
		"ignoreNullValues": "true",
	}},
	"aws-sqs-queue": {cloud: true, keepCount: keepSQSCount, defaults: map[string]string{
		"queueLength": "5", "scaleOnInFlight": "true", "scaleOnDelayed": "false",
	}},
	"azure-servicebus": {cloud: true, defaults: map[string]string{"messageCount": "5", "operation": "sum"}},
	// Not timeHorizon: the built-in's 2m is shorter than the delay in Google's data.
	"gcp-pubsub":         {cloud: true, defaults: map[string]string{"mode": "SubscriptionSize", "value": "10"}},
	"solace-event-queue": {adjust: adjustSolace},
}

const unused = "which the built-in ignores beside these other keys"

func adjustKafka(c *changes) {
	if !c.given("topic") {
		c.remove("partitionLimitation", unused)
	}
	if c.login.unseen {
		return
	}
	if !c.given("saslTokenProvider") {
		c.remove("awsRegion", unused)
	}
	if !c.given("sasl") && (c.given("username") || c.given("password")) {
		c.add("sasl", "none", "to keep it off as the built-in did, despite the username or password")
	}
}

// adjustRedisStream leaves only the target that the built-in would use.
func adjustRedisStream(c *changes) {
	switch {
	case !c.given("consumerGroup"):
		c.remove("lagCount", unused)
		c.remove("pendingEntriesCount", unused)
	case c.isZero("lagCount"):
		c.remove("lagCount", unused)
		c.remove("streamLength", unused)
	default:
		c.remove("pendingEntriesCount", unused)
		c.remove("streamLength", unused)
	}
}

func adjustSolace(c *changes) {
	// Beside a lone rate target, the count still activates.
	rateOnly := c.isZero("messageCountTarget") && c.isZero("messageSpoolUsageTarget")
	for _, figure := range []string{"Count", "SpoolUsage", "ReceiveRate"} {
		if c.isZero("message"+figure+"Target") && (figure != "Count" || !rateOnly) {
			c.remove("activationMessage"+figure+"Target", "since a figure with no target no longer activates")
		}
	}
}

// ignoredKeys are left over in many manifests from earlier versions of KEDA.
var ignoredKeys = []string{"metricName"}

// hasPlainLink reports whether a trigger with no tls key is known to use no TLS.
func (b builtIn) hasPlainLink(metadata map[string]string, l login) bool {
	if b.urlKey == "" {
		return b.readsUnsafeSsl && !l.unseen
	}
	scheme, _, _ := strings.Cut(strings.TrimSpace(metadata[b.urlKey]), "://")
	return !l.unseen && (scheme == "http" || scheme == "amqp")
}

// hint says how to supply a key that would let the trigger be converted, or is nil.
func (b builtIn) hint(triggerType string, metadata map[string]string) error {
	for key, other := range b.replacedBy {
		if metadata[key] != "" {
			return fmt.Errorf("to convert it, pass --set %s.%s=VALUE", triggerType, other)
		}
	}
	return nil
}
