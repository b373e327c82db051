// Package migrate rewrites the built-in triggers of ScaledObjects and ScaledJobs
// to call this server. It edits the text in place, so all else stays byte for
// byte, and it leaves alone any trigger that would not work afterwards.
package migrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Options say what the triggers are to call.
type Options struct {
	Scalers       []scalers.Scaler
	ScalerAddress string
	// ClusterAuthentication names the ClusterTriggerAuthentication that holds
	// KEDA's client certificate. It is "" for a server without TLS.
	ClusterAuthentication string
	// Set holds keys to add to each trigger that lacks them, by trigger type.
	Set map[string]map[string]string
	// Connections converts the triggers that need a new named connection too. Namespace is for objects that state none.
	Connections bool
	Namespace   string
}

// An Outcome is what became of a trigger or a document.
type Outcome int

// The outcomes.
const (
	// Converted triggers now call the server.
	Converted Outcome = iota
	// NoScaler triggers are of a type that the server does not have, such as cron.
	NoScaler
	// LeftAlone triggers and templates need a person's attention.
	LeftAlone
	// Unreadable documents are not YAML.
	Unreadable
	// Updated triggers already called the server, and updated objects have gained a sentinel.
	Updated
)

// A Finding is the outcome for one trigger, one object or a whole document.
type Finding struct {
	// Line is in the original file.
	Line    int
	Subject string
	Outcome Outcome
	// Details are the reasons for the outcome or, after an edit, things to know.
	Details []string

	// Trigger is the index of the one that it is about, and ScalerType its type.
	Trigger    int
	ScalerType string
	// Differences is how a converted trigger's numbers will differ, and Connection a new one that it needs.
	Differences []string
	Connection  *Connection
}

// A Result is one file after migration.
type Result struct {
	Text     []byte
	Findings []Finding
}

type migration struct {
	Options
	authentications map[string][]authentication // by name
	// ourType matches text that may be a trigger for one of the scalers.
	ourType *regexp.Regexp
}

var byteOrderMark = []byte("\ufeff")

// Files migrates UTF-8 files of YAML or JSON. A TriggerAuthentication in any of
// them is taken into account in all.
func Files(files [][]byte, options Options) []Result {
	types := make([]string, len(options.Scalers))
	for i, scaler := range options.Scalers {
		types[i] = regexp.QuoteMeta(scaler.Type())
	}
	m := migration{options, map[string][]authentication{}, regexp.MustCompile(`type\W+(?:` + strings.Join(types, "|") + `)\b`)}
	documents := make([][]document, len(files))
	results := make([]Result, len(files))
	for i, file := range files {
		body, marked := bytes.CutPrefix(file, byteOrderMark)
		if marked {
			results[i].Text = slices.Clone(byteOrderMark)
		}
		documents[i] = split(body)
		for _, d := range documents[i] {
			if bytes.Contains(d.source, []byte(triggerAuthentication)) {
				m.learnAuthentications(d.parsed())
			}
		}
	}
	// Each document is parsed only while it is needed, as its tree is many times its size.
	for i, file := range files {
		results[i].Text = slices.Grow(results[i].Text, len(file)+len(file)/4)
		for _, d := range documents[i] {
			source, findings := m.document(d)
			for j := range findings {
				findings[j].Line += d.linesBefore
			}
			results[i].Text = append(results[i].Text, source...)
			results[i].Findings = append(results[i].Findings, findings...)
		}
	}
	return results
}

func (m migration) document(d document) ([]byte, []Finding) {
	if !scalable.Match(d.source) && !keda.Match(d.source) && !m.ourType.Match(d.source) {
		return d.source, nil
	}
	if d = d.parsed(); d.err != nil {
		return d.source, unparsed(d)
	}
	all := editor{text: newText(d.source)}
	var findings []Finding
	for o := range d.objects() {
		if why := m.passedOver(o); why != "" {
			findings = append(findings, leftAlone(o.node, cmp.Or(o.String(), "document"), errors.New(why)))
		} else if o.kind == scaledObject || o.kind == scaledJob {
			findings = append(findings, m.object(o, &all)...)
		} else if err := manifest.CheckKind(textAt(o.node, "apiVersion"), o.kind); err != nil {
			findings = append(findings, leftAlone(o.node, o.String(), err))
		}
	}
	if len(all.splices) == 0 {
		return d.source, findings
	}
	if source, err := all.apply(); err == nil {
		if roots, err := parse(source); err == nil && slices.EqualFunc(roots, d.roots, sameTree) {
			return source, findings
		}
	}
	return d.source, undo(findings, errLayout)
}

