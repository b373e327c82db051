package servicebus

import (
	"errors"
	"regexp"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// segment is one part of an entity's path. The SDK puts names into URLs as they
// are, so nothing that could end or climb the path may pass.
const segment = `\.*[A-Za-z0-9_~-][A-Za-z0-9_~.-]*`

var (
	entityPath = regexp.MustCompile(`^` + segment + `(/` + segment + `)*$`)
	// JMS calls its subscriptions name$client$D.
	subscriptionName = regexp.MustCompile(`^` + segment + `(\$[A-Za-z0-9_~.:-]*)*$`)
)

type config struct {
	Queue        string  `key:"queueName" help:"The queue. Give this, or 'topicName' and 'subscriptionName'."`
	Topic        string  `key:"topicName" help:"The topic."`
	Subscription string  `key:"subscriptionName" help:"The topic's subscription. Those that JMS makes are called 'name$client$D'."`
	Target       float64 `key:"messageCount" default:"5" above:"0" help:"Messages for each replica."`
	Activation   float64 `key:"activationMessageCount" default:"0" min:"0" help:"The workload wakes above this many."`
	UseRegex     bool    `key:"useRegex" default:"false" help:"'queueName' or 'subscriptionName' is a Go regular expression for whole names. Case matters."`
	Operation    string  `key:"operation" default:"sum" enum:"sum,avg,max" help:"How the matches combine."`
}

// A source is a selection, and the state that lasts from read to read.
type source struct {
	selection
	hold kit.Backoff
}

// A selection is a queue, a topic's subscription, or a pattern for either.
type selection struct {
	// topic is empty for queues.
	topic, name string
	pattern     bool
	operation   string
}

func (s selection) String() string {
	switch {
	case s.topic == "" && s.pattern:
		return "queues matching " + s.name
	case s.topic == "":
		return "queue " + s.name
	case s.pattern:
		return "subscriptions of topic " + s.topic + " matching " + s.name
	}
	return "subscription " + s.name + " of topic " + s.topic
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	s, err := c.selection()
	trigger := scalers.Trigger{
		Source:        &source{hold: kit.Backoff{First: firstHold}, selection: s},
		Metrics:       []scalers.Metric{{Name: "servicebus-messages", Target: c.Target, Activation: c.Activation}},
		NoRatesReason: "Service Bus tells no totals or rates",
		OnDemand:      true,
	}
	if s.pattern {
		// A trigger that is polled rarely finds no earlier listing to stand in.
		trigger.Timeout = listTimeout
	}
	return trigger, err
}

func (c config) selection() (selection, error) {
	s := selection{topic: c.Topic, name: c.Queue, pattern: c.UseRegex, operation: "sum"}
	key, valid := "queueName", entityPath
	var errs []error
	switch {
	case c.Queue != "" && c.Topic == "" && c.Subscription == "":
	case c.Queue == "" && c.Topic != "" && c.Subscription != "":
		s.name, key, valid = c.Subscription, "subscriptionName", subscriptionName
		errs = append(errs, checkName("topicName", c.Topic, entityPath))
	default:
		return s, scalers.KeyErrorf("", "give either queueName, or topicName with subscriptionName").Also("queueName,topicName,subscriptionName")
	}
	if !c.UseRegex {
		return s, errors.Join(append(errs, checkName(key, s.name, valid))...)
	}
	s.operation = c.Operation
	if _, err := regexp.Compile(s.name); err != nil {
		errs = append(errs, scalers.KeyErrorf(key, "%w", err).Also("useRegex"))
	}
	return s, errors.Join(errs...)
}

func checkName(key, name string, valid *regexp.Regexp) error {
	if valid.MatchString(name) {
		return nil
	}
	return scalers.KeyErrorf(key, "%.64q is not a Service Bus name; a pattern for queueName or subscriptionName needs useRegex", name).Also("useRegex")
}
