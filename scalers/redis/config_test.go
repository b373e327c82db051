package redis

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func parse(scalerType string, more keys) (scalers.Parsed, error) {
	all := keys{"address": "redis:6379", "listName": "jobs"}
	if strings.HasSuffix(scalerType, "streams") {
		all = keys{"address": "redis:6379", "stream": "jobs"}
	}
	maps.Copy(all, more)
	return scalerOf(scalerType).Parse(scalers.Input{Metadata: all})
}

func TestWrongKeysAreNamed(t *testing.T) {
	for _, c := range []struct {
		scalerType string
		keys       keys
		want       string
	}{
		{"redis", keys{"address": ""}, "address: give"},
		{"redis", keys{"address": "redis"}, "item 1 is not host:port"},
		{"redis", keys{"address": "a:1,redis://:hunter2@redis:6379/0"}, "item 2 is not host:port"},
		{"redis", keys{"address": "hunter2@redis:6379"}, "item 1 is not host:port"},
		{"redis", keys{"address": "/run/redis.sock"}, "item 1 is not host:port"},
		{"redis", keys{"host": "app:hunter2@redis", "port": "6379"}, "host and port: item 1"},
		{"redis", keys{"hosts": "a,b", "ports": "1"}, "equal length"},
		{"redis", keys{"listLength": "0"}, "above 0"},
		{"redis", keys{"databaseIndex": "-1"}, "at least 0"},
		{"redis", keys{"ca": "text"}, "tls: "},
		{"redis", keys{"queueFormat": "sidekiq"}, "queueFormat"},
		{"redis", keys{"keyPrefix": "app"}, "keyPrefix: needs queueFormat"},
		{"redis", keys{"queueFormat": "bullmq", "scoreUnit": "seconds"}, "scoreUnit: needs queueFormat plain"},
		{"redis", keys{"queueFormat": "bullmq", "listName": "bull:emails:wait"}, "own name"},
		{"redis", keys{"queueFormat": "celery", "prioritySteps": "0-9"}, "prioritySteps"},
		{"redis-cluster", keys{"databaseIndex": "3"}, "only database 0"},
		{"redis-cluster-streams", keys{"databaseIndex": "3"}, "only database 0"},
		{"redis-sentinel", nil, "sentinelMaster: required"},
		{"redis-streams", keys{"lagCount": "100"}, "lagCount: needs consumerGroup"},
		{"redis-streams", keys{"pendingEntriesCount": "9"}, "pendingEntriesCount: needs consumerGroup"},
		{"redis-streams", keys{"consumerGroup": "g", "lagCount": "0"}, "above 0"},
	} {
		_, err := parse(c.scalerType, c.keys)
		require.ErrorContains(t, err, c.want, c.keys)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.ErrorAs(t, err, new(*scalers.KeyError), c.keys)
	}
}

func TestSpellingsOfOneServerShareAClient(t *testing.T) {
	lists, err := parse("redis-cluster", keys{"address": "B:2, [::1]:1,", "databaseIndex": "0"})
	require.NoError(t, err)
	streams, err := parse("redis-cluster-streams", keys{"address": "", "hosts": "::1,b", "ports": "1, 2"})
	require.NoError(t, err)
	assert.Equal(t, lists.Connection, streams.Connection)
}

func TestAStreamsTarget(t *testing.T) {
	for want, k := range map[float64]keys{
		5:  {},
		7:  {"streamLength": "7"},
		8:  {"consumerGroup": "g", "streamLength": "8"},
		9:  {"consumerGroup": "g", "streamLength": "8", "pendingEntriesCount": "9"},
		10: {"consumerGroup": "g", "pendingEntriesCount": "9", "lagCount": "10"},
	} {
		parsed, err := parse("redis-streams", k)
		require.NoError(t, err)
		assert.Equal(t, want, parsed.Metrics[0].Target)
	}
}
