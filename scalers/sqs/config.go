package sqs

import (
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var (
	queueName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}(\.fifo)?$`)
	regionHost = regexp.MustCompile(`^sqs\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?$`)
)

type config struct {
	QueueURL   string  `key:"queueURL,required" help:"The queue's URL, or its name."`
	Target     float64 `key:"queueLength" default:"5" above:"0" help:"Messages for each replica."`
	Activation float64 `key:"activationQueueLength" default:"0" min:"0" help:"The workload wakes above this many."`
	InFlight   bool    `key:"scaleOnInFlight" default:"true" help:"Count messages that were received and not yet deleted."`
	Delayed    bool    `key:"scaleOnDelayed" default:"false" help:"Count messages whose delay has not passed."`
}

// A queue is the Source: which queue, and which of its messages count.
type queue struct {
	// url is only ever sent in a request's body. It is not an address to dial.
	url, name         string
	inFlight, delayed bool
}

func (q queue) String() string { return "queue " + q.name }

func (c config) Trigger(conn connection) (scalers.Trigger, error) {
	q, err := c.queue(conn)
	return scalers.Trigger{
		Source:        q,
		Metrics:       []scalers.Metric{{Name: "sqs-messages", Target: c.Target, Activation: c.Activation}},
		NoRatesReason: "SQS tells no totals or rates",
		OnDemand:      true,
	}, err
}

func (c config) queue(conn connection) (queue, error) {
	q := queue{url: strings.TrimRight(c.QueueURL, "/"), inFlight: c.InFlight, delayed: c.Delayed}
	parsed, err := url.Parse(q.url)
	if err == nil && parsed.User == nil {
		q.name = path.Base(parsed.Path)
	}
	if !queueName.MatchString(q.name) {
		return q, scalers.KeyErrorf("queueURL", "must be a queue's name, or a URL that ends with it, such as https://sqs.eu-west-1.amazonaws.com/123456789012/jobs")
	}
	// The request goes to awsRegion, where a queue of the same name may exist.
	if match := regionHost.FindStringSubmatch(parsed.Hostname()); match != nil && match[1] != conn.Region && conn.Endpoint == "" {
		return q, scalers.KeyErrorf("queueURL", "is in %s, but awsRegion is %s", match[1], conn.Region).Also("awsRegion,awsEndpoint")
	}
	return q, nil
}
