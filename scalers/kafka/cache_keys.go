package kafka

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/survey"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
	"golang.org/x/net/http/httpguts"
	"net/http"
)

// CacheConnection is the page cache's keys that belong to a cluster.
type CacheConnection struct {
	PageCacheBytes ByteSize       `key:"pageCacheBytes,open" min:"1Mi" help:"The size of each broker's page cache, such as '24Gi' or '8G'. Turns on the model that splits lag into cached reads and disk reads."`
	PageCacheAgent AgentAddresses `key:"pageCacheAgent" help:"Where the agents listen: a port on each broker's advertised host ('9190'), or a list by broker id ('0=kafka-0:9190,1=kafka-1:9190'). Turns on the exact split."`

	PageCacheQuery    string                    `key:"pageCacheQuery" help:"A PromQL query for the bytes of each broker's page cache: one series for each, with its id in the label 'broker'. Turns on the model, and needs 'pageCachePrometheus'."`
	Prometheus        string                    `key:"pageCachePrometheus" example:"https://broker.invalid|http://broker.invalid" help:"The URL before '/api/v1/query'. It may hold a name and a password."`
	PrometheusHeaders map[string]scalers.Secret `key:"pageCachePrometheusHeaders" help:"Headers for it, written 'X-Scope-OrgID=a,Authorization=Bearer b'."`
	PrometheusCA      string                    `key:"pageCachePrometheusCA" help:"A CA of Prometheus to trust beside the system's, as PEM text."`

	AgentTLS  *scalers.Switch `key:"pageCacheAgentTLS" help:"'enable' uses TLS to the agents."`
	AgentCA   string          `key:"pageCacheAgentCA" help:"A CA of the agents to trust beside the system's, as PEM text."`
	AgentCert string          `key:"pageCacheAgentCert" help:"A client certificate for the agents, as PEM text."`
	AgentKey  scalers.Secret  `key:"pageCacheAgentKey" help:"Its key, as PEM text."`
}

func (c *CacheConnection) cacheOn() bool {
	return c.PageCacheBytes > 0 || c.PageCacheQuery != "" || c.PageCacheAgent.given()
}

// sizes returns where the model gets each broker's cache size.
func (c *CacheConnection) sizes() (survey.Sizes, error) {
	const others = "pageCachePrometheus,pageCachePrometheusHeaders,pageCachePrometheusCA"
	sizes := survey.Sizes{Fixed: int64(c.PageCacheBytes), Query: c.PageCacheQuery, Header: http.Header{}}
	if c.PageCacheQuery == "" && c.Prometheus == "" && len(c.PrometheusHeaders) == 0 && c.PrometheusCA == "" {
		return sizes, nil
	} else if c.PageCacheQuery == "" {
		return sizes, scalers.KeyErrorf(others, "need pageCacheQuery").Also("pageCacheQuery")
	}
	var err error
	if sizes.Endpoint, err = promql.Endpoint(c.Prometheus); err != nil {
		return sizes, scalers.KeyErrorf("pageCachePrometheus", "%w", err).Also("pageCacheQuery")
	}
	for name, value := range c.PrometheusHeaders {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value.Reveal()) {
			return sizes, scalers.KeyErrorf("pageCachePrometheusHeaders", "has an item that is not a valid HTTP header")
		}
		sizes.Header.Set(name, value.Reveal())
	}
	if sizes.TLS, err = (scalers.TLS{Enabled: new(scalers.Switch(true)), CA: c.PrometheusCA}).Config(true); err != nil {
		return sizes, scalers.KeyErrorf("pageCachePrometheusCA", "%w", err)
	}
	return sizes, nil
}

func (c *CacheConnection) agentTLS() scalers.TLS {
	return scalers.TLS{Enabled: c.AgentTLS, CA: c.AgentCA, Cert: c.AgentCert, Key: c.AgentKey}
}

const agentCertificateKeys = "pageCacheAgentCA,pageCacheAgentCert,pageCacheAgentKey"

func (c *CacheConnection) checkCache() error {
	_, err := c.sizes()
	return errors.Join(err, c.checkAgents())
}

func (c *CacheConnection) checkAgents() error {
	keys := c.agentTLS()
	switch {
	case keys == scalers.TLS{}:
		return nil
	case !c.PageCacheAgent.given():
		return scalers.KeyErrorf("pageCacheAgentTLS,"+agentCertificateKeys, "need pageCacheAgent").Also("pageCacheAgent")
	case keys.Enabled == nil:
		return scalers.KeyErrorf("pageCacheAgentTLS", "set it to enable to use the agent's CA, certificate and key, or to disable to leave them unused")
	}
	if _, err := keys.Config(false); err != nil {
		return scalers.KeyErrorf(agentCertificateKeys, "%w", err).Also("pageCacheAgentTLS")
	}
	return nil
}

