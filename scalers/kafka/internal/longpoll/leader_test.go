package longpoll

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

func TestALeaderFillsOnePollAndThenSpreadsWholeTopics(t *testing.T) {
	const partitions = 7
	closed := cluster.New(nil, nil, cluster.SASL{}, nil, slog.New(slog.DiscardHandler))
	closed.Close() // so that no lane runs
	w, sub := newLeaderPoller(New(closed), "broker"), &subscription{waiter: &Waiter{}}
	var holds []*partitionWait
	watch := func(topics int) {
		for range topics {
			topic := fmt.Sprint("topic-", len(holds))
			for id := range int32(partitions) {
				h := &partitionWait{subscription: sub, Position: cluster.Position{Key: cluster.Key{Topic: topic, Partition: id}}}
				w.add(h)
				holds = append(holds, h)
				assert.Same(t, w.watches[cluster.Key{Topic: topic}].home, w.watches[h.Key].home)
			}
		}
	}
	watch(pollSize / partitions)
	assert.Equal(t, len(holds), w.steady[0].members, "a small cluster needs one socket")

	watch(4 * pollSize / partitions)
	for _, l := range w.steady {
		assert.InDelta(t, len(holds)/steadyPolls, l.members, partitions)
	}
	for _, h := range holds {
		h.release()
	}
	for _, l := range w.steady {
		assert.Zero(t, l.members)
	}
}
