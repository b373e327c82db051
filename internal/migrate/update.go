package migrate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// update brings a trigger that already calls the server to what converting it
// would give. It returns what it changed, which is nothing on a further run.
func (m migration) update(o object, node *yaml.Node, t sentinel.Trigger, e *editor) ([]string, error) {
	l := login{}
	ref := &sentinel.AuthenticationRef{Name: t.Metadata["triggerAuthentication"]}
	if name := t.Metadata["clusterTriggerAuthentication"]; name != "" {
		ref = &sentinel.AuthenticationRef{Name: name, Kind: clusterTriggerAuthentication}
	}
	if logins, err := m.logins(o.namespace, ref); err == nil {
		l = logins[0]
	}
	c := changes{metadata: maps.Clone(t.Metadata), login: l}
	scaler, _ := m.scaler(strings.TrimSpace(t.Metadata["scalerType"]))
	if err := c.keepJobs(scaler.Migration(), o.strategy()); err != nil {
		return nil, err
	}
	stopPush := t.Type == externalPush && o.hasFormula()
	switch {
	case !stopPush && c.added == nil:
		return nil, nil
	case o.shared || isShared(node):
		return nil, errShared
	}
	if stopPush {
		e.set(at(node, "type"), external)
		c.notes = append(c.notes, noPushUnderFormula)
	}
	if c.added != nil {
		if e.own(at(node, "metadata")); e.err == nil {
			editKeys(e, node, t, c)
		}
	}
	return c.notes, e.finish()
}

// placeholder finds, in a URL, what is left of {{ }}, ${VAR} or $(VAR) after escaping.
var placeholder = regexp.MustCompile(`%7B|%24|\$`)

// addSentinels appends the sentinels that an object with those triggers lacks, and returns things to know.
func addSentinels(o object, list *yaml.Node, triggers []sentinel.Trigger, e *editor) ([]string, error) {
	fallback := follow(o.node, "spec", "fallback")
	guarded := sentinel.Object{
		Kind: o.kind, Namespace: o.namespace, Name: o.name,
		Fallback: fallback != nil && fallback.Tag != "!!null", Triggers: triggers,
	}
	missing, err := guarded.Missing()
	if err == nil && len(missing) == 0 {
		return nil, nil
	}
	var notes []string
	var items [][]pair
	for _, s := range missing {
		switch {
		case o.shared:
			err = errShared
		case placeholder.MatchString(s.Metadata["url"]), isTemplate(follow(o.node, "metadata", "name")), isTemplate(follow(o.node, "metadata", "namespace")):
			err = errTemplate
		case !s.IsSentinel():
			err = errors.New("scalerAddress: its host cannot be part of a URL")
		}
		items = append(items, sentinelPairs(s))
		notes = append(notes, fmt.Sprintf("added the trigger %s, which an object with %s needs while the server is down", s.Name, guarded.Need()))
		if ref := s.AuthenticationRef; ref != nil {
			notes = append(notes, fmt.Sprintf("it needs the parameters cert, key and ca from %q, so upgrade the chart before applying it", ref.Name))
		}
	}
	if err == nil {
		e.appendItems(list, items)
		err = e.finish()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it has %s, and the sentinel trigger that this needs cannot be added", guarded.Need()), err)
	}
	return notes, nil
}

func sentinelPairs(s sentinel.Trigger) []pair {
	var metadata []pair
	for _, key := range sentinel.Keys {
		if value, ok := s.Metadata[key]; ok {
			metadata = append(metadata, pair{key: key, value: value})
		}
	}
	pairs := []pair{{key: "type", value: s.Type}, {key: "name", value: s.Name}, {key: "metadata", nested: metadata}}
	if ref := s.AuthenticationRef; ref != nil {
		nested := []pair{{key: "name", value: ref.Name}}
		if ref.Kind != "" {
			nested = append(nested, pair{key: "kind", value: ref.Kind})
		}
		pairs = append(pairs, pair{key: "authenticationRef", nested: nested})
	}
	return pairs
}
