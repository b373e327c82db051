package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/server"
)

// documents returns the YAML documents of the examples and of the manual's code blocks, by file.
func documents(t *testing.T) map[string][]any {
	texts := readFiles(t, "examples/*.yaml", "examples/config/*.yaml")
	for name, page := range manual(t) {
		for _, block := range yamlBlock.FindAllStringSubmatch(page, -1) {
			if !strings.HasPrefix(name, "examples/") { // the example plugin is not among our scalers
				texts[name] += "\n---\n" + block[1]
			}
		}
	}
	all := map[string][]any{}
	for name, text := range texts {
		for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
			var document any
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, name)
			all[name] = append(all[name], document)
		}
	}
	return all
}

// mappingsWith returns the mappings, at any depth, that have the key.
func mappingsWith(key string, value any) []map[string]any {
	var found []map[string]any
	children, _ := value.([]any)
	if mapping, ok := value.(map[string]any); ok {
		if children = slices.Collect(maps.Values(mapping)); mapping[key] != nil {
			found = append(found, mapping)
		}
	}
	for _, child := range children {
		found = append(found, mappingsWith(key, child)...)
	}
	return found
}

// An example is a trigger in the docs, with stand-ins for what it gets from elsewhere.
type example struct {
	file   string
	scaler scalers.Scaler
	scalers.Input
}

func examples(t *testing.T) []example {
	files := documents(t)
	var everything []any
	for _, list := range files {
		everything = append(everything, list...)
	}
	var all []example
	for file, list := range files {
		for _, metadata := range mappingsWith("scalerType", list) {
			if file == "docs/plugins.md" { // it lists plugins, not triggers
				continue
			}
			trigger := standin.Trigger{Input: scalers.Input{Metadata: map[string]string{}}}
			for key, value := range metadata {
				require.IsType(t, "", value, "%s: Kubernetes takes only text for %s", file, key)
				trigger.Metadata[key] = value.(string)
			}
			i := slices.IndexFunc(builtIn(), func(s scalers.Scaler) bool { return s.Type() == metadata["scalerType"] })
			require.GreaterOrEqual(t, i, 0, "%s has the unknown scalerType %s", file, metadata["scalerType"])

			// A login that the docs do not show may give any key of the connection.
			connection, authentication := trigger.Metadata["connectionRef"], trigger.Metadata["triggerAuthentication"]
			trigger.Named, trigger.Auth = namedKeys(everything, connection), parameters(t, list, authentication)
			unshown := connection != "" && trigger.Named == nil
			trigger.AnyAuth = unshown || authentication != "" && trigger.Auth == nil
			in, err := standin.Fill(builtIn()[i], trigger, &triggers.CommonKeys{}, &policy.Settings{})
			if unshown {
				in.Named, in.Auth = in.Auth, nil
			}
			if assert.NoError(t, err, file) {
				all = append(all, example{file, builtIn()[i], in})
			}
		}
	}
	return all
}

// namedKeys returns the keys of a named connection that the documents declare, or nil.
func namedKeys(documents []any, name string) map[string]string {
	for _, config := range mappingsWith("connections", documents) {
		if found := mappingsWith("keys", config["connections"].(map[string]any)[name]); len(found) > 0 {
			keys := map[string]string{}
			for key, value := range found[0]["keys"].(map[string]any) {
				switch value := value.(type) {
				case map[string]any: // a file or a variable
					keys[key] = standin.Hidden
				case []any:
					for _, item := range value {
						keys[key] += fmt.Sprint(item, ",")
					}
				default:
					keys[key] = fmt.Sprint(value)
				}
			}
			return keys
		}
	}
	return nil
}

// parameters returns what a TriggerAuthentication among the documents gives, or nil.
func parameters(t *testing.T, documents []any, name string) map[string]string {
	for _, object := range mappingsWith("spec", documents) {
		if object["kind"] == "TriggerAuthentication" && object["metadata"].(map[string]any)["name"] == name {
			given, err := kube.Parameters(object["spec"].(map[string]any), func(_, _, _ string) (string, error) { return standin.Hidden, nil })
			require.NoError(t, err, name)
			return given
		}
	}
	return nil
}

type (
	oneConnection     map[string]string
	oneAuthentication map[string]string
)

func (c oneConnection) Lookup(_, _, _ string) (map[string]string, error) { return c, nil }

func (a oneAuthentication) Lookup(context.Context, string, string, string, bool) (map[string]string, error) {
	return a, nil
}

// serve returns the error that the server has for the example's keys.
func (e example) serve(t *testing.T) error {
	access := triggers.Access{Connections: oneConnection(e.Named), Authentications: oneAuthentication(e.Auth)}
	registry, err := triggers.New(builtIn(), access, server.DefaultConfig().Limits, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	defer registry.Close()
	_, err = registry.Specs(t.Context(), triggers.Ref{Name: "example", Metadata: e.Metadata})
	return err
}

// TestExamplesParse gives every example, in a file or a page, to the server's own parser.
func TestExamplesParse(t *testing.T) {
	all := examples(t)
	require.Greater(t, len(all), len(builtIn()))
	for _, e := range all {
		assert.NoError(t, e.serve(t), e.file)
	}
	all[0].Metadata["misspelt"] = "1"
	assert.ErrorContains(t, all[0].serve(t), "misspelt", "this test would miss a wrong key")
}

// By default the chart has mutual TLS, no named connection and no right to a Secret.
func TestExamplesWorkWithTheChartsDefaults(t *testing.T) {
	for name, text := range readFiles(t, "examples/*.yaml", "examples/rq/scaledobject.yaml") {
		objects, err := manifest.Read([]byte(text))
		require.NoError(t, err, name)
		require.NotEmpty(t, objects, name)
		for _, object := range objects {
			for _, trigger := range object.Spec.Triggers {
				assert.Equal(t, &sentinel.AuthenticationRef{Name: "backlog-scaler", Kind: "ClusterTriggerAuthentication"}, trigger.AuthenticationRef, name)
				assert.Equal(t, "backlog-scaler.keda:9090", trigger.Metadata["scalerAddress"], name)
				assert.Empty(t, trigger.Metadata["connectionRef"]+trigger.Metadata["triggerAuthentication"], name)
			}
		}
		migrated, _, err := runMigrate(t, text, "-")
		require.NoError(t, err)
		assert.Equal(t, text, migrated, "%s lacks nothing, such as a sentinel", name)
	}
}

// TestTheDocumentedMigration checks that each diff in the manual is what migrate does.
func TestTheDocumentedMigration(t *testing.T) {
	diffs := diffBlock.FindAllStringSubmatch(manual(t)["docs/migrating.md"], -1)
	require.NotEmpty(t, diffs)
	for _, diff := range diffs {
		side := func(without byte) string {
			text := "kind: ScaledObject\nmetadata: {name: billing}\nspec:\n"
			for line := range strings.Lines(diff[1]) {
				if line[0] != without {
					text += "  " + line[1:]
				}
			}
			return text
		}
		out, _, err := runMigrate(t, side('+'), "-")
		require.NoError(t, err)
		assert.YAMLEq(t, side('-'), out)
	}
}
