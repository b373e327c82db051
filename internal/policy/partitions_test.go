package policy

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestUsefulCounts(t *testing.T) {
	for name, c := range map[string]struct {
		assignor scalers.Assignor
		// topics has each one's partitions, which are evenly loaded.
		topics     []int
		perReplica int
		arrivals   float64
		replicas   int
	}{
		"two partitions each":                                 {scalers.Ranges, []int{12}, 1, 50, 6},
		"no count between helps":                              {scalers.Ranges, []int{12}, 1, 70, 12},
		"balanced is the same":                                {scalers.Balanced, []int{12}, 1, 70, 12},
		"range gives the first members more of every topic":   {scalers.Ranges, []int{4, 4, 4}, 1, 26, 4},
		"balanced shares all topics":                          {scalers.Balanced, []int{4, 4, 4}, 1, 26, 3},
		"range has no use for more than a topic's partitions": {scalers.Ranges, []int{4, 4, 4}, 1, 100, 4},
		"several consumers in a replica":                      {scalers.Ranges, []int{24}, 4, 36, 6},
		"very many":                                           {scalers.Ranges, []int{10_000}, 1, 20_000, 2500},
	} {
		s, e := scalers.Sample{Assignor: c.assignor}, estimate.Estimate{
			Arrivals: scalers.Known(estimate.Figure{Value: c.arrivals}),
			Rate:     estimate.Rate{Basis: estimate.Given, Figure: estimate.Figure{Value: 10}, Tried: 10},
		}
		for topic, partitions := range c.topics {
			s.Partitions = append(s.Partitions, slices.Repeat([]scalers.Partition{{Topic: strconv.Itoa(topic)}}, partitions)...)
		}
		e.Partitions = slices.Repeat([]estimate.Partition{{Share: 1 / float64(len(s.Partitions)), Owner: -1}}, len(s.Partitions))
		p := policyFor(t, Settings{TargetDrainTime: time.Minute, ReplicaRate: 10, ConsumersPerReplica: c.perReplica}, lag)
		assert.Equal(t, c.replicas, p.drain(&Decision{}, s, e), name)
	}
}
