package kafka

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// idlePoll is how often an idle trigger is read where push is not permitted. On
// three brokers it keeps a cluster's requests under 600 a minute.
const idlePoll = 1500 * time.Millisecond

// maxGroupBytes is the longest string that the protocol can carry.
const maxGroupBytes = 1<<15 - 1

var versionNumber = regexp.MustCompile(`^\d+(\.\d+){1,3}$`)

// Config is the keys that say which lag to measure and how to scale on it.
type Config struct {
	ConsumerGroup       string   `key:"consumerGroup,required" help:"The group to measure."`
	Topics              []string `key:"topic" help:"A topic, or a list of them. Without it or 'topicPattern', the topics that the group reads."`
	TopicPattern        Pattern  `key:"topicPattern" help:"A regular expression for the topics' whole names, such as 'orders-.*'."`
	PartitionLimitation Ranges   `key:"partitionLimitation" help:"The partitions to count in each topic, such as '1,4-6'. Needs 'topic' or 'topicPattern'."`

	LagThreshold           float64 `key:"lagThreshold" default:"10" above:"0" help:"The lag for one replica."`
	ActivationLagThreshold float64 `key:"activationLagThreshold" default:"0" min:"0" help:"The lag above which the workload wakes."`

	OffsetResetPolicy          string        `key:"offsetResetPolicy" default:"latest" enum:"latest,earliest" help:"Match the consumers' 'auto.offset.reset'. A share group's is read from the broker."`
	ScaleToZeroOnInvalidOffset bool          `key:"scaleToZeroOnInvalidOffset" default:"false" help:"Under 'latest', allows zero replicas while a partition has no usable commit. Records that arrive there meanwhile are skipped."`
	IsolationLevel             string        `key:"isolationLevel" default:"read_uncommitted" enum:"read_uncommitted,read_committed" help:"'read_committed' leaves out what is in or behind an open transaction."`
	ExcludePersistentLag       bool          `key:"excludePersistentLag" default:"false" help:"Leaves out partitions whose commit is stuck. They still keep the workload awake."`
	PersistentLagWindow        time.Duration `key:"persistentLagWindow" default:"5m" min:"1s" help:"How long a commit must stand still, with consumers attached, to be stuck."`

	AllowIdleConsumers       bool `key:"allowIdleConsumers" default:"false" help:"Allows more replicas than partitions."`
	LimitToPartitionsWithLag bool `key:"limitToPartitionsWithLag" default:"false" help:"At most one replica for each partition that has lag. Needs 'topic' or 'topicPattern', and conflicts with 'allowIdleConsumers' and 'ensureEvenDistributionOfPartitions'."`
	EnsureEvenDistribution   bool `key:"ensureEvenDistributionOfPartitions" default:"false" help:"Rounds replicas up to a divisor of the partition count. Needs 'topic' or 'topicPattern'."`

	// These two tune the built-in's client. Ours loads only the topics that it
	// needs and agrees on versions with each broker, which serves every value.
	FullMetadata bool   `key:"fullMetadata" default:"true" help:"Changes nothing: only the topics in use are loaded."`
	Version      string `key:"version" help:"Changes nothing: versions are agreed with each broker."`

	RemoteConfig
	CacheConfig
}

// Trigger implements scalers.Config.
func (c Config) Trigger(conn Connection) (scalers.Trigger, error) {
	s := &source{
		group: c.ConsumerGroup, selection: c.selection(), only: c.PartitionLimitation, remote: c.RemoteConfig,
		rules: rules{
			earliest:      c.OffsetResetPolicy == "earliest",
			mayMiss:       c.ScaleToZeroOnInvalidOffset,
			readCommitted: c.IsolationLevel == "read_committed",
			uncapped:      c.AllowIdleConsumers && !c.EnsureEvenDistribution,
			capToLagging:  c.LimitToPartitionsWithLag,
			even:          c.EnsureEvenDistribution,
		},
	}
	if c.ExcludePersistentLag {
		s.stuckAfter = c.PersistentLagWindow
	}
	trigger := scalers.Trigger{
		Source:   s,
		Metrics:  []scalers.Metric{{Name: "kafka-lag", Target: c.LagThreshold, Activation: c.ActivationLagThreshold}},
		Rates:    true,
		IdlePoll: idlePoll,
	}
	err := errors.Join(c.check(), c.applyCache(conn, s))
	return trigger, err
}

func (c Config) selection() selection {
	s := selection{named: slices.Compact(slices.Sorted(slices.Values(c.Topics)))}
	if c.TopicPattern.whole != nil {
		s.pattern = new(c.TopicPattern)
	}
	return s
}

func (c Config) check() error {
	var errs []error
	refuse := func(wrong bool, keys, others, format string, args ...any) {
		if wrong {
			errs = append(errs, scalers.KeyErrorf(keys, format, args...).Also(others))
		}
	}
	refuse(len(c.ConsumerGroup) > maxGroupBytes, "consumerGroup", "", "is longer than %d bytes", maxGroupBytes)
	if i := slices.IndexFunc(c.Topics, func(name string) bool { return !cluster.TopicName.MatchString(name) }); i >= 0 {
		refuse(true, "topic", "", "%s is not a topic's name: up to 249 letters, digits, '.', '_' and '-'; a regular expression goes in topicPattern", cluster.Quote(c.Topics[i]))
	}
	topics := c.selection()
	refuse(topics.named != nil && topics.pattern != nil, "topicPattern", "topic", "conflicts with topic; keep one")
	refuse(c.Version != "" && !versionNumber.MatchString(c.Version), "version", "", "%s is not a Kafka version, such as 3.9.0", cluster.Quote(c.Version))
	refuse(!topics.given() && c.PartitionLimitation != nil, "partitionLimitation", "topic,topicPattern", "needs topic or topicPattern")
	refuse(!topics.given() && c.LimitToPartitionsWithLag, "limitToPartitionsWithLag", "topic,topicPattern", "needs topic or topicPattern")
	refuse(!topics.given() && c.EnsureEvenDistribution, "ensureEvenDistributionOfPartitions", "topic,topicPattern", "needs topic or topicPattern")
	refuse(c.LimitToPartitionsWithLag && c.AllowIdleConsumers, "limitToPartitionsWithLag", "allowIdleConsumers",
		"conflicts with allowIdleConsumers; keep one")
	refuse(c.LimitToPartitionsWithLag && c.EnsureEvenDistribution, "limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions",
		"conflicts with ensureEvenDistributionOfPartitions; keep one")
	return errors.Join(errs...)
}
