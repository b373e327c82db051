package triggers

import (
	"context"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
)

const (
	// callTimeout keeps every call within 3 s. KEDA sets no deadline of its own.
	callTimeout = 2500 * time.Millisecond
	// pinFor is how long after Measure an Active call belongs to the same evaluation.
	pinFor = time.Second
)

// A pin hands the outcome that answered GetMetrics to the IsActive that follows it.
type pin struct {
	outcome *outcome
	at      time.Time
}

// holds reports whether the pin may still answer. Behind a round-robin client it
// can be left over from an earlier evaluation, so its sample must be fresh, or only just taken.
func (p pin) holds(maxAge time.Duration) bool {
	if p.outcome == nil || time.Since(p.at) >= pinFor {
		return false
	}
	return time.Since(p.outcome.reading.At) <= maxAge || time.Since(p.outcome.reading.Done) < pinFor
}

// A Metric is one of a trigger's metrics, with its current value.
type Metric struct {
	policy.Spec
	Value float64
}

// call runs f on the trigger's entry. Most calls never wait, so f gets a deadline
// in place of a context with a timer. poll says that the caller is KEDA.
func call[T any](ctx context.Context, r *Registry, ref Ref, poll bool, f func(*entry, *plan, time.Time) (T, *Error)) (result T, err error) {
	e, err := r.acquire(ref)
	if err != nil {
		return result, err
	}
	defer e.release()
	if poll {
		e.notePoll()
	}
	deadline := time.Now().Add(callTimeout)
	p, problem := e.prepare(ctx, deadline)
	if problem == nil {
		result, problem = f(e, p, deadline)
	}
	if problem != nil {
		return result, problem
	}
	return result, nil
}

// Specs returns the trigger's metrics, without touching the broker. For a trigger that
// is refused, it returns the reason beside the metrics that it had or is likely to have.
func (r *Registry) Specs(ctx context.Context, ref Ref) ([]policy.Spec, error) {
	e, err := r.acquire(ref)
	if err != nil {
		return r.parser.likelySpecs(ref, credentials{}), err
	}
	defer e.release()
	p, problem := e.prepare(ctx, time.Now().Add(callTimeout))
	if problem == nil {
		return p.specs, nil
	}
	e.mu.Lock()
	earlier, c := e.earlierPlan(), e.credentials
	e.mu.Unlock()
	if earlier != nil {
		return earlier.specs, problem
	}
	return r.parser.likelySpecs(ref, c), problem
}

// Measure returns the trigger's metrics from a fresh sample.
func (r *Registry) Measure(ctx context.Context, ref Ref) ([]Metric, error) {
	return call(ctx, r, ref, true, func(e *entry, p *plan, deadline time.Time) ([]Metric, *Error) {
		o, err := e.evaluate(ctx, deadline)
		if err != nil {
			return nil, err
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.pin = pin{outcome: o, at: time.Now()}
		return metricsOf(p, o), nil
	})
}

// Active reports whether the workload should run. Straight after Measure, it
// answers from the same sample.
func (r *Registry) Active(ctx context.Context, ref Ref) (bool, error) {
	return call(ctx, r, ref, true, func(e *entry, p *plan, deadline time.Time) (bool, *Error) {
		e.mu.Lock()
		pinned, maxAge := e.pin, p.target.MaxAge()
		e.pin = pin{}
		e.mu.Unlock()
		if pinned.holds(maxAge) {
			return pinned.outcome.decision.Active, nil
		}
		o, err := e.evaluate(ctx, deadline)
		return err == nil && o.decision.Active, err
	})
}

// Explain returns all that is known of the trigger, from a fresh sample.
func (r *Registry) Explain(ctx context.Context, ref Ref) (Status, error) {
	return call(ctx, r, ref, false, func(e *entry, _ *plan, deadline time.Time) (Status, *Error) {
		_, err := e.evaluate(ctx, deadline)
		return e.status(), err
	})
}

// evaluate returns the outcome of a sample that is fresh enough to answer with.
func (e *entry) evaluate(ctx context.Context, deadline time.Time) (*outcome, *Error) {
	for {
		s, err := e.subscribe()
		if err != nil {
			return nil, err
		}
		r := s.Latest()
		if r == nil {
			waiting, cancel := context.WithDeadline(ctx, deadline)
			r = s.Fresh(waiting)
			cancel()
		}
		e.mu.Lock()
		if r != nil {
			e.observe(s, r)
		}
		o, current, asked := e.outcome, s == e.subscription, "the broker"
		if e.credentials.plugin != nil {
			asked = "the plugin"
		}
		e.mu.Unlock()
		if r == nil {
			return nil, newError(Unreadable, fmt.Errorf("%s gave no sample within %v", asked, callTimeout))
		}
		if current { // else the credentials changed meanwhile
			return o, o.err
		}
	}
}

func metricsOf(p *plan, o *outcome) []Metric {
	metrics := make([]Metric, min(len(p.specs), len(o.decision.Values)))
	for i := range metrics {
		metrics[i] = Metric{Spec: p.specs[i], Value: min(o.decision.Values[i], largestValue)}
	}
	return metrics
}

// largestValue keeps a value's thousandths within KEDA's 64 bits.
const largestValue = 1e15