// object converts what it can of an object's triggers, and adds the edits to all.
func (m migration) object(o object, all *editor) []Finding {
	spec, triggers := at(o.node, "spec"), at(o.node, "spec", "triggers")
	switch {
	case spec != nil && triggers == nil && isShared(spec), triggers != nil && triggers.Kind == yaml.AliasNode:
		return []Finding{leftAlone(spec, o.String(), errShared)}
	case triggers == nil:
		return nil
	case triggers.Kind != yaml.SequenceNode:
		return []Finding{leftAlone(triggers, o.String(), errors.New("spec.triggers is not a list"))}
	}
	o.shared = o.shared || spec.Anchor != "" || triggers.Anchor != ""

	edits := editor{text: all.text}
	var findings []Finding
	var result []sentinel.Trigger
	for i, node := range triggers.Content {
		t, finding := m.trigger(o, node, &edits)
		if result = append(result, t); finding != nil {
			finding.Trigger, finding.ScalerType = i, textAt(node, "type")
			finding.Subject = fmt.Sprintf("%s, trigger %d (%.64s)", o, i, finding.ScalerType)
			findings = append(findings, *finding)
		}
	}
	notes, err := addSentinels(o, triggers, result, &edits)
	if err != nil {
		// Converting without the sentinel would make the object less safe than it is.
		return append(undo(findings, errNoSentinel), leftAlone(triggers, o.String(), err))
	}
	if notes != nil {
		findings = append(findings, Finding{Line: triggers.Line, Subject: o.String(), Outcome: Updated, Details: notes})
	}
	all.merge(edits)
	return findings
}

// trigger adds one trigger's edits to all, and returns it as it then is. The
// finding is nil where there is nothing to say.
func (m migration) trigger(o object, node *yaml.Node, all *editor) (sentinel.Trigger, *Finding) {
	var t sentinel.Trigger
	_ = node.Decode(&t) // it keeps the fields that it can read, as around a template
	finding := Finding{Line: node.Line}
	edits := editor{text: all.text}
	var err error
	switch {
	case t.Ours():
		finding.Outcome = Updated
		if finding.Details, err = m.update(o, node, t, &edits); finding.Details == nil && err == nil {
			return t, nil
		}
	case t.Type == external, t.Type == externalPush, t.IsSentinel():
		return t, nil
	default:
		var c *changes
		if c, err = m.convert(o, node, &edits, &t); err == nil {
			finding.Outcome, finding.Details, finding.Differences, finding.Connection = Converted, c.notes, c.differences, c.connection
		}
	}
	switch {
	case errors.Is(err, errNoScaler):
		finding.Outcome, finding.Details = NoScaler, reasons(err)
	case err != nil:
		finding.Outcome, finding.Details = LeftAlone, reasons(err)
	default:
		all.merge(edits)
	}
	return t, &finding
}

func leftAlone(node *yaml.Node, subject string, why error) Finding {
	return Finding{Line: node.Line, Subject: subject, Outcome: LeftAlone, Details: reasons(why)}
}

// passedOver says why something that holds triggers is no object to convert, or is "".
func (m migration) passedOver(o object) string {
	_, known := m.scaler(textAt(o.node, "type"))
	switch {
	case o.node.Kind == yaml.ScalarNode:
		return "it has a ScaledObject or ScaledJob inside a text, as a patch or a template does; run migrate on the rendered output, and make the same changes here"
	case strings.HasPrefix(textAt(o.node, "apiVersion"), kedaOne) && o.kind == scaledObject:
		return "it is for KEDA 1, which the server does not support; move it to keda.sh/v1alpha1 first"
	case o.kind == "" && known:
		return "it has a trigger outside any ScaledObject or ScaledJob, as a chart's values do; run migrate on the rendered output, and make the same changes here"
	}
	return ""
}

// undo reports the findings that stood for edits as left alone.
func undo(findings []Finding, why error) []Finding {
	for i, f := range findings {
		if f.Outcome == Converted || f.Outcome == Updated {
			findings[i] = Finding{Line: f.Line, Subject: f.Subject, Outcome: LeftAlone, Details: reasons(why), Trigger: f.Trigger, ScalerType: f.ScalerType}
		}
	}
	return findings
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// unparsed explains a document that the YAML parser refused.
func unparsed(d document) []Finding {
	isTemplate := bytes.Contains(d.source, []byte("{{"))
	if !scalable.Match(d.source) && (isTemplate || !keda.Match(d.source)) {
		return nil
	}
	if isTemplate {
		return []Finding{{Line: 1, Subject: "document", Outcome: LeftAlone, Details: reasons(errTemplate)}}
	}
	message, line := d.err.Error(), 1
	if match := syntaxError.FindStringSubmatch(message); match != nil {
		number, _ := strconv.Atoi(match[1])
		message, line = message[len(match[0]):], max(number, 1)
	}
	return []Finding{{Line: line, Subject: "document", Outcome: Unreadable, Details: []string{"it is not valid YAML: " + message + yamlx.Hint(d.source, d.linesBefore)}}}
}

// reasons returns the lines of an error, which is one for each that was joined.
func reasons(err error) []string { return lineBreak.Split(err.Error(), -1) }
