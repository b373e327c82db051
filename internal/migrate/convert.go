package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// KEDA's names.
const (
	scaledObject                 = "ScaledObject"
	scaledJob                    = "ScaledJob"
	triggerAuthentication        = "TriggerAuthentication"
	clusterTriggerAuthentication = "ClusterTriggerAuthentication"
	external                     = "external"
	externalPush                 = "external-push"
)

var (
	errNoScaler   = errors.New("the server has no scaler of this type")
	errNoSentinel = errors.New("its object needs a sentinel first")
	errTemplate   = errors.New("it is a template; run migrate on the rendered output, and make the same changes in the template")
)

const noPushUnderFormula = "its type is external, since a pushed message would wake the workload whatever the formula says"

// hasFormula reports whether the object scales on a formula, and not on its triggers' own targets.
func (o object) hasFormula() bool {
	formula := follow(o.node, "spec", "advanced", "scalingModifiers", "formula")
	return formula != nil && formula.Tag != "!!null" && (formula.Value != "" || isTemplate(formula))
}

// convert puts the edits that convert one trigger in e and the result in after, and
// returns the changes. An error says why it must be left alone.
func (m migration) convert(o object, node *yaml.Node, e *editor, after *sentinel.Trigger) (*changes, error) {
	scaler, known := m.scaler(textAt(node, "type"))
	rules := scaler.Migration()
	var t sentinel.Trigger
	switch {
	case isTemplate(node), known && isTemplate(follow(o.node, "spec", "scalingStrategy")):
		return nil, errTemplate
	case o.shared && known, isShared(node) && known:
		return nil, errShared
	case !known:
		return nil, errNoScaler
	case node.Decode(&t) != nil || len(t.Metadata) == 0:
		return nil, errors.New("it is not a valid trigger: metadata must map keys to text, each key once")
	case t.MetricType != "" && t.MetricType != "AverageValue":
		return nil, fmt.Errorf("its metricType is %.64s, and the server's numbers are right only for AverageValue", t.MetricType)
	}
	if e.own(at(node, "metadata")); e.err != nil {
		return nil, e.err
	}
	logins, err := m.logins(o.namespace, t.AuthenticationRef)
	if err != nil {
		return nil, err
	}
	changes, err := plan(scaler, o, t, logins[0], m.Set[t.Type])
	if err != nil {
		return nil, err
	}
	if changes.login.unseen && (rules.Cloud || t.Metadata[rules.CloudKey] != "") && changes.cloud(rules) == "" && !changes.Given(connectionRef) {
		return nil, fmt.Errorf("its authentication %q may be a pod identity, which needs a named connection; add its manifest to the input", t.AuthenticationRef.Name)
	}
	if err := m.connect(scaler, o, &changes, logins); err != nil {
		return nil, errors.Join(err, hint(scaler, &changes))
	}

	edited := m.edit(e, o, node, t, &changes)
	if err := e.finish(); err != nil {
		return nil, err
	}
	*after = edited
	if ref := t.AuthenticationRef; ref != nil && !changes.loginUnused {
		if changes.login.unseen {
			changes.Advise(fmt.Sprintf("%s %q is not in the input, so it was not checked: it may use only secretTargetRef, configMapTargetRef, env and oauth2",
				cmp.Or(ref.Kind, triggerAuthentication), ref.Name))
		}
		if ref.Kind == clusterTriggerAuthentication {
			changes.Advise(fmt.Sprintf("an admin must list %q in the chart's triggerAuthentication.cluster", ref.Name))
		}
	}
	return &changes, nil
}

func (m migration) scaler(scalerType string) (scalers.Scaler, bool) {
	if i := slices.IndexFunc(m.Scalers, func(s scalers.Scaler) bool { return s.Type() == scalerType }); i >= 0 {
		return m.Scalers[i], true
	}
	return scalers.Scaler{}, false
}

// hint says how to supply a key that would let the trigger be converted, or is nil.
func hint(scaler scalers.Scaler, c *changes) error {
	for key, value := range scaler.Migration().Suggested {
		if !c.Given(key) {
			return fmt.Errorf("to convert it, pass --set %s.%s=%s", scaler.Type(), key, value)
		}
	}
	return nil
}

// isTemplate finds {{ }}, in text or parsed as a mapping whose key is a mapping.
func isTemplate(node *yaml.Node) bool {
	return node != nil && (strings.Contains(node.Value, "{{") ||
		node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode ||
		slices.ContainsFunc(node.Content, isTemplate))
}

// edit turns the changes into edits of the trigger's text, and returns the trigger as it then is.
func (m migration) edit(e *editor, o object, node *yaml.Node, t sentinel.Trigger, c *changes) sentinel.Trigger {
	after := sentinel.Trigger{Type: externalPush, Name: t.Name, Metadata: c.metadata}
	switch {
	case o.kind == scaledJob: // KEDA opens no stream for a ScaledJob
		after.Type = external
	case o.hasFormula():
		after.Type, c.notes = external, append(c.notes, noPushUnderFormula)
	}
	e.set(at(node, "type"), after.Type)

	link := []pair{{key: "scalerAddress", value: m.ScalerAddress}, {key: "scalerType", value: t.Type}}
	switch ref := t.AuthenticationRef; {
	case ref == nil || ref.Name == "" || c.loginUnused:
	case ref.Kind == clusterTriggerAuthentication:
		link = append(link, pair{key: "clusterTriggerAuthentication", value: ref.Name})
	default:
		link = append(link, pair{key: "triggerAuthentication", value: ref.Name})
	}
	for _, p := range link {
		c.metadata[p.key] = p.value
	}
	c.added = append(link, c.added...)
	editKeys(e, node, t, *c)

	m.editAuthenticationRef(e, node)
	if m.ClusterAuthentication != "" {
		after.AuthenticationRef = &sentinel.AuthenticationRef{Name: m.ClusterAuthentication, Kind: clusterTriggerAuthentication}
	}
	return after
}

// editKeys makes the changes to a trigger's metadata.
func editKeys(e *editor, node *yaml.Node, t sentinel.Trigger, c changes) {
	metadata := at(node, "metadata")
	e.insert(metadata, node.Content[indexOf(node, "metadata")], c.added...)
	e.remove(metadata, c.removed...)
	for old, key := range c.renamed {
		e.set(metadata.Content[indexOf(metadata, old)], key)
		if t.Metadata[old] != c.metadata[key] {
			e.set(at(metadata, old), c.metadata[key])
		}
	}
}

// editAuthenticationRef points authenticationRef at KEDA's client certificate,
// which is all that it means on an external trigger.
func (m migration) editAuthenticationRef(e *editor, node *yaml.Node) {
	name, kind := pair{key: "name", value: m.ClusterAuthentication}, pair{key: "kind", value: clusterTriggerAuthentication}
	ref := at(node, "authenticationRef")
	if ref != nil && textAt(ref, "name") != "" && m.ClusterAuthentication != "" {
		e.own(ref)
		e.set(at(ref, "name"), name.value)
		if old := at(ref, "kind"); old != nil {
			e.set(old, kind.value)
		} else {
			e.insert(ref, at(ref, "name"), kind)
		}
		return
	}
	if ref != nil {
		e.remove(node, "authenticationRef")
	}
	if m.ClusterAuthentication != "" {
		e.insert(node, at(node, "type"), pair{key: "authenticationRef", nested: []pair{name, kind}})
	}
}
