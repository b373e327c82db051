package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/migrate"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

const (
	lookTimeout = 10 * time.Second
	// mostNotes is how many of a trigger's partitions are named.
	mostNotes = 3
)

// A reading is what an object's triggers ask for together.
type reading struct {
	// whole says that every trigger of the object was read.
	whole, active bool
	// asked is the threshold's replicas, and needed those of drain-time mode, both before the object's bounds.
	asked, needed int
	// measured says that needed rests on a measured rate, or on there being no work.
	measured bool
	// leftOut says why some of what the built-in counts is no work.
	leftOut []string
}

// look reads an object's triggers once. It returns nil if none is of a type that the server has.
func (o *Observer) look(ctx context.Context, f *followed, scalable kube.Scalable) *Object {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	object := &Object{Kind: scalable.Kind, Namespace: scalable.Namespace, Name: scalable.Name, Findings: []Finding{}}
	if scalable.Running.Known {
		object.Running = new(scalable.Running.Value)
	}
	c := &f.conversion
	if err := o.convert(ctx, c, scalable); err != nil {
		object.find(NotConverted, "The object cannot be read: %v.", err)
		return object
	}

	sum, read := reading{measured: true}, 0
	for _, finding := range c.findings {
		i := finding.Trigger
		switch {
		case finding.ScalerType == "" && finding.Outcome != migrate.Updated:
			object.find(NotConverted, "%s.", strings.Join(finding.Details, "; "))
			continue
		case finding.Outcome == migrate.NoScaler:
			object.find(Note, "Trigger %d (%s) stays with KEDA. The estimates leave it out, and it can ask for more.", i, finding.ScalerType)
			continue
		case finding.Outcome == migrate.Updated:
			continue
		}
		object.Triggers = append(object.Triggers, Trigger{Index: i, Type: finding.ScalerType})
		if err := c.denied[i]; err != nil {
			object.find(Unreadable, "Trigger %d (%s): its authentication: %v.", i, finding.ScalerType, err)
		} else if finding.Outcome != migrate.Converted {
			object.find(NotConverted, "Trigger %d (%s): %s", i, finding.ScalerType, sentence(strings.Join(finding.Details, "; ")))
		} else if err := o.read(ctx, c.after, finding, object, &sum); err != nil {
			object.find(Unreadable, "Trigger %d (%s): %s%s", i, finding.ScalerType, sentence(err.Error()), adviceFor(finding))
		} else {
			read++
		}
	}
	if object.Triggers == nil {
		return nil
	}
	overrides := explain.Overrides(c.before)
	for _, override := range overrides {
		object.find(Note, "%s", override)
	}
	if read < len(object.Triggers) { // a part would pass for the whole
		object.Estimates = Estimates{}
	}
	sum.whole = read == len(c.before.Spec.Triggers) && overrides == nil
	f.tally.add(object, c.before, scalable, sum, c.interval())
	return object
}

func sentence(text string) string {
	if strings.HasSuffix(text, "?") {
		return text
	}
	return strings.TrimSuffix(text, ".") + "."
}

func adviceFor(finding migrate.Finding) string {
	if finding.Connection == nil {
		return ""
	}
	return " It needs the named connection that migrate --connections writes."
}

// read adds the last of an object's triggers to it, under its threshold and in drain-time mode.
func (o *Observer) read(ctx context.Context, converted manifest.Object, finding migrate.Finding, object *Object, sum *reading) error {
	t := &object.Triggers[len(object.Triggers)-1]
	t.Changes = finding.Details
	for _, difference := range finding.Differences {
		object.find(ReadDifferently, "Trigger %d (%s): %s", t.Index, t.Type, difference)
	}
	ref, err := o.resolve(ctx, converted, t.Index)
	if err != nil {
		return err
	}
	status, err := o.Registry.Explain(ctx, ref)
	if err != nil || status.Err != nil {
		return cmp.Or(err, status.Err)
	}
	// raise takes one trigger's replicas, within the object's bounds, into an estimate.
	raise := func(estimate **int, status triggers.Status) {
		e := explain.Describe(status)
		if explain.Bound(e, converted); *estimate == nil || **estimate < int(e.GetReplicas()) {
			*estimate = new(int(e.GetReplicas()))
		}
	}
	raise(&object.Estimates.ThresholdReplicas, status)
	t.Source, t.Backlog = explain.Printable(status.Source), new(status.Sample.Backlog())
	sum.active, sum.asked = sum.active || status.Decision.Active, max(sum.asked, status.Decision.Replicas)
	notes := remarks(status)
	for _, note := range notes {
		object.find(ReadDifferently, "Trigger %d (%s): %s", t.Index, t.Type, note)
	}
	sum.leftOut = append(sum.leftOut, notes...)

	ref.Metadata = maps.Clone(ref.Metadata)
	ref.Metadata["targetDrainTime"] = o.DrainTime.String()
	drain, err := o.Registry.Explain(ctx, ref)
	if err != nil || drain.Err != nil {
		object.find(Note, "Trigger %d (%s) has no estimate for drain-time mode: %s", t.Index, t.Type, sentence(cmp.Or(err, drain.Err).Error()))
		sum.measured = sum.measured && !status.Decision.Active
		return nil
	}
	raise(&object.Estimates.DrainTimeReplicas, drain)
	if drain.Decision.RateMeasured {
		t.ReplicaRate = new(drain.Decision.ReplicaRate.Value)
	}
	if status.Decision.Active || drain.Decision.RateMeasured {
		sum.needed, sum.measured = max(sum.needed, drain.Decision.Replicas), sum.measured && drain.Decision.RateMeasured
	}
	return nil
}

// remarks returns where a sample is not the broker's plain count.
func remarks(status triggers.Status) (notes []string) {
	for _, p := range status.Sample.Partitions {
		if p.Note != "" && len(notes) < mostNotes {
			notes = append(notes, sentence(status.Hide(p.Name+": "+p.Note)))
		}
	}
	if why := status.Sample.KeepAwake; why != "" {
		notes = slices.Insert(notes, 0, sentence("One replica would stay, as "+status.Hide(why)))
	}
	return notes
}
