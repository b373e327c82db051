package kafka

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

func committedOn(names ...string) cluster.Commits {
	var c cluster.Commits
	for _, name := range names {
		c = append(c, cluster.Commit{Position: cluster.Position{Key: cluster.Key{Topic: name}, Offset: 7}})
	}
	return c
}

func reads(names ...string) cluster.Members { return cluster.Members{Topics: names, AllTopics: true} }

func TestWhichTopicsCount(t *testing.T) {
	type step struct {
		after time.Duration
		cluster.Commits
		cluster.Members
		want string
	}
	ab, nobody := committedOn("a", "b"), cluster.Members{}
	for name, steps := range map[string][]step{
		"a replica's consumers leave one by one": {
			{0, ab, reads("a", "b"), "[a b]"}, {time.Hour, ab, reads("a"), "[a]"}, {time.Second, ab, nobody, "[a b]"},
		},
		"a new release drops a topic": {
			{0, ab, reads("a", "b"), "[a b]"}, {time.Second, ab, reads("a"), "[a]"}, {time.Minute, ab, reads("a"), "[a]"},
			{time.Second, ab, nobody, "[a]"}, {time.Hour, nil, nobody, "[a]"},
		},
		"a rebalance brings no old topic back, but a member does": {
			{0, ab, reads("a"), "[a]"}, {time.Second, ab, cluster.Members{Rebalancing: true}, "[a]"},
			{time.Second, ab, reads("a", "b"), "[a b]"}, {time.Second, ab, nobody, "[a b]"},
		},
		"a topic without commits outlasts the members": {
			{0, committedOn("a"), reads("a", "b"), "[a b]"}, {time.Hour, committedOn("a"), nobody, "[a b]"},
		},
		"one topic's commits are deleted, and then all expire": {
			{0, ab, nobody, "[a b]"}, {time.Second, committedOn("a"), nobody, "[a]"}, {time.Second, nil, nobody, "[a]"},
		},
	} {
		s, now := &source{}, time.Unix(1e9, 0)
		for i, step := range steps {
			now = now.Add(step.after)
			names, _, err := s.chooseTopics(step.Commits, step.Members, now)
			require.NoError(t, err)
			assert.Equal(t, step.want, fmt.Sprint(names), "%s, step %d", name, i)
		}
	}
}

func TestLagOutlastsABrokersFirstWordAtAnyInterval(t *testing.T) {
	h := newHistory(rules{})
	h.read(0, 0, 0, 10, 0)
	later := h.now.Add(time.Hour)
	assert.False(t, h.source.passOver("orders", cluster.MissingTopicError("orders"), later))
	assert.True(t, h.source.passOver("orders", cluster.MissingTopicError("orders"), later.Add(lagMemory)))
}

func TestADeniedTopicIsLeftOutForAWhile(t *testing.T) {
	s, now := &source{}, time.Unix(1e9, 0)
	choose := func(after time.Duration) string {
		names, notes, err := s.chooseTopics(nil, reads("a", "b"), now.Add(after))
		require.NoError(t, err)
		return fmt.Sprint(names, notes)
	}
	assert.Equal(t, "[a b] []", choose(0))
	assert.True(t, s.passOver("b", cluster.ErrTopicDenied, now))
	assert.Equal(t, "[a] [Topic b is left out: the login lacks the Describe permission.]", choose(time.Second))
	assert.Equal(t, "[a b] []", choose(denialLife))
}
