package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestKeepingAwakeStartsNoJobWhereWorkInFlightIsLeftOut(t *testing.T) {
	p := policyFor(t, Settings{CountInFlight: new(false)}, scalers.Metric{Name: "lag", Target: 1})
	d := p.Observe(estimate.Observation{At: epoch, Sample: scalers.Sample{KeepAwake: "the queue would be deleted"}})
	assert.Equal(t, []float64{0}, d.Values)
	assert.True(t, d.Active)
	assert.Equal(t, 1, d.Replicas)
}
