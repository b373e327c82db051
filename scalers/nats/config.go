package nats

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// maxName is the longest name that JetStream allows.
const maxName = 255

type config struct {
	Stream     string  `key:"stream,required" help:"The stream."`
	Consumer   string  `key:"consumer,required" help:"The consumer to measure, which must exist."`
	Domain     string  `key:"domain" alias:"jetStreamDomain" help:"The JetStream domain, for a stream behind a leaf node."`
	Target     float64 `key:"lagThreshold" default:"10" above:"0" help:"The backlog for one replica."`
	Activation float64 `key:"activationLagThreshold" default:"0" min:"0" help:"The backlog above which the workload wakes."`
}

// Validate implements scalers.Validator.
func (c config) Validate() error {
	return errors.Join(checkName("stream", c.Stream), checkName("consumer", c.Consumer), checkName("domain", c.Domain))
}

// Trigger implements scalers.Config.
func (c config) Trigger(connection) (scalers.Trigger, error) {
	return scalers.Trigger{
		Source:  &source{domain: c.Domain, stream: c.Stream, consumer: c.Consumer},
		Metrics: []scalers.Metric{{Name: "nats-jetstream-lag", Target: c.Target, Activation: c.Activation}},
		Rates:   true,
	}, nil
}

// checkName keeps a name to one literal token of a subject. Anything more would
// let a trigger address another part of the API.
func checkName(key, name string) error {
	if len(name) > maxName {
		return scalers.KeyErrorf(key, "is longer than %d bytes", maxName)
	}
	if strings.ContainsFunc(name, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`.*>/\`, r)
	}) {
		return scalers.KeyErrorf(key, `%.64q is not a NATS name, which has no spaces and none of . * > / \`, name)
	}
	return nil
}

// A source is one consumer, and what its reads have shown so far.
type source struct {
	domain, stream, consumer string

	mu     sync.Mutex
	last   *consumerInfo
	totals totals
}

func (s *source) String() string {
	name := fmt.Sprintf("consumer %s of stream %s", s.consumer, s.stream)
	if s.domain != "" {
		name += " in domain " + s.domain
	}
	return name
}

// api returns the subject of a JetStream request in the source's domain.
func (s *source) api(request string) string { return apiPrefix(s.domain) + request }

func apiPrefix(domain string) string {
	if domain == "" {
		return "$JS.API."
	}
	return "$JS." + domain + ".API."
}

// previous returns the newest reply that a sample was made from, or nil.
func (s *source) previous() *consumerInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// record turns a reply into a sample, and adds it to the running totals.
func (s *source) record(info *consumerInfo) scalers.Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !info.precedes(s.last) {
		s.totals, s.last = s.totals.advance(s.last, info), info
	}
	return sampleOf(info, s.totals)
}
