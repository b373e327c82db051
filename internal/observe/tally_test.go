package observe

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// afterAnHour looks every 30 s at an object that KEDA keeps active, with ten replicas.
func afterAnHour(t *testing.T, r reading) (object *Object) {
	synctest.Test(t, func(*testing.T) {
		var seen tally
		for range 121 {
			object = &Object{}
			seen.add(object, manifest.Object{}, kube.Scalable{Running: scalers.Known(10), Active: scalers.Known(true)}, r, 30*time.Second)
			time.Sleep(30 * time.Second)
		}
	})
	return object
}

func TestIdlePodHoursAreThoseThatTheWorkDidNotNeed(t *testing.T) {
	object := afterAnHour(t, reading{whole: true, active: true, measured: true, asked: 10, needed: 3})
	assert.InDelta(t, 7, *object.Estimates.IdlePodHours, 1e-6)
	require.Len(t, object.Findings, 1)
	assert.Equal(t, OverProvisioned, object.Findings[0].Kind)
}

func TestNothingIsCalledIdleWithoutEvidence(t *testing.T) {
	unmeasured := afterAnHour(t, reading{whole: true, active: true, asked: 10})
	assert.Zero(t, *unmeasured.Estimates.IdlePodHours)
	assert.Empty(t, unmeasured.Findings)

	partial := afterAnHour(t, reading{measured: true})
	assert.Nil(t, partial.Estimates.IdlePodHours, "a trigger that was not read may need them all")
	assert.Empty(t, partial.Findings)
}
