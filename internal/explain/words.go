package explain

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

// A Fact is one labelled line of an explanation.
type Fact struct {
	Label, Text string
}

// Facts puts an explanation's figures into words, leaving out the unknown ones.
func Facts(e *pb.Explanation) []Fact {
	var facts []Fact
	add := func(label, format string, args ...any) {
		facts = append(facts, Fact{label, fmt.Sprintf(format, args...)})
	}
	addKnown := func(label, format string, value *float64, words func(float64) string) {
		if value != nil {
			add(label, format, words(*value))
		}
	}
	if e.InFlight != nil {
		add("Backlog", "%s waiting, %s in flight", Number(e.GetWaiting()), Number(e.GetInFlight()))
	} else {
		add("Backlog", "%s", Number(e.GetWaiting()))
	}
	addKnown("Lag in time", "%s", e.LagSeconds, Seconds)
	if e.Consumers != nil {
		add("Consumers", "%d", e.GetConsumers())
	}
	for _, name := range slices.Sorted(maps.Keys(e.GetFigures())) {
		add(name, "%s", Number(e.GetFigures()[name]))
	}
	for _, f := range e.GetFindings() {
		if f.GetLabel() != "" && f.GetText() != "" {
			add(f.GetLabel(), "%s", f.GetText())
		}
	}
	addKnown("Arrival rate", "%s a second", e.ArrivalRate, Number)
	addKnown("Replica rate", "%s a second", e.ReplicaRate, Number)
	addKnown("Drain time", "%s expected", e.DrainSeconds, Seconds)
	for _, m := range e.GetMetrics() {
		add("Value", "%s against a target of %s (%s)", Number(m.GetValue()), Number(m.GetTarget()), m.GetName())
	}
	if e.GetLimit() != "" {
		add("Limit", "%s", e.GetLimit())
	}
	addKnown("Sample age", "%s", e.SampleAgeSeconds, Seconds)
	return facts
}

// Number writes a figure with the three decimals that KEDA keeps, at most.
func Number(value float64) string {
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

// Seconds writes a time span, to a precision that suits its size.
func Seconds(seconds float64) string {
	const century = 100 * 365 * 24 * 3600
	span := time.Duration(min(seconds, century) * float64(time.Second))
	if span < 10*time.Second {
		return span.Round(10 * time.Millisecond).String()
	}
	return span.Round(time.Second).String()
}

// Printable makes a broker's or tenant's text fit for protobuf and for a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
