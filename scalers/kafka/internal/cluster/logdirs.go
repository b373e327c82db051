package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrMayNotDescribe is a refusal of LogSizes.
var ErrMayNotDescribe = errors.New("the login lacks the Describe permission on the cluster, which the model needs for DescribeLogDirs")

// LogSizes returns the bytes of each of the broker's replicas, and when it was asked.
func (b *Broker) LogSizes(ctx context.Context) (map[Key]int64, time.Time, error) {
	type timed struct {
		*kmsg.DescribeLogDirsResponse
		at time.Time
	}
	reply, err := ask(ctx, b, func(l *brokerConn) (reply timed, err error) {
		reply.at = time.Now()
		reply.DescribeLogDirsResponse, err = send[*kmsg.DescribeLogDirsResponse](l, &kmsg.DescribeLogDirsRequest{})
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
