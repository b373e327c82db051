package main

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// The HPA keeps the metrics that KEDA was first given, so a trigger whose login comes
// late must already have its true ones.
func TestEveryExampleHasItsMetricsWithoutItsConnection(t *testing.T) {
	for _, e := range examples(t) {
		parsed, err := e.scaler.Parse(e.Input, &triggers.CommonKeys{}, &policy.Settings{})
		require.NoError(t, err, e.file)
		keys := maps.Clone(e.Metadata)
		for _, key := range e.scaler.Keys() {
			if key.Connection {
				delete(keys, key.Name)
				delete(keys, key.Name+scalers.FromEnv)
			}
		}
		assert.Equal(t, policy.SpecsOf(parsed.Metrics), policy.SpecsOf(e.scaler.Metrics(scalers.Input{Metadata: keys})), e.file)
	}
}
