package faults

import (
	"context"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// threshold is so high that no value is capped by the consumers that could help.
const threshold = "1000000"

// A store is one queue on a broker. Its messages are numbered from 0 since its
// creation. Its writes may be repeated after an error.
type store interface {
	// keys are the trigger's keys that name the queue and set its threshold.
	keys() map[string]string
	create(ctx context.Context) error
	remove(ctx context.Context) error
	// send adds the messages from first up to, but not including, end.
	send(ctx context.Context, first, end int) error
	// finish does the work of the same range. All messages before first are finished.
	finish(ctx context.Context, first, end int) error
	// probe asks the broker for what a scaler would need.
	probe(ctx context.Context) error
}

// An implicitStore is made by its first write, so its absence is a value and no error.
type implicitStore interface{ valueWhenMissing() int }

// A queue changes a store and keeps the truth about it. One goroutine writes to it.
type queue struct {
	name      string
	kind      string
	store     store
	truth     truth
	disturbed periods
	unwell    periods

	sent, finished int
	base           int // how many were sent before the store was last created
}

// persist repeats a write until it succeeds, and reports false if ctx ends first.
func persist(ctx context.Context, write func(context.Context) error) bool {
	for write(ctx) != nil {
		if !kit.Sleep(ctx, 300*time.Millisecond) {
			return false
		}
	}
	return true
}

func (q *queue) send(ctx context.Context, count int) {
	first := q.sent
	q.sent += count
	q.truth.sending.set(time.Now(), q.sent)
	if persist(ctx, func(ctx context.Context) error { return q.store.send(ctx, first-q.base, q.sent-q.base) }) {
		q.truth.sent.set(time.Now(), q.sent)
	}
}

func (q *queue) finish(ctx context.Context, count int) {
	first := q.finished
	q.finished += count
	q.truth.finishing.set(time.Now(), q.finished)
	if persist(ctx, func(ctx context.Context) error { return q.store.finish(ctx, first-q.base, q.finished-q.base) }) {
		q.truth.finished.set(time.Now(), q.finished)
	}
}

// create makes the store and leaves it with a backlog.
func (q *queue) create(t *testing.T, backlog int) {
	q.replace(t, "the creation of "+q.name, q.store.create, 0)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	q.send(ctx, backlog+partitions)
	q.finish(ctx, partitions)
	if ctx.Err() != nil {
		t.Fatalf("%s took no messages", q.name)
	}
}

func (q *queue) remove(t *testing.T) {
	left := 0
	if implicit, ok := q.store.(implicitStore); ok {
		left = implicit.valueWhenMissing()
	}
	q.replace(t, "the removal of "+q.name, q.store.remove, left)
}

// replace makes a write that ends the whole backlog, and leaves another in its place.
func (q *queue) replace(t *testing.T, what string, write func(context.Context) error, left int) {
	q.finished, q.base, q.sent = q.sent, q.sent, q.sent+left
	q.truth.sending.set(time.Now(), q.sent)
	q.truth.finishing.set(time.Now(), q.finished)
	harness.Eventually(t, what, func() error { return write(t.Context()) })
	q.truth.sent.set(time.Now(), q.sent)
	q.truth.finished.set(time.Now(), q.finished)
}

// flow keeps a large backlog moving, so that a stale or partial count stands out.
func (q *queue) flow(ctx context.Context) {
	for kit.Sleep(ctx, time.Second) {
		q.send(ctx, 2)
		q.finish(ctx, 1)
	}
}

// tide gives the queue a lone message, then leaves it empty for long enough to turn inactive.
func (q *queue) tide(ctx context.Context, delay time.Duration) {
	for ; kit.Sleep(ctx, delay); delay = 40 * time.Second {
		q.send(ctx, 1)
		kit.Sleep(ctx, 15*time.Second)
		q.finish(ctx, 1)
	}
}

// witness asks the broker directly, to learn when it could not answer anyone: in
// an election, for example, or when starved of CPU.
func (q *queue) witness(ctx context.Context) {
	const gap, patience = 500 * time.Millisecond, time.Second
	for lastWell := time.Now(); kit.Sleep(ctx, gap); lastWell = time.Now() {
		attempt, cancel := context.WithTimeout(ctx, patience)
		if q.store.probe(attempt) != nil && ctx.Err() == nil {
			q.truth.stalled.add(lastWell, time.Now())
			q.unwell.add(lastWell, time.Now().Add(gap+recovery))
		}
		cancel()
	}
}
