package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// everyScaler stands for the keys that the server reads from every trigger.
const everyScaler = "common"

type keysCommand struct {
	Types       []string `arg:"" optional:"" name:"scalerType" help:"The scalers to print, or common for the keys that all take. The default is all of them."`
	Markdown    bool     `help:"Print tables for a README."`
	adminConfig `embed:""`
}

func (c keysCommand) Run(ctx context.Context, streams Console, list []scalers.Scaler) error {
	access, stop, err := c.open(list)
	defer stop()
	if err != nil {
		return err
	}
	byType := map[string][]scalers.Key{everyScaler: triggers.ServerKeys()}
	for _, scaler := range list {
		byType[scaler.Type()] = scaler.Keys()
	}
	all := slices.Sorted(slices.Values(slices.AppendSeq(access.Plugins.Types(), maps.Keys(byType))))
	if c.Types == nil {
		c.Types = all
	}
	var errs []error
	for _, name := range c.Types {
		keys := byType[name]
		if plugin, err := access.Plugins.Scaler(ctx, time.Now().Add(scalers.LoginTimeout), name); err != nil {
			errs = append(errs, err)
			continue
		} else if plugin != nil {
			keys = plugin.Keys()
		} else if !slices.Contains(all, name) {
			errs = append(errs, fmt.Errorf("%.64q is not one of %s%s", name, strings.Join(all, ", "), suggest.Hint(name, all)))
			continue
		}
		if c.Markdown {
			fmt.Fprintf(streams.Out, "## %s\n\n%s\n", name, KeyTable(keys))
			continue
		}
		fmt.Fprintln(streams.Out, name)
		for _, key := range keys {
			fmt.Fprintf(streams.Out, "  %s (%s)\n      %s\n", key.Name, explain.Printable(strings.Join(traits(key), ", ")), explain.Printable(meaning(key)))
		}
		fmt.Fprintln(streams.Out)
	}
	return errors.Join(errs...)
}

func traits(key scalers.Key) []string {
	all := []string{string(key.Type)}
	if key.Secret {
		all[0] = "secret"
	}
	if word, isValue := absent(key); isValue {
		all = append(all, "default "+word)
	} else if word != "" {
		all = append(all, word)
	}
	if key.Connection {
		all = append(all, "of the connection")
	}
	return all
}

// absent returns what leaving the key out comes to: a value, or a word about the key.
func absent(key scalers.Key) (word string, isValue bool) {
	switch value := cmp.Or(key.Default, key.Implied); {
	case key.Refused != "":
		return "refused", false
	case key.Required, value == "required":
		return "required", false
	case value == "" && key.Type == scalers.Boolean:
		return "false", true
	default:
		return value, value != ""
	}
}

// meaning is a key's help, and what its declaration adds to that.
func meaning(key scalers.Key) string {
	quoted := func(words []string) string { return "'" + strings.Join(words, "', '") + "'" }
	text := key.Help
	if key.Refused != "" {
		text = "Not supported: " + key.Refused + "."
	}
	if key.Enum != nil && key.Type == scalers.List {
		text += " Any of " + quoted(key.Enum) + "."
	} else if key.Enum != nil {
		text += " One of " + quoted(key.Enum) + "."
	}
	if key.Aliases != nil {
		text += " Also spelt " + quoted(key.Aliases) + "."
	}
	if key.Admin {
		text += " Named connections only."
	}
	return strings.TrimSpace(text)
}

// literal is text in single quotes. An apostrophe follows a letter, so it opens none.
var literal = regexp.MustCompile(`(^|[\s(])'([^']+)'`)

// KeyTable returns the keys as a Markdown table.
func KeyTable(keys []scalers.Key) string {
	table := "| Key | Default | Meaning |\n|---|---|---|\n"
	cell := func(text string) string { return strings.ReplaceAll(explain.Printable(text), "|", `\|`) }
	for _, key := range keys {
		word, isValue := absent(key)
		if isValue {
			word = "`" + word + "`"
		}
		table += fmt.Sprintf("| `%s` | %s | %s |\n", key.Name, cell(word), cell(literal.ReplaceAllString(meaning(key), "$1`$2`")))
	}
	return table
}
