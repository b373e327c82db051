package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	defaultQueueLength = 20
	// longestName is the most bytes in a queue's name.
	longestName = 255
)

type config struct {
	Queue       string        `key:"queueName,required" help:"A name, or a pattern with 'useRegex'."`
	Mode        string        `key:"mode" default:"QueueLength" enum:"QueueLength,MessageRate,DeliverGetRate,PublishedToDeliveredRatio,ExpectedQueueConsumptionTime" help:"What to scale on. All but 'QueueLength' need HTTP."`
	Value       float64       `key:"value" above:"0" implied:"20" help:"The target for one replica. Modes other than 'QueueLength' require it."`
	QueueLength float64       `key:"queueLength" above:"0" help:"The older name of 'value', for 'QueueLength'."`
	Activation  float64       `key:"activationValue" default:"0" min:"0" help:"The workload wakes above this."`
	ReadyOnly   bool          `key:"excludeUnacknowledged" default:"false" help:"Count only ready messages."`
	UseRegex    bool          `key:"useRegex" default:"false" help:"Match 'queueName' as the broker does: anywhere in the name, in any case. HTTP only. At most 10,000 matches."`
	Operation   string        `key:"operation" default:"sum" enum:"sum,avg,max" help:"How the matches combine."`
	PageSize    int           `key:"pageSize" default:"100" min:"1" help:"Names in one request, for a pattern that only the broker can match, such as one with lookahead. Every page is read."`
	Timeout     time.Duration `key:"timeout" default:"4s" above:"0" max:"1m" help:"The limit on one read, up to '1m'."`
}

// A source is one queue, or the queues that match a pattern.
type source struct {
	name string
	// pattern is nil for one queue.
	pattern   *pattern
	operation string
	readyOnly bool
	// needsRates makes a sample without the broker's rates an error.
	needsRates bool
	timeout    time.Duration

	totals  totals
	history history
	// These serve a source that is read over AMQP.
	shown       shown
	description kit.Shared[*queue]
}

// backlog is what the source counts of a queue, and 0 if that has no length.
func (s *source) backlog(q *queue) float64 {
	if q.counted() && s.readyOnly {
		return *q.Ready.value
	}
	return q.total()
}

func (s *source) String() string {
	if s.pattern != nil {
		return fmt.Sprintf("%s of the queues that match %q", s.operation, s.name)
	}
	return fmt.Sprintf("queue %q", s.name)
}

func (c config) Trigger(conn connection) (scalers.Trigger, error) {
	s := &source{name: c.Queue, operation: "sum", readyOnly: c.ReadyOnly, needsRates: c.Mode != "QueueLength", timeout: c.Timeout}
	errs := []error{c.check(conn)}
	if c.UseRegex {
		var err error
		s.pattern, err = newPattern(c.Queue, c.PageSize)
		s.operation, errs = c.Operation, append(errs, err)
	}
	metric := scalers.Metric{Name: "rabbitmq", Target: cmp.Or(c.Value, c.QueueLength, defaultQueueLength), Activation: c.Activation}
	if s.needsRates {
		metric.Measure = measure(c.Mode, metric.Target, metric.Activation)
	}
	trigger := scalers.Trigger{Source: s, Metrics: []scalers.Metric{metric}, Timeout: c.Timeout}
	switch {
	case conn.Protocol != "http":
		trigger.NoRatesReason = "AMQP gives no rates; set host to the management API's URL"
	case s.needsRates:
		trigger.NoRatesReason = "it needs the mode QueueLength"
	case s.operation != "sum":
		trigger.NoRatesReason = "it needs the operation sum"
	default:
		trigger.Rates = true
	}
	if s.operation != "sum" {
		trigger.NoDrainTime = "only the operation sum gives all the work that there is"
	}
	return trigger, errors.Join(errs...)
}

func (c config) check(conn connection) error {
	var errs []error
	otherMode := c.Mode != "QueueLength"
	if c.QueueLength != 0 && (c.Value != 0 || otherMode) {
		errs = append(errs, scalers.KeyErrorf("queueLength", "is the older form of mode and value; keep one form").Also("mode,value"))
	} else if otherMode && c.Value == 0 {
		errs = append(errs, scalers.KeyErrorf("value", "required for the mode %s", c.Mode).Also("mode"))
	}
	if otherMode && conn.Protocol != "http" {
		errs = append(errs, scalers.KeyErrorf("mode", "%s needs the management API's http or https URL as host", c.Mode).Also("host"))
	}
	if c.UseRegex && conn.Protocol != "http" {
		errs = append(errs, scalers.KeyErrorf("useRegex", "needs the management API's http or https URL as host").Also("host"))
	}
	if !c.UseRegex && len(c.Queue) > longestName {
		errs = append(errs, scalers.KeyErrorf("queueName", "is over RabbitMQ's limit of %d bytes", longestName).Also("useRegex"))
	}
	return errors.Join(errs...)
}
