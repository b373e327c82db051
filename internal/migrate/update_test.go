package migrate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const (
	builtInList = "{type: redis, metadata: {address: x, listName: l}}"
	ourList     = `{type: external-push, metadata: {scalerAddress: "scaler:9090", scalerType: redis, address: x, listName: l}}`
	cpu         = `{type: cpu, metadata: {value: "60"}}`
	fallback    = "  fallback: {failureThreshold: 3, replicas: 6}\n"
	formula     = "  advanced: {scalingModifiers: {formula: a, target: \"1\"}}\n"
)

// triggerTypes migrates an object, checks that a further run changes nothing, and lists its triggers' types.
func triggerTypes(t *testing.T, text string) string {
	got := migrate(text, mutualTLS)
	assert.Equal(t, string(got.Text), string(migrate(string(got.Text), mutualTLS).Text), "a further run")
	var object struct {
		Spec struct{ Triggers []struct{ Type string } }
	}
	require.NoError(t, yaml.Unmarshal(got.Text, &object))
	var types []string
	for _, trigger := range object.Spec.Triggers {
		types = append(types, trigger.Type)
	}
	return strings.Join(types, " ")
}

func TestASentinelIsAddedWhereOneIsNeeded(t *testing.T) {
	const other = `{type: external, metadata: {scalerAddress: "other:1"}}`
	const byHand = `{type: metrics-api, metadata: {url: "http://scaler:9190/up", valueLocation: value, targetValue: "1"}}`
	with := func(triggers ...string) string { return scaledObjectWith(strings.Join(triggers, "\n  - ")) }
	for text, want := range map[string]string{
		with(builtInList):                                          "external-push",
		with(builtInList) + "  fallback:\n":                        "external-push",
		with(builtInList) + fallback:                               "external-push metrics-api",
		with(ourList) + fallback:                                   "external-push metrics-api",
		with(cpu, builtInList, builtInList):                        "cpu external-push external-push metrics-api",
		with(ourList, "{type: memory}"):                            "external-push memory metrics-api",
		with(ourList, builtInList, cpu):                            "external-push external-push cpu metrics-api metrics-api",
		with(ourList, byHand, cpu):                                 "external-push metrics-api cpu",
		with(other, cpu) + fallback:                                "external cpu",
		redisWith("listLength: x") + fallback:                      "redis",
		"x: &cpu " + cpu + "\n" + with(ourList, "*cpu"):            "external-push cpu metrics-api",
		"x: &cpu " + cpu + "\n" + with(ourList, "<<: *cpu"):        "external-push cpu metrics-api",
		"x: &t " + ourList + "\n" + with(cpu, "*t"):                "cpu external-push metrics-api",
		"x: &f {replicas: 6}\n" + with(ourList) + "  fallback: *f": "external-push metrics-api",
		"x: &s\n" + fallback + with(ourList) + "  <<: *s":          "external-push metrics-api",
	} {
		assert.Equal(t, want, triggerTypes(t, text), text)
	}
}

func TestASentinelFollowsAnyLastTrigger(t *testing.T) {
	const head = "kind: ScaledObject\nmetadata: {name: o}\nspec:\n  triggers:"
	for _, list := range []string{
		"\n  - " + ourList + "\n  -\n    type: cpu",
		"\n  - " + ourList + "\n  - # the load\n        type: cpu\n",
		"\n  - " + ourList + "\n  - type: cpu\n# a note\n    name: a\n      b\n\n      c\n# the end",
		"\n  - " + ourList + "\n  - type: cpu\n    name: |\n      a",
		"\n  - " + ourList + "\n  - type: cpu\n    name: |+\n      a\n\n\n  paused: false",
		"\n  - " + ourList + "\n  - type: cpu\n    name:\n  paused: false",
		"\n  - " + ourList + "\n  - {\n    type: cpu\n  }\n...\n",
		" [" + ourList + ", " + cpu + ",]",
		" [\n    " + ourList + ",\n    " + cpu + ", # the load\n  ]",
		" [" + ourList + ", {type: cpu, name: null, metadata: { }}]",
	} {
		assert.Equal(t, "external-push cpu metrics-api", triggerTypes(t, head+list), list)
	}
}

func TestAnObjectThatCannotGetItsSentinelIsLeftAlone(t *testing.T) {
	for text, why := range map[string]string{
		strings.Replace(scaledObjectWith(ourList), "triggers:", "triggers: &t", 1):       "anchor",
		strings.Replace(scaledObjectWith(ourList), "scaler:9090", "scaler", 1):           "scalerAddress",
		strings.Replace(scaledObjectWith(ourList), "scaler:", "a b:", 1):                 "scalerAddress",
		strings.Replace(scaledObjectWith(ourList), "scaler:", "${HOST}:", 1):             "it is a template",
		strings.Replace(scaledObjectWith(builtInList), "name: o", "name: {{ .N }}", 1):   "it is a template",
		strings.Replace(scaledObjectWith(builtInList), "name: o", `name: "{{ .N }}"`, 1): "it is a template",
	} {
		got := migrate(text+fallback, mutualTLS)
		assert.Equal(t, text+fallback, string(got.Text))
		require.NotEmpty(t, got.Findings, text)
		for _, finding := range got.Findings {
			assert.Equal(t, LeftAlone, finding.Outcome, text)
		}
		assert.Contains(t, strings.Join(got.Findings[len(got.Findings)-1].Details, "\n"), why)
	}
}

func TestNothingIsPushedUnderAFormula(t *testing.T) {
	for text, want := range map[string]string{
		scaledObjectWith(builtInList) + formula:                                                       "external",
		scaledObjectWith(ourList) + formula:                                                           "external",
		scaledObjectWith(ourList) + formula + fallback:                                                "external metrics-api",
		scaledObjectWith(builtInList) + "  advanced: {scalingModifiers: {}}":                          "external-push",
		scaledObjectWith(`{type: external-push, metadata: {scalerAddress: x}}`) + formula:             "external-push",
		"x: &a {scalingModifiers: {formula: a}}\n" + scaledObjectWith(builtInList) + "  advanced: *a": "external",
	} {
		assert.Equal(t, want, triggerTypes(t, text), text)
	}
}

func TestUpdatesAreReported(t *testing.T) {
	assert.Equal(t, []Finding{
		{Line: 6, Subject: "ScaledObject a/o, trigger 0 (external-push)", ScalerType: "external-push", Outcome: Updated, Details: []string{noPushUnderFormula}},
		{Line: 6, Subject: "ScaledObject a/o", Outcome: Updated, Details: []string{"added the trigger sentinel, which an object with fallback needs while the server is down"}},
	}, migrate(scaledObjectWith(ourList)+formula+fallback, mutualTLS).Findings)

	shared := migrate(scaledObjectWith("&t "+ourList)+formula, mutualTLS)
	assert.Equal(t, []Finding{{Line: 6, Subject: "ScaledObject a/o, trigger 0 (external-push)", ScalerType: "external-push", Outcome: LeftAlone, Details: reasons(errShared)}}, shared.Findings)
}
