package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Topics are loaded again in the background, to notice new partitions: every
	// refreshBase, and less often by refreshPerPartition, up to refreshMax.
	refreshBase         = 4 * time.Second
	refreshPerPartition = 500 * time.Microsecond
	refreshMax          = 30 * time.Second
	// topicLife is how long a topic's metadata serves, and is kept without use.
	topicLife = time.Minute
	// permissionLife is how long an answer about the Read permission is trusted.
	permissionLife = 5 * time.Minute
	// maxBrokers is more than any cluster has.
	maxBrokers = 10_000
	// MaxPartitions is the most that one trigger may count.
	MaxPartitions = 100_000
	// MaxTopics follows, as every topic has a partition.
	MaxTopics = MaxPartitions
)

// TopicName matches the names that Kafka allows.
var TopicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// A Topic is one version of a topic's metadata. It is replaced when that changes.
type Topic struct {
	Name string
	// ID is zero before Kafka 2.8.
	ID [16]byte
	// Partitions is indexed by partition id.
	Partitions []Partition
	// Unreadable is set while the login is known to lack the Read permission.
	Unreadable atomic.Bool
	// Retention is nil until LoadRetention has asked.
	Retention atomic.Pointer[Retention]
}

// A Partition is one log of a Topic.
type Partition struct {
	Name     string // topic/ID
	ID       int32
	LeaderID int32
	Leader   *Broker // nil while there is none
	epoch    int32
}

type topicEntry struct {
	topic                 *Topic
	loaded, used, checked time.Time
}

// A Lookup is a topic, or why there is none.
type Lookup struct {
	Topic *Topic
	Err   error
}

// Cached returns a topic's metadata, or nil if it must be loaded.
func (c *Cluster) Cached(name string, now time.Time) *Topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.topics[name]
	if entry == nil || now.Sub(entry.loaded) > topicLife {
		return nil
	}
	entry.used = now
	return entry.topic
}

// Invalidate has the topic loaded again before its next use.
func (c *Cluster) Invalidate(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.topics[name]; entry != nil {
		entry.loaded = time.Time{}
	}
}

// denyRead records that a Fetch of the topic was not permitted.
func (c *Cluster) denyRead(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.topics[name]; entry != nil {
		entry.topic.Unreadable.Store(true)
		entry.checked = time.Now()
	}
}

// RefreshIfDue drops the topics that are out of use, and loads the others again
// in the background.
func (c *Cluster) RefreshIfDue(now time.Time) {
	c.relistIfDue(now)
	c.mu.Lock()
	var names []string
	if now.After(c.refreshAt) {
		wait := refreshBase
		for name, entry := range c.topics {
			if now.Sub(entry.used) > topicLife {
				delete(c.topics, name)
				continue
			}
			names = append(names, name)
			wait += time.Duration(len(entry.topic.Partitions)) * refreshPerPartition
		}
		c.refreshAt = now.Add(min(wait, refreshMax))
	}
	c.mu.Unlock()
	if len(names) == 0 {
		return
	}
	c.refresh(func(ctx context.Context) error {
		_, err := c.Load(ctx, names)
		return err
	})
}

// metadata asks any broker about the named topics, or about all for nil, and
// takes note of the brokers in the reply. It never creates a topic.
func (c *Cluster) metadata(ctx context.Context, names []string, permissions bool) (*kmsg.MetadataResponse, error) {
	var topics []kmsg.MetadataRequestTopic
	if names != nil {
		topics = make([]kmsg.MetadataRequestTopic, len(names))
	}
	for i := range names {
		topics[i].Topic = &names[i]
	}
	reply, err := askAny(ctx, c, len(names), func(l *brokerConn) (*kmsg.MetadataResponse, error) {
		reply, err := send[*kmsg.MetadataResponse](l, &kmsg.MetadataRequest{Topics: topics, IncludeTopicAuthorizedOperations: permissions})
		if err != nil {
			return nil, fmt.Errorf("asking for metadata (check sasl if the broker hung up): %w", err)
		}
		// A broker that is starting knows no topics either, which is not to say that they are gone.
		if len(reply.Brokers) == 0 {
			return nil, errors.New("it knows of no brokers yet")
		}
		if len(reply.Brokers) > maxBrokers {
			return nil, fmt.Errorf("it lists more than the limit of %d brokers", maxBrokers)
		}
		reply.Topics = slices.DeleteFunc(reply.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil })
		return reply, nil
	})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setBrokersLocked(reply.Brokers)
	return reply, nil
}

// Leaders returns the cluster's id, and the leader of each partition that we may describe.
func (c *Cluster) Leaders(ctx context.Context) (clusterID string, leaders map[Key]int32, err error) {
	reply, err := c.metadata(ctx, nil, false)
	if err != nil {
		return "", nil, err
	}
	leaders = map[Key]int32{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			leaders[Key{*t.Topic, p.Partition}] = p.Leader
		}
	}
	return *cmp.Or(reply.ClusterID, new("")), leaders, nil
}

