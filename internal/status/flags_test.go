package status_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/status"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

func TestFlags(t *testing.T) {
	objects := map[string]kube.ScaledObject{
		"rotated": {Servers: []kube.Server{{Address: "us", Pushes: 1}}},
		"silent":  {Servers: []kube.Server{{Address: "us", Pushes: 2}}},
		"bare":    {Servers: []kube.Server{{Address: "us", SentinelNeed: "fallback"}}, Dropped: true},
		"foreign": {Servers: []kube.Server{{Address: "us"}, {Address: "them", Pushes: 1, SentinelNeed: "fallback"}}},
	}
	list := func() []triggers.Status {
		statuses := []triggers.Status{{Name: "rotated", Address: "us", Streams: 1}, {Name: "silent", Address: "us", Streams: 1}}
		for _, name := range []string{"rotated", "bare", "foreign", "unknown"} {
			statuses = append(statuses, triggers.Status{Name: name, Address: "us"})
		}
		return statuses
	}
	flagged := map[string][]string{}
	for _, s := range status.WithFlags(list, func(_, name string) kube.ScaledObject { return objects[name] })() {
		for _, flag := range s.Flags {
			flagged[s.Name] = append(flagged[s.Name], flag.Name)
		}
	}
	assert.Equal(t, map[string][]string{"silent": {"no_stream"}, "bare": {"no_sentinel", "no_metric"}}, flagged)
}
