// Package observe reads the built-in triggers of existing ScaledObjects and ScaledJobs, as if they had
// been migrated, and reports what the server would do with them. It changes nothing.
package observe

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
)

// A Report is what has been seen of the observed objects.
type Report struct {
	// Error says which objects may be missing, and why.
	Error string `json:"error,omitempty"`
	// DrainSeconds is the targetDrainTime of the estimates for drain-time mode.
	DrainSeconds float64  `json:"drainSeconds"`
	Objects      []Object `json:"objects"`
}

// An Object is a ScaledObject or a ScaledJob. A figure that is not known is nil.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Running is its replicas, or its jobs.
	Running *int `json:"running,omitempty"`
	// Estimates are for policies that did not run.
	Estimates Estimates `json:"estimates"`
	// Seconds is how long IdlePodHours has been counted.
	Seconds  float64   `json:"observedSeconds"`
	Findings []Finding `json:"findings"`
	Triggers []Trigger `json:"triggers"`
}

// Estimates are what the server would ask for, within the object's bounds, and the pod time that it would not.
type Estimates struct {
	ThresholdReplicas *int     `json:"thresholdReplicas,omitempty"`
	DrainTimeReplicas *int     `json:"drainTimeReplicas,omitempty"`
	IdlePodHours      *float64 `json:"idlePodHours,omitempty"`
}

// A Trigger is one of the object's, of a type that the server has.
type Trigger struct {
	Index   int      `json:"index"`
	Type    string   `json:"type"`
	Source  string   `json:"source,omitempty"`
	Backlog *float64 `json:"backlog,omitempty"`
	// ReplicaRate is the messages a second that one replica has been measured to finish.
	ReplicaRate *float64 `json:"replicaRate,omitempty"`
	// Changes is what migrate would say of it.
	Changes []string `json:"changes,omitempty"`
}

// A Finding is something to look at before moving the object.
type Finding struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// A Kind sorts findings.
type Kind string

// The kinds.
const (
	NotConverted    Kind = "not-converted"
	Unreadable      Kind = "unreadable"
	KeptAwake       Kind = "kept-awake"
	OverProvisioned Kind = "over-provisioned"
	ReadDifferently Kind = "read-differently"
	Note            Kind = "note"
)

func (o *Object) find(kind Kind, format string, args ...any) {
	o.Findings = append(o.Findings, Finding{kind, explain.Printable(fmt.Sprintf(format, args...))})
}

// Figures returns the replicas that run, the two estimates of them, the learned rate and the idle pod-hours, with "-" for the unknown.
func (o Object) Figures() [5]string {
	figures := [5]string{"-", "-", "-", "-", "-"}
	for i, count := range []*int{o.Running, o.Estimates.ThresholdReplicas, o.Estimates.DrainTimeReplicas} {
		if count != nil {
			figures[i] = strconv.Itoa(*count)
		}
	}
	for _, t := range o.Triggers {
		if t.ReplicaRate != nil {
			figures[3] = explain.Number(*t.ReplicaRate)
		}
	}
	if hours := o.Estimates.IdlePodHours; hours != nil {
		figures[4] = explain.Number(*hours)
	}
	return figures
}

// Caveat says what the estimates are.
func (r Report) Caveat() string {
	return fmt.Sprintf("Estimates: neither policy ran, so they rest on the backlog that the built-in left. Drain-time mode aims for %v.", time.Duration(r.DrainSeconds)*time.Second)
}

// WriteText writes a table of the objects, and then their findings.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "OBJECT\tRUNNING\tTHRESHOLD*\tDRAIN-TIME*\tRATE/REPLICA\tIDLE POD-HOURS*\tOBSERVED")
	for _, o := range r.Objects {
		f := o.Figures()
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%v\n", o, f[0], f[1], f[2], f[3], f[4], time.Duration(o.Seconds)*time.Second)
	}
	_, _ = fmt.Fprintf(table, "* %s\n", r.Caveat())
	for _, o := range r.Objects {
		if len(o.Findings) > 0 {
			_, _ = fmt.Fprintf(table, "\n%s\n", o)
		}
		for _, f := range o.Findings {
			_, _ = fmt.Fprintf(table, "  %s\t%s\n", explain.Printable(string(f.Kind)), explain.Printable(f.Text))
		}
	}
	return table.Flush() // which reports any failure of the writes above
}

func (o Object) String() string { return explain.Printable(o.Kind + " " + o.Namespace + "/" + o.Name) }
