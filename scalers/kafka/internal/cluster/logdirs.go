package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrMayNotDescribe is a refusal of LogSizes.
var ErrMayNotDescribe = errors.New("the login lacks the Describe permission on the cluster, which gives the logs' sizes")

// LogSizes returns the bytes of some of the broker's replicas, or of all for nil, and when it was asked.
func (b *Broker) LogSizes(ctx context.Context, partitions []Key) (map[Key]int64, time.Time, error) {
	request := &kmsg.DescribeLogDirsRequest{}
	for _, k := range slices.Compact(slices.SortedFunc(slices.Values(partitions), Key.compare)) {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != k.Topic {
			request.Topics = append(request.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: k.Topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, k.Partition)
	}
	type timed struct {
		*kmsg.DescribeLogDirsResponse
		at time.Time
	}
	reply, err := ask(ctx, b, func(l *brokerConn) (reply timed, err error) {
		reply.at = time.Now()
		reply.DescribeLogDirsResponse, err = send[*kmsg.DescribeLogDirsResponse](l, request)
		return reply, err
	})
	if err != nil {
		return nil, reply.at, fmt.Errorf("DescribeLogDirs: %w", err)
	}
	switch code := sarama.KError(reply.ErrorCode); {
	// Before Kafka 3.2 a refusal is only an empty list.
	case code == sarama.ErrClusterAuthorizationFailed, code == sarama.ErrNoError && len(reply.Dirs) == 0:
		return nil, reply.at, ErrMayNotDescribe
	case code != sarama.ErrNoError:
		return nil, reply.at, fmt.Errorf("DescribeLogDirs on broker %s: %w", b.Address, code)
	}
	sizes := map[Key]int64{}
	for _, dir := range reply.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				if !p.IsFuture {
					sizes[Key{t.Topic, p.Partition}] = p.Size
				}
			}
		}
	}
	return sizes, reply.at, nil
}
