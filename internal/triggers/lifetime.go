package triggers

import (
	"container/list"
	"context"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/watch"
)

// KEDA does not say when a trigger is deleted, nor how often it polls one. So a trigger
// that goes unasked first turns dormant: it gives up its sockets and keeps its state.
// If KEDA asks again, that gap is its polling interval, and it stays live from then on.

const (
	// longestPoll bounds the gaps that count as a polling interval. After a longer
	// one, as when an edit is undone, a deleted trigger would be read for hours.
	longestPoll = 2 * time.Hour
	// warmFactor times the idle timeout is how long a trigger waits for its next poll
	// if it could not answer that one from dormancy.
	warmFactor = 10
)

// keepFor returns how long the entry stays live without a call.
func (e *entry) keepFor() time.Duration {
	idle := e.registry.limits.IdleTimeout
	keep := max(idle, e.longestGap*3/2)
	// A policy that needs the replicas learns their rate, which takes an unbroken run of samples.
	if e.plan != nil && (e.coldStart > watch.CallWait || e.plan.policy.Measures()) {
		keep = max(keep, warmFactor*idle)
	}
	return keep
}

// notePoll records that KEDA has asked for a value.
func (e *entry) notePoll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if gap := now.Sub(e.lastPoll); gap <= longestPoll {
		e.longestGap = max(e.longestGap, gap)
	}
	e.lastPoll = now
}

func (e *entry) idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.users.Load() == 0 && time.Since(e.lastUse) >= e.keepFor()
}

// sweep retires the triggers that nobody has asked about, and keeps streams on current
// credentials between calls.
func (r *Registry) sweep(ctx context.Context) {
	ticker := time.NewTicker(min(r.limits.IdleTimeout/2, 5*time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var streamed []*entry
		for _, e := range r.all() {
			if e.idle() {
				r.retire(e)
			} else if e.streamed() {
				streamed = append(streamed, e)
			}
		}
		r.forgetOld()
		deadline := time.Now().Add(callTimeout)
		for _, e := range streamed {
			e.revive(ctx, deadline)
			e.reviewStreams()
		}
	}
}

// retire makes an idle entry dormant, or forgets it if it has no state to keep.
func (r *Registry) retire(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !e.idle() {
		return
	}
	r.removeLive(e)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsubscribe()
	if e.lastPoll.IsZero() || e.earlierPlan() == nil {
		r.quotas.releaseTrigger(e.ref.Namespace, e.ref.size())
	} else {
		r.dormant.add(e)
	}
}

func (r *Registry) forgetOld() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range r.dormant.byNamespace {
		for queue.Len() > 0 && time.Since(oldest(queue).dormantSince) >= r.limits.ForgetAfter {
			r.forget(oldest(queue))
		}
	}
}

// makeRoom forgets dormant triggers, which count towards the limits, until one of
// this size fits or none is left whose going would help.
func (r *Registry) makeRoom(namespace string, size int) {
	for {
		var queue *list.List
		if share, total := r.quotas.fits(namespace, size); !share {
			queue = r.dormant.byNamespace[namespace]
		} else if !total {
			for _, other := range r.dormant.byNamespace {
				if queue == nil || other.Len() > queue.Len() {
					queue = other
				}
			}
		}
		if queue == nil {
			return
		}
		r.forget(oldest(queue))
	}
}

func (r *Registry) forget(e *entry) {
	r.dormant.take(e.id)
	r.quotas.releaseTrigger(e.ref.Namespace, e.ref.size())
}

// dormantSet holds the dormant entries, each namespace's oldest first.
type dormantSet struct {
	byID        map[refID]*list.Element
	byNamespace map[string]*list.List
}

func oldest(queue *list.List) *entry { return queue.Front().Value.(*entry) }

func (d dormantSet) add(e *entry) {
	if d.byNamespace[e.ref.Namespace] == nil {
		d.byNamespace[e.ref.Namespace] = list.New()
	}
	e.dormantSince = time.Now()
	d.byID[e.id] = d.byNamespace[e.ref.Namespace].PushBack(e)
}

// take removes an entry and returns it, or nil if it is not dormant.
func (d dormantSet) take(id refID) *entry {
	element := d.byID[id]
	if element == nil {
		return nil
	}
	e := element.Value.(*entry)
	delete(d.byID, id)
	queue := d.byNamespace[e.ref.Namespace]
	if queue.Remove(element); queue.Len() == 0 {
		delete(d.byNamespace, e.ref.Namespace)
	}
	return e
}
