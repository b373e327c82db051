// Package sentinel defines the built-in trigger that stands in for ours while KEDA
// cannot reach the server.
//
// KEDA asks an external scaler for its metric's name over the network. When that
// fails, it counts nothing towards fallback, and the next HPA that it writes lacks
// the metric, so an idle cpu trigger scales the workload in. A metrics-api trigger
// names its metric without the network. Pointed at the server, it fails when the
// server does: fallback applies, and an HPA does not scale in while a metric fails.
package sentinel

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// Path is what a sentinel asks for.
	Path = "/up"
	// portOffset is how far the sentinel's port lies above the gRPC port. The ports
	// next to 9090 are Kafka's and Alertmanager's.
	portOffset = 100

	triggerType = "metrics-api"
	valueKey    = "value"
)

// An Object is a ScaledObject or a ScaledJob.
type Object struct {
	// Namespace is empty if the manifest states none.
	Kind, Namespace, Name string
	// Fallback reports whether the object has spec.fallback.
	Fallback bool
	Triggers []Trigger
}

// A Trigger is one of an Object's triggers.
type Trigger struct {
	Type              string             `yaml:"type" json:"type"`
	Name              string             `yaml:"name,omitempty" json:"name,omitempty"`
	MetricType        string             `yaml:"metricType,omitempty" json:"metricType,omitempty"`
	AuthenticationRef *AuthenticationRef `yaml:"authenticationRef,omitempty" json:"authenticationRef,omitempty"`
	Metadata          map[string]string  `yaml:"metadata" json:"metadata"`
}

// An AuthenticationRef names what gives KEDA its client certificate.
type AuthenticationRef struct {
	Name string `yaml:"name" json:"name"`
	Kind string `yaml:"kind,omitempty" json:"kind,omitempty"`
}

// Keys lists the metadata keys that a sentinel can have, in the order to write them.
var Keys = []string{"url", "authMode", "unsafeSsl", "valueLocation", "targetValue", "activationTargetValue"}

// Address returns where the server with the given gRPC address serves the sentinel.
func Address(scalerAddress string) (string, error) {
	host, text, err := net.SplitHostPort(hostPort(scalerAddress))
	if err != nil {
		return "", err
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port+portOffset > 65535 {
		return "", fmt.Errorf("the port must be a number up to %d, as the sentinel's is %d higher", 65535-portOffset, portOffset)
	}
	return net.JoinHostPort(host, strconv.FormatUint(port+portOffset, 10)), nil
}

// hostPort drops a gRPC resolver's prefix, such as dns:///.
func hostPort(scalerAddress string) string {
	return strings.TrimPrefix(strings.TrimSpace(scalerAddress[strings.LastIndex(scalerAddress, "/")+1:]), "dns:")
}

// IsSentinel reports whether the trigger is a sentinel.
func (t Trigger) IsSentinel() bool { return t.url() != nil }

func (t Trigger) url() *url.URL {
	parsed, err := url.Parse(strings.TrimSpace(t.Metadata["url"]))
	if err != nil || strings.TrimSpace(t.Type) != triggerType || parsed.Path != Path || t.Metadata["valueLocation"] != valueKey {
		return nil
	}
	return parsed
}

// Ours reports whether KEDA hands the trigger to a backlog-scaler.
func (t Trigger) Ours() bool {
	kind := strings.TrimSpace(t.Type)
	return (kind == "external" || kind == "external-push") && t.Metadata["scalerType"]+t.Metadata["scalerTypeFromEnv"] != ""
}

// guards reports whether t is a sentinel for the server that other calls. The port
// is not compared, as an admin may move it, nor a Service's domain.
func (t Trigger) guards(other Trigger) bool {
	service := func(u *url.URL) string {
		name, _, _ := strings.Cut(strings.ToLower(u.Hostname()), ".svc")
		return name
	}
	at := t.url()
	return at != nil && service(at) == service(&url.URL{Host: hostPort(other.Metadata["scalerAddress"])})
}

// Need returns what in the object calls for a sentinel: "fallback", "a cpu trigger",
// "a memory trigger", or "" for nothing. A ScaledJob has neither fallback nor an HPA.
func (o Object) Need() string {
	if o.Kind != "ScaledObject" {
		return ""
	}
	if o.Fallback {
		return "fallback"
	}
	for _, t := range o.Triggers {
		if kind := strings.TrimSpace(t.Type); kind == "cpu" || kind == "memory" {
			return "a " + kind + " trigger"
		}
	}
	return ""
}

// Lacks reports whether the object needs a sentinel for the server that t calls, and has none.
func (o Object) Lacks(t Trigger) bool {
	return o.Need() != "" && t.Ours() && !slices.ContainsFunc(o.Triggers, func(s Trigger) bool { return s.guards(t) })
}

// Missing returns the sentinels that the object lacks, one for each server. They go
// after its other triggers, as a metric's name holds its trigger's position.
func (o Object) Missing() ([]Trigger, error) {
	had := len(o.Triggers)
	for _, t := range o.Triggers {
		if !o.Lacks(t) {
			continue
		}
		added, err := o.For(t)
		if err != nil {
			return nil, err
		}
		o.Triggers = append(slices.Clip(o.Triggers), added)
	}
	return o.Triggers[had:], nil
}

// For returns the object's sentinel for the server that t calls. It uses t's
// certificate, so that it also fails when only TLS does.
func (o Object) For(t Trigger) (Trigger, error) {
	address, err := Address(t.Metadata["scalerAddress"])
	if err != nil {
		return Trigger{}, fmt.Errorf("scalerAddress: %w", err)
	}
	at := url.URL{Scheme: "http", Host: address, Path: Path, RawQuery: Query(o.Namespace, o.Name)}
	// The value is a count of replicas, and never wakes a workload. A formula needs every trigger named.
	s := Trigger{Type: triggerType, Name: o.freeName(), Metadata: map[string]string{
		"valueLocation": valueKey, "targetValue": "1", "activationTargetValue": "1000000",
	}}
	isSet := func(key string) bool {
		set, _ := strconv.ParseBool(strings.TrimSpace(t.Metadata[key]))
		return set
	}
	if ref := cmp.Or(t.AuthenticationRef, &AuthenticationRef{}); ref.Name != "" {
		at.Scheme, s.AuthenticationRef, s.Metadata["authMode"] = "https", ref, "tls"
	} else if isSet("enableTLS") {
		at.Scheme = "https"
	}
	if at.Scheme == "https" && isSet("unsafeSsl") {
		s.Metadata["unsafeSsl"] = "true"
	}
	s.Metadata["url"] = at.String()
	return s, nil
}

// Query names an object in its sentinel's URL, as KEDA's request does not say whose it is.
func Query(namespace, name string) string {
	query := url.Values{"for": {name}}
	if namespace != "" {
		query.Set("in", namespace)
	}
	return query.Encode()
}

func (o Object) freeName() string {
	name := "sentinel"
	for n := 2; slices.ContainsFunc(o.Triggers, func(t Trigger) bool { return t.Name == name }); n++ {
		name = "sentinel" + strconv.Itoa(n)
	}
	return name
}
