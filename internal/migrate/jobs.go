package migrate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/standin"
)

// The server's own keys, which every scaler takes.
const (
	countInFlight  = "countInFlight"
	sampleInterval = "sampleInterval"
)

// strategy returns the scaling strategy of a ScaledJob, or "" for the default one.
// The default subtracts the running jobs from the count, so it is right only if work
// in flight counts. The others would start that work again at each poll.
func (o object) strategy() string {
	setting := func(name string) string { return textAt(o.node, "spec", "scalingStrategy", name) }
	switch name := setting("strategy"); {
	case o.kind != scaledJob:
	case name == "accurate", name == "eager":
		return name
	case name == "custom":
		// Without this number, KEDA uses the default strategy.
		if _, err := strconv.ParseFloat(setting("customScalingRunningJobPercentage"), 64); err == nil {
			return name
		}
	}
	return ""
}

// keepJobs adds the keys with which a strategy starts the jobs that it did on the built-in's count.
func (c *changes) keepJobs(b builtIn, strategy string) error {
	if c.strategy = strategy; strategy == "" || c.given(countInFlight) {
		return nil
	}
	if b.keepCount != nil {
		if err := b.keepCount(c); err != nil {
			return err
		}
	}
	// Leaving out work in flight implies this.
	if !c.given(countInFlight) && !c.given(sampleInterval) {
		c.add(sampleInterval, "0", fmt.Sprintf("so that the %s strategy sees a new count at each poll, as it did", strategy))
	}
	return nil
}

func (c *changes) leaveOutInFlight() {
	c.add(countInFlight, "false", fmt.Sprintf("so that the %s strategy starts no job for work that another has taken", c.strategy))
}

// keepListCount is for a list, which loses each item that a worker takes.
func keepListCount(c *changes) error {
	c.leaveOutInFlight()
	return nil
}

func keepStreamCount(c *changes) error {
	switch {
	case !c.given("consumerGroup"): // both count every entry
	case c.isZero("lagCount"):
		return fmt.Errorf("without lagCount the built-in counts only entries in flight, and the server adds those waiting, "+
			"so the %s strategy starts other jobs; to start jobs for waiting entries, use lagCount", c.strategy)
	default:
		c.leaveOutInFlight()
	}
	return nil
}

func keepSQSCount(c *changes) error {
	if counted, err := strconv.ParseBool(c.seen("scaleOnInFlight")); err == nil && !counted {
		c.leaveOutInFlight()
	}
	return nil
}

// keepRabbitMQCount follows the built-in, which sees unacknowledged messages only over HTTP.
func keepRabbitMQCount(c *changes) error {
	scheme, _, _ := strings.Cut(strings.ToLower(c.seen("host")), "://")
	protocol := strings.TrimSuffix(cmp.Or(scheme, c.seen("protocol")), "s")
	readyOnly, _ := strconv.ParseBool(c.seen("excludeUnacknowledged"))
	switch {
	case cmp.Or(c.seen("mode"), "QueueLength") != "QueueLength": // the number is no count
	case protocol == "amqp", readyOnly:
		c.leaveOutInFlight()
	case protocol == "http", c.given("managementHost"):
	case c.given("connectionRef"):
		return fmt.Errorf(`its named connection cannot be seen; if that has an AMQP host, add %s: "false" for the %s strategy`, countInFlight, c.strategy)
	default:
		c.add("managementHost", "none", fmt.Sprintf("so that the %s strategy gets the built-in's count, whether host is an AMQP or an HTTP URL", c.strategy))
	}
	return nil
}

// seen returns a key's value if the manifests show it, or "".
func (c *changes) seen(key string) string {
	if value := cmp.Or(strings.TrimSpace(c.metadata[key]), c.login.parameters[key]); value != standin.Hidden {
		return value
	}
	return ""
}
