package rabbitmq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestTotalsRiseOnlyByWhatHappened(t *testing.T) {
	type queues = map[string]messageStats
	var running totals
	advance := func(second int64, all queues) (arrived, finished scalers.Optional[float64]) {
		var readings []queueState
		for name, stats := range all {
			readings = append(readings, queueState{queue: &queue{Name: name}, stats: &stats})
		}
		got := running.advance(time.Unix(second, 0), readings)
		return got.arrived, got.finished
	}
	for _, step := range []struct {
		what              string
		second            int64
		queues            queues
		arrived, finished float64
	}{
		{"first sight", 1, queues{"a": {Published: 100, Acked: 90}}, 0, 0},
		{"each way to finish", 3, queues{"a": {Published: 110, Acked: 91, DeliveredNoAck: 2, GotNoAck: 4}}, 10, 7},
		{"older statistics", 2, queues{"a": {Published: 105}}, 10, 7},
		{"a queue joins", 4, queues{"a": {Published: 111, Acked: 97}, "b": {Published: 5000}}, 11, 7},
		{"a queue leaves", 5, queues{"b": {Published: 5002}}, 13, 7},
		{"a reset", 6, queues{"b": {Published: 1}}, 13, 7},
		{"after it", 7, queues{"b": {Published: 4, Acked: 1}}, 16, 8},
	} {
		arrived, finished := advance(step.second, step.queues)
		assert.Equal(t, scalers.Known(step.arrived), arrived, step.what)
		assert.Equal(t, scalers.Known(step.finished), finished, step.what)
	}
	arrived, _ := advance(8, queues{"dead letters": {Acked: 3}})
	assert.False(t, arrived.Known, "arrivals that the broker does not count are unknown, not 0")
}

func TestASteadyFlowReadsAsSteadyWhateverTheBrokersPhase(t *testing.T) {
	const perSecond, gap = 4, 4500 * time.Millisecond
	for phase := time.Duration(0); phase < statsInterval; phase += 700 * time.Millisecond {
		var running totals
		var first tally
		for read := range 40 {
			elapsed := phase + time.Duration(read)*gap
			at, gathered := time.Unix(0, 0).Add(elapsed), elapsed.Truncate(statsInterval)
			got := running.advance(at, []queueState{{queue: &queue{}, stats: &messageStats{Published: perSecond * gathered.Seconds()}}})
			if read == 0 {
				first = got
			}
			assert.InDelta(t, perSecond*got.since.Sub(first.since).Seconds(), got.arrived.Value, 0)
			assert.GreaterOrEqual(t, at.Sub(got.since), elapsed-gathered, "the stated age is never too low")
		}
	}
}
