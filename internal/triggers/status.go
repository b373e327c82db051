package triggers

import (
	"cmp"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/redact"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A State sums a trigger up.
type State string

// The states. A pending trigger has had no sample yet.
const (
	Failing State = "failing"
	Active  State = "active"
	Idle    State = "idle"
	Pending State = "pending"
)

// States lists every State, the most urgent first.
var States = []State{Failing, Active, Idle, Pending}

// A Flag is a fault of a trigger's object, which the trigger's answers do not show.
type Flag struct {
	// Name is the flag's label in metrics, and Text says what to do.
	Name, Text string
}

// A Status is what is known of a trigger at one moment. Text in its Sample and
// Decision may quote the trigger's keys, and goes through Hide before it is shown.
type Status struct {
	Namespace, Name string
	// ScalerType is empty if the trigger names none that the server has.
	ScalerType string
	Source     string
	State      State
	// Err is set when State is Failing.
	Err error
	// Address is the trigger's scalerAddress, and Streams counts its activity streams.
	Address string
	Streams int
	// Running is the replicas that its object has, if the server watches those.
	Running scalers.Optional[int]
	// Flags are left for whoever knows the trigger's object to set.
	Flags []Flag

	// These are set when State is Active or Idle.
	Metrics  []Metric
	Decision *policy.Decision
	Sample   *scalers.Sample
	// Age counts from when the broker's figures were true.
	Age time.Duration

	entry    *entry
	redactor redact.Redactor
}

// Hide removes the trigger's secrets from a sentence or a name in Sample or Decision.
func (s Status) Hide(text string) string { return s.redactor.Text(text) }

// History returns the trigger's recent backlog and replicas, oldest first.
func (s Status) History() []Point {
	s.entry.mu.Lock()
	defer s.entry.mu.Unlock()
	return s.entry.history.until(time.Now())
}

// Statuses lists every trigger, the longest known first. It takes no sample.
func (r *Registry) Statuses() []Status {
	entries := r.all()
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
	statuses := make([]Status, len(entries))
	for i, e := range entries {
		statuses[i] = e.status()
	}
	return statuses
}

func (e *entry) status() Status {
	s := Status{Namespace: e.ref.Namespace, Name: e.ref.Name, State: Pending, entry: e}
	name, plugins := e.ref.common("scalerType"), e.registry.parser.access.Plugins
	if s.ScalerType = e.registry.parser.scalers[name].Type(); plugins != nil && plugins.Has(name) {
		s.ScalerType = name
	}
	if workloads := e.registry.parser.access.Workloads; workloads != nil {
		replicas, known := workloads.Replicas(s.Namespace, s.Name)
		s.Running = scalers.Optional[int]{Value: replicas.Desired, Known: known}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s.Address, s.Streams = e.ref.common("scalerAddress"), len(e.streams)
	if e.plan != nil {
		s.Source, s.redactor = e.plan.target.String(), e.plan.target.Redactor()
	}
	switch o := e.outcome; {
	case e.problem != nil:
		s.State, s.Err = Failing, e.problem
	case o == nil:
	case o.err != nil:
		s.State, s.Err = Failing, o.err
	default:
		s.State = Idle
		if o.decision.Active {
			s.State = Active
		}
		s.Metrics, s.Decision, s.Sample = metricsOf(e.plan, o), &o.decision, &o.reading.Sample
		s.Age = time.Since(o.reading.At) + s.Sample.Delay
	}
	return s
}
