package triggers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// An entry is one trigger, live or dormant.
type entry struct {
	registry     *Registry
	id, literals refID
	ref          Ref
	order        uint64
	users        atomic.Int32 // calls and streams under way

	liveSince, dormantSince time.Time // guarded by the registry's mutex

	// parsing is held for a parse, which can take a second. Samples arrive under mu, on
	// a goroutine that other triggers share, so mu is never held for that long.
	parsing sync.Mutex

	mu                sync.Mutex
	lastUse, lastPoll time.Time
	longestGap        time.Duration // between polls
	// coldStart is how long the subscription took to give a first good sample.
	coldStart  time.Duration
	subscribed time.Time
	// plan and problem are the outcome of parsing with credentials; both nil before it.
	credentials credentials
	plan        *plan
	problem     *Error
	// suspended is the last plan, while there is a problem.
	suspended *plan

	subscription *watch.Subscription // nil until a call needs a sample
	seq          uint64
	outcome      *outcome
	pin          pin
	history      history
	streams      []*stream
	told         scalers.Optional[bool] // the activity that streams last heard of
}

// An outcome is what became of one reading. It is never changed.
type outcome struct {
	reading  *watch.Reading
	decision policy.Decision
	err      *Error
	// woke says that a read which failed in part found enough work to wake the workload.
	woke bool
}

// activity is unknown after a failure, unless that still showed work.
func (o *outcome) activity() scalers.Optional[bool] {
	if o.err != nil {
		return scalers.Optional[bool]{Value: o.woke, Known: o.woke}
	}
	return scalers.Known(o.decision.Active)
}

func (e *entry) release() {
	e.mu.Lock()
	e.lastUse = time.Now()
	e.mu.Unlock()
	e.users.Add(-1)
}

func (e *entry) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsubscribe()
}

// prepare returns the trigger's plan, and parses anew if its credentials changed.
func (e *entry) prepare(ctx context.Context, deadline time.Time) (*plan, *Error) {
	c, err := e.registry.parser.credentials(ctx, deadline, e.ref)
	if err != nil && (ctx.Err() != nil || !time.Now().Before(deadline)) {
		return nil, newError(Unreadable, err) // this call ran out; the trigger may be fine
	}
	if err != nil {
		return e.adopt(credentials{plugin: c.plugin}, nil, newError(Denied, e.ref.hide(err)))
	}
	if p, problem, ok := e.parsedWith(c); ok {
		return p, problem
	}
	e.parsing.Lock()
	defer e.parsing.Unlock()
	if p, problem, ok := e.parsedWith(c); ok {
		return p, problem
	}
	next, err := e.registry.parser.parse(e.ref, c)
	if err != nil {
		return e.adopt(c, nil, newError(Invalid, e.ref.hide(err)))
	}
	return e.adopt(c, next, nil)
}

// parsedWith returns the outcome of the last parse, if that had these credentials.
func (e *entry) parsedWith(c credentials) (*plan, *Error, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	parsed := e.plan != nil || e.problem != nil && e.problem.Fault == Invalid
	return e.plan, e.problem, parsed && c.equal(e.credentials)
}

// adopt makes a plan, or a problem, the trigger's own. What the policy has learned
// outlasts new credentials, and a time without any.
func (e *entry) adopt(c credentials, next *plan, problem *Error) (*plan, *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if problem != nil && (e.problem == nil || *e.problem != *problem) {
		e.registry.log.Warn("a trigger is refused", "namespace", e.ref.Namespace, "name", e.ref.Name, "error", problem)
	}
	e.unsubscribe()
	earlier := e.earlierPlan()
	e.credentials, e.plan, e.problem, e.suspended = c, next, problem, nil
	switch {
	case next == nil:
		e.suspended = earlier
	case earlier != nil && next.target.SameSource(earlier.target):
		next.target.Inherit(earlier.target)
		next.policy.Resume(earlier.policy)
	}
	return e.plan, e.problem
}

func (e *entry) earlierPlan() *plan { return cmp.Or(e.plan, e.suspended) }

// subscribe starts sampling under the current plan, if that has not begun.
func (e *entry) subscribe() (*watch.Subscription, *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.plan == nil || e.subscription != nil {
		return e.subscription, e.problem
	}
	if err := e.registry.quotas.admitClient(e.ref.Namespace, e.plan.target.Client); err != nil {
		e.outcome = &outcome{err: err}
		return nil, err
	}
	var s *watch.Subscription
	s = e.registry.watcher.Subscribe(e.plan.target, func(r *watch.Reading) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.observe(s, r)
	})
	e.subscription, e.seq, e.subscribed = s, 0, time.Now()
	return s, nil
}

func (e *entry) unsubscribe() {
	if e.subscription != nil {
		e.plan.target = e.subscription.Resumable(e.plan.target)
		e.subscription.Close()
		e.registry.quotas.releaseClient(e.plan.target.Client)
	}
	e.subscription, e.outcome, e.pin = nil, nil, pin{}
}

// observe puts a reading through the policy, unless it or a later one has been.
func (e *entry) observe(from *watch.Subscription, r *watch.Reading) {
	if from != e.subscription || r.Seq <= e.seq {
		return
	}
	o := &outcome{reading: r}
	err := r.Err
	if err == nil {
		err = scalers.Guard(func() error { return e.decide(o) }) // Metric.Measure is the plugin's
	}
	if partial, ok := errors.AsType[*scalers.PartialError](err); ok {
		o.woke = e.plan.policy.Activates(partial.Backlog)
	}
	if err != nil {
		// The reading may be shared with a trigger that has other values to hide.
		o.err = newError(Unreadable, fmt.Errorf("%s: %w", e.plan.target, e.plan.target.Redactor().Error(err)))
	} else if !e.subscribed.IsZero() {
		e.coldStart, e.subscribed = time.Since(e.subscribed), time.Time{}
	}
	e.seq, e.outcome = r.Seq, o
	e.history.add(o)
	e.tellStreams()
}

func (e *entry) decide(o *outcome) error {
	seen := estimate.Observation{At: o.reading.At, Sample: o.reading.Sample, Uncounted: e.registry.parser.access.Uncounted}
	e.plan.policy.Prepare(seen.Sample)
	if workloads := e.registry.parser.access.Workloads; workloads != nil && e.plan.policy.Measures() {
		seen.Replicas.Value, seen.Replicas.Known = workloads.Replicas(e.ref.Namespace, e.ref.Name)
		seen.Uncounted = "the server counts only a ScaledObject's Deployment, StatefulSet or Rollout, and only while the Kubernetes API answers"
	}
	if store := e.registry.parser.access.Learned; store != nil && e.plan.policy.Measures() {
		e.plan.policy.Restore(store.Get(e.plan.key))
		defer func() { store.Put(e.plan.key, e.plan.policy.State()) }()
	}
	o.decision = e.plan.policy.Observe(seen)
	if slices.ContainsFunc(o.decision.Values, func(v float64) bool { return v < 0 || math.IsNaN(v) }) {
		return errors.New("the scaler's metric is negative or not a number")
	}
	return nil
}