// CacheConfig is the page cache's keys that belong to a trigger.
type CacheConfig struct {
	EvictionMargin           time.Duration `key:"evictionMargin" default:"2m" min:"0s" max:"24h" help:"How far clear of eviction to stay. '0' turns that rule off."`
	DiskLagWeight            float64       `key:"diskLagWeight" default:"2" min:"1" max:"1000" help:"How many cached records one on disk counts for. '1' turns that rule off."`
	MaxCatchUpBytesPerSecond ByteSize      `key:"maxCatchUpBytesPerSecond" min:"1Ki" help:"The budget for all groups' disk reads on one broker, such as '100Mi'."`
}

// applyCache checks the keys, and sets them on the source.
func (c CacheConfig) applyCache(conn Connection, s *source) error {
	switch {
	case !conn.cacheOn() && c == CacheConfig{EvictionMargin: 2 * time.Minute, DiskLagWeight: 2}:
		return nil
	case !conn.cacheOn():
		return scalers.KeyErrorf("evictionMargin,diskLagWeight,maxCatchUpBytesPerSecond", "need pageCacheBytes, pageCacheQuery or pageCacheAgent").
			Also("pageCacheBytes,pageCacheQuery,pageCacheAgent")
	case c.EvictionMargin > 0 && c.EvictionMargin < time.Second:
		return scalers.KeyErrorf("evictionMargin", "is %v, but must be 0 or at least 1s; a bare number is milliseconds", c.EvictionMargin)
	}
	s.cache = &pagecache.Rules{EvictionMargin: c.EvictionMargin, DiskLagWeight: c.DiskLagWeight, MaxCatchUpBytesPerSecond: float64(c.MaxCatchUpBytesPerSecond)}
	return nil
}

// A ByteSize is a number of bytes, written as in Kubernetes: 24Gi, 500M or 1048576.
type ByteSize int64

var byteSize = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?(?:[eE]\+?[0-9]+)?) ?(?:([kKMGTP])(i?))?B?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *ByteSize) UnmarshalText(text []byte) error {
	match := byteSize.FindStringSubmatch(string(text))
	if match == nil {
		return errors.New("must be a size, such as 24Gi or 500M")
	}
	size, err := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		step := 1000.0
		if match[3] == "i" {
			step = 1024
		}
		for range strings.Index("KMGTP", strings.ToUpper(match[2])) + 1 {
			size *= step
		}
	}
	if err != nil || size > 1<<60 {
		return errors.New("is too large")
	}
	*b = ByteSize(size)
	return nil
}

// AgentAddresses says where each broker's agent listens.
type AgentAddresses struct {
	// Port, if set, is the port on each broker's own host.
	Port     string
	ByBroker map[int32]string
}

func (a AgentAddresses) given() bool { return a.Port != "" || len(a.ByBroker) > 0 }

// UnmarshalText reads a port, or a list such as 0=kafka-0:9190,1=kafka-1:9190.
func (a *AgentAddresses) UnmarshalText(text []byte) error {
	if kit.IsAddress("broker:" + string(text)) {
		a.Port = string(text)
		return nil
	}
	wrong := errors.New("must be a port, such as 9190, or a list by broker id, such as 0=kafka-0:9190,1=kafka-1:9190")
	a.ByBroker = map[int32]string{}
	for item := range strings.SplitSeq(string(text), ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, address, _ := strings.Cut(item, "=")
		address = strings.TrimSpace(address)
		id, err := strconv.ParseUint(strings.TrimSpace(name), 10, 31)
		if err != nil || !kit.IsAddress(address) {
			return wrong
		}
		if _, repeated := a.ByBroker[int32(id)]; repeated {
			return fmt.Errorf("names broker %d twice", id)
		}
		a.ByBroker[int32(id)] = address
	}
	if len(a.ByBroker) == 0 {
		return wrong
	}
	return nil
}

// of returns the address of a broker's agent, or "" if none is listed.
func (a AgentAddresses) of(id int32, brokerAddress string) string {
	if host, _, err := net.SplitHostPort(brokerAddress); a.Port != "" && err == nil {
		return net.JoinHostPort(host, a.Port)
	}
	return a.ByBroker[id]
}
