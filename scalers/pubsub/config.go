package pubsub

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// maxAge suits billed reads of figures that change once a minute. It is short
	// of KEDA's default poll, so that no poll gets the previous one's answer.
	maxAge      = 20 * time.Second
	undelivered = "num_undelivered_messages"
)

var (
	// resourceName lets through no character that means something in a filter.
	resourceName = regexp.MustCompile(`^(?:projects/([a-z0-9][A-Za-z0-9.:-]*)/(subscription|topic)s/)?([A-Za-z_][A-Za-z0-9_.~+%-]{0,254})$`)
	modeName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_/]{0,99}$`)
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

type config struct {
	Subscription string        `key:"subscriptionName" help:"A name in the credentials' project, or a path such as 'projects/ID/subscriptions/NAME'. The project may be a number. Give this or 'topicName'."`
	Topic        string        `key:"topicName" help:"A topic, in the same forms."`
	Mode         string        `key:"mode" default:"SubscriptionSize" help:"A Pub/Sub metric in CamelCase, such as 'OldestUnackedMessageAge'. The default stands for 'NumUndeliveredMessages', which only subscriptions have."`
	Target       float64       `key:"value" default:"10" above:"0" help:"The amount for each replica."`
	Activation   float64       `key:"activationValue" default:"0" min:"0" help:"The workload wakes above this amount."`
	Aggregation  aggregation   `key:"aggregation" help:"'sum', 'count', 'mean', 'median', 'variance', 'stddev', or 'percentile0' to 'percentile100'. A distribution such as 'MessageSizes' needs one."`
	Horizon      time.Duration `key:"timeHorizon" default:"6m" min:"1m" max:"24h" help:"The greatest age of a point that still counts, from '1m' to '24h'."`
	ValueIfNull  *float64      `key:"valueIfNull" min:"0" help:"The value when there is no such point, which is otherwise an error."`

	SubscriptionSize struct{} `key:"subscriptionSize" refuse:"give the target as value"`
}

// A query is the Source: one metric of one subscription or topic.
type query struct {
	// project is empty for the credentials' own. kind is subscription or topic.
	project, kind, name string
	metric              string
	aggregation         aggregation
	// horizon is the greatest age of a point that still counts.
	horizon     time.Duration
	valueIfNull scalers.Optional[float64]
}

func (q query) String() string {
	text := q.metric + " of " + q.kind + " " + q.name
	if q.project != "" {
		text += " in project " + q.project
	}
	return text
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	q, err := c.query()
	metric := scalers.Metric{Name: "pubsub-value", Target: c.Target, Activation: c.Activation}
	if q.metric != undelivered || q.aggregation.name != "" {
		metric.Measure = func(s scalers.Sample) scalers.Measurement {
			return scalers.Measurement{
				Value: s.Waiting, Active: s.Waiting > c.Activation,
				Why: fmt.Sprintf("The metric %s reads %.6g.", q.metric, s.Waiting),
			}
		}
	}
	return scalers.Trigger{
		Source:        q,
		Metrics:       []scalers.Metric{metric},
		NoRatesReason: "Pub/Sub's figures are minutes old",
		NoDrainTime:   "Pub/Sub's figures are minutes old",
		OnDemand:      true,
		MaxAge:        maxAge,
	}, err
}

func (c config) query() (query, error) {
	q := query{kind: "subscription", aggregation: c.Aggregation, horizon: c.Horizon}
	if c.ValueIfNull != nil {
		q.valueIfNull = scalers.Known(*c.ValueIfNull)
	}
	if (c.Subscription == "") == (c.Topic == "") {
		return q, scalers.KeyErrorf("", "give exactly one of subscriptionName and topicName").Also("subscriptionName,topicName")
	}
	if c.Topic != "" {
		q.kind = "topic"
	}
	var errs []error
	if match := resourceName.FindStringSubmatch(c.Subscription + c.Topic); match != nil && (match[2] == "" || match[2] == q.kind) {
		q.project, q.name = match[1], match[3]
	} else {
		errs = append(errs, scalers.KeyErrorf(q.kind+"Name", "must be a %[1]s's name, or projects/PROJECT/%[1]ss/NAME", q.kind))
	}
	q.metric = strings.ToLower(wordStart.ReplaceAllString(c.Mode, "${1}_${2}"))
	if q.metric == "subscription_size" {
		q.metric = undelivered
	}
	switch {
	case !modeName.MatchString(c.Mode):
		errs = append(errs, scalers.KeyErrorf("mode", "must be the name of a Pub/Sub metric, such as OldestUnackedMessageAge"))
	case q.kind == "topic" && q.metric == undelivered:
		errs = append(errs, scalers.KeyErrorf("mode", "only a subscription has undelivered messages; with topicName give a topic's metric, such as NumUnackedMessagesByRegion").Also("topicName"))
	}
	return q, errors.Join(errs...)
}
