package main

import (
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/cli"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
)

var (
	update = flag.Bool("update", false, "rewrite the manual's key tables")
	// keyTable is a generated table, between comments that name its keys.
	keyTable = regexp.MustCompile(`(?s)<!-- keys: ([^>]+) -->\n.*?<!-- end -->`)
)

func named(keys []scalers.Key) func(scalers.Key) bool {
	return func(key scalers.Key) bool {
		return slices.ContainsFunc(keys, func(other scalers.Key) bool { return other.Name == key.Name })
	}
}

// keyTables returns each table's keys by its name. Keys with a table of their own are in no scaler's.
func keyTables() map[string][]scalers.Key {
	ofPolicy := scalers.KeysOf[policy.Settings]()
	// This one is the policy's, but is no part of drain-time mode.
	i := slices.IndexFunc(ofPolicy, func(key scalers.Key) bool { return key.Name == "countInFlight" })
	tables := map[string][]scalers.Key{
		"common":     append(scalers.KeysOf[triggers.CommonKeys](), ofPolicy[i]),
		"drain-time": slices.Concat(ofPolicy[:i], ofPolicy[i+1:]),
		"tls":        scalers.KeysOf[scalers.TLS](),
		"remote":     scalers.KeysOf[kafka.RemoteConfig](),
		"page cache": slices.Concat(scalers.KeysOf[kafka.CacheConnection](), scalers.KeysOf[kafka.CacheConfig]()),
	}
	apart := named(slices.Concat(tables["tls"], tables["page cache"], tables["remote"]))
	for _, scaler := range builtIn() {
		for _, key := range slices.DeleteFunc(scaler.Keys(), apart) {
			name := scaler.Type() + map[bool]string{true: " connection"}[key.Connection]
			tables[name] = append(tables[name], key)
		}
	}
	return tables
}

func TestKeyTablesAreCurrent(t *testing.T) {
	tables, listed := keyTables(), map[string]bool{}
	for file, page := range manual(t) {
		current := keyTable.ReplaceAllStringFunc(page, func(old string) string {
			name := keyTable.FindStringSubmatch(old)[1]
			require.Contains(t, tables, name, file)
			for _, key := range tables[name] {
				listed[key.Name+key.Help] = true
			}
			return "<!-- keys: " + name + " -->\n" + cli.KeyTable(tables[name]) + "<!-- end -->"
		})
		if *update {
			require.NoError(t, os.WriteFile(filepath.Join("..", "..", file), []byte(current), 0o644))
		} else {
			assert.Equal(t, current, page, "run make docs for %s", file)
		}
	}
	for name, keys := range tables {
		for _, key := range keys {
			assert.NotEmpty(t, key.Help+key.Refused, "%s of %s has no help", key.Name, name)
			assert.True(t, listed[key.Name+key.Help], "no table has %s of %s", key.Name, name)
		}
	}
}

func TestEveryScalerIsListed(t *testing.T) {
	for _, scaler := range builtIn() {
		assert.Contains(t, manual(t)["docs/triggers.md"], "`"+scaler.Type()+"`")
	}
}

// The code applies an implied default by itself, so stating it must change nothing.
func TestImpliedDefaultsAreTrue(t *testing.T) {
	all := examples(t)
	holds := func(key scalers.Key, value string) bool {
		return slices.ContainsFunc(all, func(e example) bool {
			without, err := e.effect(key.Name, "")
			with, _ := e.effect(key.Name, value)
			return err == nil && reflect.DeepEqual(without, with)
		})
	}
	for name, keys := range keyTables() {
		for _, key := range keys {
			if key.Implied != "" && key.Implied != "required" {
				assert.True(t, holds(key, key.Implied), "%s of %s", key.Name, name)
			}
		}
	}
	assert.False(t, holds(scalers.Key{Name: "targetUtilization"}, "0.8"))
}

// effect returns what the example comes to with one key set, and without those that would outrank it.
func (e example) effect(key, value string) ([]any, error) {
	named := map[string]string{} // only there may every key be set
	for _, keys := range []map[string]string{e.Metadata, e.Auth, e.Named} {
		maps.Copy(named, keys)
	}
	delete(named, "lagCount")
	named[key] = value
	var common triggers.CommonKeys
	var settings policy.Settings
	parsed, err := e.scaler.Parse(scalers.Input{Named: named}, &common, &settings)
	for _, on := range []**bool{&settings.DownstreamGuard, &settings.CountInFlight} {
		if *on != nil && **on {
			*on = nil // the policy asks only whether these are false
		}
	}
	decider, policyErr := policy.New(settings, parsed.Trigger)
	return []any{parsed.Connection, parsed.Source, common, decider}, errors.Join(err, policyErr)
}
