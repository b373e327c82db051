package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// retentionLife is how long a topic's settings serve.
const retentionLife = 30 * time.Second

var errConfigsDenied = errors.New("the login lacks the DescribeConfigs permission on it")

// Retention is a topic's settings for how long it keeps records.
type Retention struct {
	// Kept is for all tiers together, and Local for the broker's own disk if the topic is Tiered.
	Kept, Local Limits
	Tiered      bool
	// Err is why the settings are not known.
	Err error
	at  time.Time
}

// Limits are a partition's. A zero field is no limit.
type Limits struct{ Seconds, Bytes float64 }

// Due reports whether the settings, which may be nil, should be loaded. All topics fall due
// together, so that they share a request. Refusals are repeated less often, as brokers log each one.
func (r *Retention) Due(now time.Time) bool {
	if r != nil && errors.Is(r.Err, errConfigsDenied) {
		return r.at.Before(now.Truncate(permissionLife))
	}
	return r == nil || r.at.Before(now.Truncate(retentionLife))
}

// LoadRetention sets each topic's Retention. After a failure, the settings that were known stay.
func (c *Cluster) LoadRetention(ctx context.Context, topics []*Topic) {
	if len(topics) == 0 {
		return
	}
	names := []string{"cleanup.policy", "retention.ms", "retention.bytes", "remote.storage.enable", "local.retention.ms", "local.retention.bytes"}
	var resources []kmsg.DescribeConfigsRequestResource
	found, now := map[string]Retention{}, time.Now()
	for _, t := range topics {
		if _, asked := found[t.Name]; !asked {
			found[t.Name] = Retention{Err: errors.New("it is missing from the reply to DescribeConfigs")}
			resources = append(resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name, ConfigNames: names})
		}
	}
	reply, err := askAny(ctx, c, len(resources), func(l *brokerConn) (*kmsg.DescribeConfigsResponse, error) {
		if !l.supports(kmsg.DescribeConfigs, 0) {
			return &kmsg.DescribeConfigsResponse{}, nil
		}
		return send[*kmsg.DescribeConfigsResponse](l, &kmsg.DescribeConfigsRequest{Resources: resources})
	})
	if err == nil {
		for _, resource := range reply.Resources {
			found[resource.ResourceName] = retentionOf(resource)
		}
	}
	for _, t := range topics {
		r := found[t.Name]
		if old := t.Retention.Load(); err != nil && old != nil {
			r = *old
		} else if err != nil {
			r.Err = fmt.Errorf("DescribeConfigs: %w", err)
		}
		r.at = now
		t.Retention.Store(&r)
	}
}

func retentionOf(resource kmsg.DescribeConfigsResponseResource) (r Retention) {
	if r.Err = errorOf(resource.ErrorCode); errors.Is(r.Err, sarama.ErrTopicAuthorizationFailed) {
		r.Err = errConfigsDenied
	}
	values := map[string]string{}
	for _, c := range resource.Configs {
		if c.Value != nil {
			values[c.Name] = *c.Value
		}
	}
	if policy, ok := values["cleanup.policy"]; r.Err != nil || ok && !strings.Contains(policy, "delete") {
		return r
	}
	// limit is 0 for Kafka's -1, which is none, and same for its -2. Kafka's 0 keeps nothing.
	limit := func(name string, unit, same float64) float64 {
		switch n, err := strconv.ParseInt(values[name], 10, 64); {
		case n == -2:
			return same
		case err != nil || n < 0:
			return 0
		default:
			return float64(max(n, 1)) * unit
		}
	}
	r.Kept = Limits{limit("retention.ms", 1e-3, 0), limit("retention.bytes", 1, 0)}
	if r.Tiered = values["remote.storage.enable"] == "true"; r.Tiered {
		r.Local = Limits{limit("local.retention.ms", 1e-3, r.Kept.Seconds), limit("local.retention.bytes", 1, r.Kept.Bytes)}
	}
	return r
}
