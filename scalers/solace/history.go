package solace

import (
	"sync"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A history is what a queue's reads have shown so far.
type history struct {
	mu sync.Mutex
	// broker gave the last sample, and hadWork says whether that had a backlog.
	broker  string
	hadWork bool
	// arrived is the running total, and offset its distance from the broker's own.
	offset, arrived float64
}

func (h *history) last() (broker string, hadWork bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.broker, h.hadWork
}

// record returns the sample with the lifetime totals of all brokers joined into one.
// Each keeps its own, so a failover would otherwise look like a flood of messages.
func (h *history) record(broker string, sample scalers.Sample) scalers.Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	if spooled := sample.Arrived.Value; sample.Arrived.Known {
		if h.broker != "" && h.broker != broker {
			h.offset = h.arrived - spooled
		}
		if spooled+h.offset < 0 { // the broker's statistics were cleared
			h.offset = 0
		}
		h.arrived = spooled + h.offset
		sample.Arrived.Value = h.arrived
	}
	h.broker, h.hadWork = broker, sample.Backlog() > 0
	return sample
}
