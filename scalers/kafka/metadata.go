package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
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
)

// A topic is one version of a topic's metadata. It is replaced when that changes.
type topic struct {
	name string
	// id is zero before Kafka 2.8.
	id [16]byte
	// partitions is indexed by partition id.
	partitions []partition
	// unreadable is set while the login is known to lack the Read permission.
	unreadable atomic.Bool
}

type partition struct {
	name     string // topic/id
	id       int32
	leaderID int32
	leader   *broker // nil while there is none
	epoch    int32
}

type topicEntry struct {
	topic                 *topic
	loaded, used, checked time.Time
}

// A lookup is a topic, or why there is none.
type lookup struct {
	topic *topic
	err   error
}

// cached returns a topic's metadata, or nil if it must be loaded.
func (c *cluster) cached(name string, now time.Time) *topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.topics[name]
	if entry == nil || now.Sub(entry.loaded) > topicLife {
		return nil
	}
	entry.used = now
	return entry.topic
}

// doubt has the topic loaded again before its next use.
func (c *cluster) doubt(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.topics[name]; entry != nil {
		entry.loaded = time.Time{}
	}
}

// denyRead records that a Fetch of the topic was not permitted.
func (c *cluster) denyRead(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.topics[name]; entry != nil {
		entry.topic.unreadable.Store(true)
		entry.checked = time.Now()
	}
}

// refreshIfDue drops the topics that are out of use, and loads the others again
// in the background.
func (c *cluster) refreshIfDue(now time.Time) {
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
			wait += time.Duration(len(entry.topic.partitions)) * refreshPerPartition
		}
		c.refreshAt = now.Add(min(wait, refreshMax))
	}
	c.mu.Unlock()
	if len(names) == 0 {
		return
	}
	c.background(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, scalers.DefaultTimeout)
		defer cancel()
		if _, err := c.load(ctx, names); err != nil {
			c.log.Debug("refreshing topics failed", "error", err)
		}
	})
}

// metadata asks any broker about the named topics, or about all for nil, and
// takes note of the brokers in the reply. It never creates a topic.
func (c *cluster) metadata(ctx context.Context, names []string, permissions bool) (*kmsg.MetadataResponse, error) {
	var topics []kmsg.MetadataRequestTopic
	if names != nil {
		topics = make([]kmsg.MetadataRequestTopic, len(names))
	}
	for i := range names {
		topics[i].Topic = &names[i]
	}
	reply, err := askAny(ctx, c, len(names), func(l *link) (*kmsg.MetadataResponse, error) {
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

// load asks for the named topics and keeps them. It has a result for each name.
func (c *cluster) load(ctx context.Context, names []string) (map[string]lookup, error) {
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

	found := make(map[string]lookup, len(names))
	for _, name := range names {
		found[name] = lookup{}
	}
	for i, t := range reply.Topics {
		if _, asked := found[*t.Topic]; asked {
			found[*t.Topic] = c.store(&reply.Topics[i], now, permissions)
		}
	}
	for name, result := range found {
		if result.topic == nil && result.err == nil {
			found[name] = lookup{err: fmt.Errorf("topic %q is missing from the broker's reply", name)}
		}
	}
	return found, nil
}

func (c *cluster) store(reply *kmsg.MetadataResponseTopic, now time.Time, permissions bool) lookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := checkTopic(reply); err != nil {
		delete(c.topics, *reply.Topic)
		return lookup{err: err}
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
		entry.topic.unreadable.Store(old.unreadable.Load())
	}
	entry.loaded = now
	if permissions {
		// A broker that does not report permissions grants none, not even the Describe that we just used.
		may := func(op sarama.AclOperation) bool { return reply.AuthorizedOperations&(1<<op) != 0 }
		entry.topic.unreadable.Store(may(sarama.AclOperationDescribe) && !may(sarama.AclOperationRead))
		entry.checked = now
	}
	return lookup{topic: entry.topic}
}

// checkTopic sorts the partitions, and returns why the metadata is unusable, if it is.
func checkTopic(t *kmsg.MetadataResponseTopic) error {
	name := *t.Topic
	switch code := sarama.KError(t.ErrorCode); {
	case code == sarama.ErrUnknownTopicOrPartition:
		return missingTopicError(name)
	case code == sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("topic %q: %w", name, errTopicDenied)
	case code != sarama.ErrNoError:
		return fmt.Errorf("topic %q: %w", name, code)
	case len(t.Partitions) == 0:
		return fmt.Errorf("topic %q has no partitions yet", name)
	case len(t.Partitions) > maxPartitions:
		return fmt.Errorf("topic %q has %d partitions, over the limit of %d", name, len(t.Partitions), maxPartitions)
	}
	slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for i, p := range t.Partitions {
		if int(p.Partition) != i {
			return fmt.Errorf("topic %q: partition %d is missing from the broker's metadata", name, i)
		}
	}
	return nil
}

var errTopicDenied = errors.New("the login lacks the Describe permission")

type missingTopicError string

func (name missingTopicError) Error() string {
	return fmt.Sprintf("topic %q does not exist", string(name))
}

// supersedesLocked reports whether reply differs from what we have. An older
// view, from a broker that has fallen behind, counts only once ours has failed.
func (c *cluster) supersedesLocked(reply *kmsg.MetadataResponseTopic, old *topic) bool {
	differs := reply.TopicID != old.id || len(reply.Partitions) != len(old.partitions)
	sameTopic := reply.TopicID == old.id && old.id != [16]byte{}
	older := false
	for i, p := range reply.Partitions[:min(len(reply.Partitions), len(old.partitions))] {
		was := old.partitions[i]
		// Losing a leader is news at any epoch.
		if was.leader != c.byID[was.leaderID] {
			return true
		}
		older = older || sameTopic && p.LeaderEpoch < was.epoch
		differs = differs || p.Leader != was.leaderID || p.LeaderEpoch != was.epoch
	}
	return differs && (!older || c.topics[old.name].loaded.IsZero())
}

func (c *cluster) newTopicLocked(reply *kmsg.MetadataResponseTopic) *topic {
	t := &topic{name: *reply.Topic, id: reply.TopicID, partitions: make([]partition, len(reply.Partitions))}
	for i, p := range reply.Partitions {
		t.partitions[i] = partition{
			name: t.name + "/" + strconv.Itoa(i), id: p.Partition,
			leaderID: p.Leader, leader: c.byID[p.Leader], epoch: p.LeaderEpoch,
		}
	}
	return t
}
