package explain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

// mostPartitions is how many WriteText lists. WriteJSON lists all.
const mostPartitions = 64

// WriteJSON writes the explanations as one list.
func WriteJSON(w io.Writer, explanations []*pb.Explanation) error {
	items := make([]json.RawMessage, len(explanations))
	for i, e := range explanations {
		var err error
		if items[i], err = marshal(e); err != nil {
			return err
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(items)
}

// marshal puts the findings in objects of their own, beside the explanation's other fields.
func marshal(e *pb.Explanation) ([]byte, error) {
	sections := map[string]map[string]any{}
	for _, f := range e.GetFindings() {
		section, value := f.GetSection(), any(f.GetNumber())
		if section == "" || e.ProtoReflect().Descriptor().Fields().ByJSONName(section) != nil {
			continue
		}
		if sections[section] == nil {
			sections[section] = map[string]any{}
		}
		if f.GetWord() != "" {
			value = f.GetWord()
		}
		sections[section][f.GetField()] = value
	}
	e = proto.CloneOf(e)
	e.Findings = nil
	fields, err := protojson.Marshal(e)
	if err != nil || len(sections) == 0 {
		return fields, err
	}
	more, err := json.Marshal(sections)
	return slices.Concat(fields[:len(fields)-1], []byte(","), bytes.TrimPrefix(more, []byte("{"))), err
}

// WriteText writes the explanations for a person to read.
func WriteText(w io.Writer, explanations []*pb.Explanation) error {
	var out bytes.Buffer
	for i, e := range explanations {
		if i > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "%s %s/%s, trigger %d", e.GetKind(), Printable(e.GetNamespace()), Printable(e.GetName()), e.GetTrigger())
		if e.GetSource() != "" {
			fmt.Fprintf(&out, ": %s, %s", e.GetScalerType(), e.GetSource())
		}
		out.WriteByte('\n')
		table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		for _, line := range append(lines(e), warnings(e)...) {
			_, _ = fmt.Fprintf(table, "  %s\t%s\n", Printable(line.Label), Printable(line.Text))
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func lines(e *pb.Explanation) []Fact {
	if e.GetError() != "" {
		return []Fact{{"Error", e.GetError()}}
	}
	state := "inactive"
	if e.GetActive() {
		state = "active"
	}
	all := append([]Fact{{"Replicas", fmt.Sprintf("%d (%s)", e.GetReplicas(), state)}}, Facts(e)...)
	list := func(label string, items []string) {
		for _, item := range items {
			all, label = append(all, Fact{label, item}), ""
		}
	}
	list("Partitions", Partitions(e, mostPartitions))
	list("Why", e.GetReasons())
	return all
}

func warnings(e *pb.Explanation) []Fact {
	var all []Fact
	for _, warning := range e.GetWarnings() {
		all = append(all, Fact{"Warning", warning})
	}
	return all
}

// Partitions puts the backlog's parts into words: all, or the largest if there are over most.
func Partitions(e *pb.Explanation, most int) []string {
	shown := e.GetPartitions()
	if len(shown) > most {
		largestFirst := func(a, b *pb.Partition) int { return cmp.Compare(b.GetBacklog(), a.GetBacklog()) }
		shown = slices.SortedStableFunc(slices.Values(shown), largestFirst)[:most]
	}
	var words []string
	for _, p := range shown {
		line := p.GetName() + ": " + Number(p.GetBacklog())
		if p.GetNote() != "" {
			line += " (" + p.GetNote() + ")"
		}
		words = append(words, line)
	}
	if more := len(e.GetPartitions()) - len(shown); more > 0 {
		words = append(words, fmt.Sprintf("and %d more, none larger", more))
	}
	return words
}
