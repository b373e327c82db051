package kafka

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// A brokerBatch is one broker's part of a step.
type brokerBatch struct {
	broker *cluster.Broker
	reads  []*groupRead
	// answered is set by whoever asks the broker, if it replied.
	answered bool
}

// brokerBatches divides reads among the brokers that they need.
type brokerBatches map[*cluster.Broker]*brokerBatch

// add puts g in b's batch. The calls for one read come together.
func (s brokerBatches) add(b *cluster.Broker, g *groupRead) {
	part := s[b]
	if part == nil {
		part = &brokerBatch{broker: b}
		s[b] = part
	}
	if n := len(part.reads); n == 0 || part.reads[n-1] != g {
		part.reads = append(part.reads, g)
		g.pending++
	}
}

// fanOut runs ask on every batch at once, and hands each read to next when all
// its brokers have answered. Reads go on together, which keeps the next
// step's requests few. But they wait only briefly for a broker that they do not
// need, and not at all for one that was lagging already. waited is called when
// that wait is over.
func (r *round) fanOut(reads []*groupRead, parts brokerBatches, ask func(*brokerBatch), waited func(), next func([]*groupRead)) {
	type result struct {
		*brokerBatch
		panicked error
	}
	results := make(chan result, len(parts))
	awaited := map[*cluster.Broker]bool{}
	for b, part := range parts {
		if !b.Lagging.Load() {
			awaited[b] = true
		}
		r.running.Go(func() { results <- result{part, scalers.Guard(func() error { ask(part); return nil })} })
	}

	var ready []*groupRead
	for _, g := range reads {
		if g.pending == 0 {
			ready = append(ready, g)
		}
	}
	var firstAnswer time.Time
	var overdue <-chan time.Time
	for len(parts) > 0 {
		select {
		case got := <-results:
			if got.answered {
				if firstAnswer.IsZero() {
					firstAnswer = time.Now()
				}
				got.broker.Lagging.Store(time.Since(firstAnswer) > cluster.SlowBrokerAfter)
			}
			delete(parts, got.broker)
			delete(awaited, got.broker)
			for _, g := range got.reads {
				if got.panicked != nil {
					g.err = got.panicked
				}
				if g.pending--; g.pending == 0 {
					ready = append(ready, g)
				}
			}
			if len(awaited) > 0 {
				if overdue == nil && len(ready) > 0 {
					overdue = time.After(cluster.SlowBrokerAfter)
				}
				continue
			}
		case <-overdue:
			for b := range awaited {
				b.Lagging.Store(true)
			}
		}
		waited()
		r.spawn(ready, next)
		ready, overdue = nil, nil
		// The rest are late, and may as well wait for each other.
		for b := range parts {
			awaited[b] = true
		}
	}
	r.spawn(ready, next)
}
