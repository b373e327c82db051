package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchedFindCoordinator is the version, from Kafka 3.0, at which one request takes many groups.
const batchedFindCoordinator = 4

// A Coordinator is the address of a group's, or why there is none.
type Coordinator struct {
	Address string
	Err     error
	// Moved says that Err may pass by the next try.
	Moved bool
}

// FindCoordinators has a result for each of the groups.
func (c *Cluster) FindCoordinators(ctx context.Context, groups []string) map[string]Coordinator {
	partial, err := askAny(ctx, c, len(groups), func(l *brokerConn) (map[string]Coordinator, error) { return l.findCoordinators(groups) })
	found := make(map[string]Coordinator, len(groups))
	for _, group := range groups {
		if at, ok := partial[group]; ok {
			found[group] = at
		} else {
			found[group] = Coordinator{Err: cmp.Or(err, fmt.Errorf("group %s: its coordinator is missing from the broker's reply", Quote(group)))}
		}
	}
	return found
}

// findCoordinators returns what it found before an error too.
func (l *brokerConn) findCoordinators(groups []string) (map[string]Coordinator, error) {
	var requests []kmsg.Request
	if l.supports(kmsg.FindCoordinator, batchedFindCoordinator) {
		requests = append(requests, &kmsg.FindCoordinatorRequest{CoordinatorKeys: groups})
	} else {
		for _, group := range groups {
			requests = append(requests, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
		}
	}
	replies, err := l.exchange(requests...)
	found := make(map[string]Coordinator, len(groups))
	for i, answer := range replies {
		reply := answer.(*kmsg.FindCoordinatorResponse)
		if reply.Version < batchedFindCoordinator {
			found[groups[i]] = coordinator(groups[i], reply.Host, reply.Port, reply.ErrorCode)
		}
		for _, c := range reply.Coordinators {
			found[c.Key] = coordinator(c.Key, c.Host, c.Port, c.ErrorCode)
		}
	}
	return found, err
}

func coordinator(group, host string, port int32, errorCode int16) Coordinator {
	if code := sarama.KError(errorCode); code != sarama.ErrNoError {
		return Coordinator{Err: groupError(group, code), Moved: coordinatorMoved(code)}
	}
	return Coordinator{Address: joinAddress(host, port)}
}

func groupError(group string, code sarama.KError) error {
	if code == sarama.ErrGroupAuthorizationFailed {
		return fmt.Errorf("group %s: the login lacks the Describe permission", Quote(group))
	}
	return fmt.Errorf("group %s: %w", Quote(group), code)
}

// coordinatorMoved reports whether code calls for finding the coordinator again.
func coordinatorMoved(code sarama.KError) bool {
	return code == sarama.ErrNotCoordinatorForConsumer || code == sarama.ErrConsumerCoordinatorNotAvailable ||
		code == sarama.ErrOffsetsLoadInProgress
}
