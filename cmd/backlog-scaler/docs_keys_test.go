package main

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
)

// A keyRow is one row of a Keys table.
type keyRow struct {
	keys []string
	// stated is its Default column, without backquotes.
	stated string
}

// keyRows returns the rows of the tables in a page's Keys section.
func keyRows(page string) []keyRow {
	_, section, _ := strings.Cut(page, "\n## Keys\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var rows []keyRow
	inKeyTable := false
	for line := range strings.Lines(section) {
		cells := strings.Split(line, "|")
		switch {
		case len(cells) < 4 || cells[0] != "":
			inKeyTable = false
		case strings.TrimSpace(cells[2]) == "Default":
			inKeyTable = true
		case inKeyTable:
			row := keyRow{stated: strings.TrimSpace(strings.ReplaceAll(cells[2], "`", ""))}
			for _, span := range codeSpan.FindAllStringSubmatch(cells[1], -1) {
				row.keys = append(row.keys, span[1])
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// noValue matches the words for a key that has no fixed default.
var noValue = regexp.MustCompile(`^(|none|off|learned|one is required|(the|from) .*)$`)

// statesDefault reports whether a row is right about the default of one of its keys.
func statesDefault(row keyRow, key scalers.Key, scalerTypes []string, all []example) bool {
	switch {
	case key.Default != "":
		return row.stated == key.Default
	case key.Required, key.Name == "scalerType":
		return row.stated == "required"
	case noValue.MatchString(row.stated):
		return true
	case key.Refused != "":
		return row.stated == "refused"
	case key.Name == "port": // each driver applies its protocol's own
		return row.stated == map[string]string{"postgresql": "5432", "mysql": "3306"}[scalerTypes[0]]
	}
	// The tags give no default, so the stated value must make no difference to an example.
	value, _, _ := strings.Cut(row.stated, " for ")
	return slices.ContainsFunc(all, func(e example) bool {
		if scalerTypes != nil && !slices.Contains(scalerTypes, e.scaler.Type()) {
			return false
		}
		without, err := e.effect(row.keys, key.Name, "")
		with, _ := e.effect(row.keys, key.Name, value)
		return err == nil && reflect.DeepEqual(without, with)
	})
}

// effect returns what the example comes to without some keys, and with one set.
func (e example) effect(without []string, key, value string) ([]any, error) {
	named := map[string]string{} // only there may every key be set
	for _, keys := range []map[string]string{e.Metadata, e.Auth, e.Named} {
		maps.Copy(named, keys)
	}
	maps.DeleteFunc(named, func(name, _ string) bool { return slices.Contains(without, strings.TrimSuffix(name, scalers.FromEnv)) })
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

// A keyPage is what a page's Keys tables must list. Its scalerTypes are nil if the keys are for all.
type keyPage struct {
	keys        []scalers.Key
	scalerTypes []string
}

func (p keyPage) mistakes(page string, all []example) []string {
	var mistakes, known []string
	rows := keyRows(page)
	for _, key := range p.keys {
		if slices.Contains(known, key.Name) {
			continue // several scaler types share the page
		}
		known = append(append(known, key.Name, key.Name+scalers.FromEnv), key.Aliases...)
		listed := false
		for _, row := range rows {
			if !slices.Contains(row.keys, key.Name) {
				continue
			}
			if listed = true; !statesDefault(row, key, p.scalerTypes, all) {
				mistakes = append(mistakes, fmt.Sprintf("the default of %s is not %q", key.Name, row.stated))
			}
		}
		if !listed {
			mistakes = append(mistakes, "it lacks the key "+key.Name)
		}
	}
	for _, row := range rows {
		for _, key := range row.keys {
			if !slices.Contains(known, key) {
				mistakes = append(mistakes, "the code does not take "+key)
			}
		}
	}
	return mistakes
}

func TestKeyTablesMatchTheCode(t *testing.T) {
	pages, all := manual(t), examples(t)
	// This one is the policy's, but is no part of drain-time mode.
	policyKeys := scalers.KeysOf[policy.Settings]()
	i := slices.IndexFunc(policyKeys, func(key scalers.Key) bool { return key.Name == "countInFlight" })
	keyPages := map[string]keyPage{
		"docs/triggers.md":   {keys: append(scalers.KeysOf[triggers.CommonKeys](), policyKeys[i])},
		"docs/drain-time.md": {keys: slices.Concat(policyKeys[:i], policyKeys[i+1:])},
		"docs/page-cache.md": {slices.Concat(scalers.KeysOf[kafka.CacheConnection](), scalers.KeysOf[kafka.CacheConfig]()), []string{"kafka"}},
	}
	for _, scaler := range builtIn() {
		row := regexp.MustCompile("(?m)^\\|[^|]*`" + scaler.Type() + "`[^|]*\\|.*\\(\\.\\./(scalers/[a-z]+/README.md)\\)").FindStringSubmatch(pages["docs/triggers.md"])
		require.NotNil(t, row, "docs/triggers.md does not list %s", scaler.Type())
		p := keyPages[row[1]]
		keyPages[row[1]] = keyPage{append(p.keys, scaler.Keys()...), append(p.scalerTypes, scaler.Type())}
	}
	for name, p := range keyPages {
		assert.Empty(t, p.mistakes(pages[name], all), name)
	}
}

func TestKeyTablesCannotStateAWrongDefault(t *testing.T) {
	all := examples(t)
	keys := builtIn()[slices.IndexFunc(builtIn(), func(s scalers.Scaler) bool { return s.Type() == "redis-streams" })].Keys()
	for row, right := range map[string]bool{
		"`databaseIndex` | `0`": true, "`databaseIndex` | 10": false, "`databaseIndex` | none": false,
		"`stream` | required": true, "`stream` | none": false,
		"`username` | none": true, "`username` | `default`": false, "`username` | required": false,
		"`lagCount`, `pendingEntriesCount`, `streamLength` | 5":  true,
		"`lagCount`, `pendingEntriesCount`, `streamLength` | 50": false,
	} {
		listed := slices.DeleteFunc(slices.Clone(keys), func(key scalers.Key) bool { return !strings.Contains(row, "`"+key.Name+"`") })
		mistakes := keyPage{listed, nil}.mistakes("\n## Keys\n| Key | Default | Meaning |\n| "+row+" | |\n", all)
		assert.Equal(t, right, mistakes == nil, "%s: %v", row, mistakes)
	}
}