// Load asks for the named topics and keeps them. It has a result for each name.
func (c *Cluster) Load(ctx context.Context, names []string) (map[string]Lookup, error) {
	now := time.Now()
	c.mu.Lock()
	permissions := slices.ContainsFunc(names, func(name string) bool {
		return c.topics[name] == nil || now.Sub(c.topics[name].checked) > permissionLife
	})
	c.mu.Unlock()
	reply, err := c.metadata(ctx, names, permissions)
	if err != nil {
		return nil, err
	}

	found := make(map[string]Lookup, len(names))
	for _, name := range names {
		found[name] = Lookup{}
	}
	for i, t := range reply.Topics {
		if _, asked := found[*t.Topic]; asked {
			found[*t.Topic] = c.store(&reply.Topics[i], now, permissions)
		}
	}
	for name, result := range found {
		if result.Topic == nil && result.Err == nil {
			found[name] = Lookup{Err: fmt.Errorf("topic %q is missing from the broker's reply", name)}
		}
	}
	return found, nil
}

func (c *Cluster) store(reply *kmsg.MetadataResponseTopic, now time.Time, permissions bool) Lookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := checkTopic(reply); err != nil {
		delete(c.topics, *reply.Topic)
		return Lookup{Err: err}
	}
	entry := c.topics[*reply.Topic]
	if entry == nil {
		entry = &topicEntry{used: now}
		c.topics[*reply.Topic] = entry
	}
	if old := entry.topic; old == nil {
		entry.topic = c.newTopicLocked(reply)
	} else if c.supersedesLocked(reply, old) {
		entry.topic = c.newTopicLocked(reply)
		entry.topic.Unreadable.Store(old.Unreadable.Load())
		if entry.topic.ID == old.ID {
			entry.topic.Retention.Store(old.Retention.Load())
		}
	}
	entry.loaded = now
	if permissions {
		// A broker that does not report permissions grants none, not even the Describe that we just used.
		may := func(op sarama.AclOperation) bool { return reply.AuthorizedOperations&(1<<op) != 0 }
		entry.topic.Unreadable.Store(may(sarama.AclOperationDescribe) && !may(sarama.AclOperationRead))
		entry.checked = now
	}
	return Lookup{Topic: entry.topic}
}

// checkTopic sorts the partitions, and returns why the metadata is unusable, if it is.
func checkTopic(t *kmsg.MetadataResponseTopic) error {
	name := *t.Topic
	switch code := sarama.KError(t.ErrorCode); {
	case code == sarama.ErrUnknownTopicOrPartition:
		return MissingTopicError(name)
	case code == sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("topic %q: %w", name, ErrTopicDenied)
	case code != sarama.ErrNoError:
		return fmt.Errorf("topic %q: %w", name, code)
	case len(t.Partitions) == 0:
		return fmt.Errorf("topic %q has no partitions yet", name)
	case len(t.Partitions) > MaxPartitions:
		return fmt.Errorf("topic %q has %d partitions, over the limit of %d", name, len(t.Partitions), MaxPartitions)
	}
	slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for i, p := range t.Partitions {
		if int(p.Partition) != i {
			return fmt.Errorf("topic %q: partition %d is missing from the broker's metadata", name, i)
		}
	}
	return nil
}

// ErrTopicDenied is the Lookup of a topic that the login may not describe.
var ErrTopicDenied = errors.New("the login lacks the Describe permission")

// A MissingTopicError is the Lookup of a topic that does not exist.
type MissingTopicError string

func (name MissingTopicError) Error() string {
	return fmt.Sprintf("topic %q does not exist", string(name))
}

// supersedesLocked reports whether reply differs from what we have. An older
// view, from a broker that has fallen behind, counts only once ours has failed.
func (c *Cluster) supersedesLocked(reply *kmsg.MetadataResponseTopic, old *Topic) bool {
	differs := reply.TopicID != old.ID || len(reply.Partitions) != len(old.Partitions)
	sameTopic := reply.TopicID == old.ID && old.ID != [16]byte{}
	older := false
	for i, p := range reply.Partitions[:min(len(reply.Partitions), len(old.Partitions))] {
		was := old.Partitions[i]
		// Losing a leader is news at any epoch.
		if was.Leader != c.byID[was.LeaderID] {
			return true
		}
		older = older || sameTopic && p.LeaderEpoch < was.epoch
		differs = differs || p.Leader != was.LeaderID || p.LeaderEpoch != was.epoch
	}
	return differs && (!older || c.topics[old.Name].loaded.IsZero())
}

func (c *Cluster) newTopicLocked(reply *kmsg.MetadataResponseTopic) *Topic {
	t := &Topic{Name: *reply.Topic, ID: reply.TopicID, Partitions: make([]Partition, len(reply.Partitions))}
	for i, p := range reply.Partitions {
		t.Partitions[i] = Partition{
			Name: t.Name + "/" + strconv.Itoa(i), ID: p.Partition,
			LeaderID: p.Leader, Leader: c.byID[p.Leader], epoch: p.LeaderEpoch,
		}
	}
	return t
}
