package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// changes is what must happen to a trigger's own keys.
type changes struct {
	// metadata is the keys afterwards.
	metadata map[string]string
	login    login
	// strategy is the ScaledJob's, for the notes.
	strategy string
	added    []pair
	removed  []string
	renamed  map[string]string
	notes    []string
}

func (c *changes) add(key, value, why string) {
	c.remove(key, "which was empty")
	c.metadata[key] = value
	c.added = append(c.added, pair{key: key, value: value})
	c.notes = append(c.notes, fmt.Sprintf("added %s, %s", key, why))
}

func (c *changes) remove(key, why string) {
	if _, ok := c.metadata[key]; ok {
		delete(c.metadata, key)
		c.removed = append(c.removed, key)
		c.notes = append(c.notes, fmt.Sprintf("removed %s, %s", key, why))
	}
}

// given reports whether a key is known to have a value, from any source.
func (c *changes) given(key string) bool {
	return strings.TrimSpace(c.metadata[key]+c.metadata[key+scalers.FromEnv]+c.login.parameters[key]) != ""
}

// isZero reports whether a number is absent or 0.
func (c *changes) isZero(key string) bool {
	return strings.Trim(c.metadata[key], " 0") == ""
}

// move renames a boolean key that KEDA would take to be about its link to the
// server. If the key is off, or the built-in does not read it, it goes.
func (c *changes) move(old, key, on string, read bool) error {
	text := strings.TrimSpace(c.metadata[old])
	if !read {
		c.remove(old, "which this built-in ignores")
		return nil
	}
	set, err := strconv.ParseBool(text)
	_, taken := c.metadata[key]
	switch {
	case err != nil && text != "":
		return fmt.Errorf("%s: %.64q must be true or false", old, text)
	case !set:
		c.remove(old, "which was off")
	case taken:
		return fmt.Errorf("it has both %s and %s; keep %[1]s alone", old, key)
	default:
		delete(c.metadata, old)
		c.metadata[key], c.renamed[old] = on, key
		c.notes = append(c.notes, fmt.Sprintf("renamed %s to %s, since KEDA reads %[1]s for its own link to the server", old, key))
	}
	return nil
}

// plan works out the keys that make the scaler do what the built-in did.
func plan(scaler scalers.Scaler, o object, t trigger, l login, set map[string]string) (changes, error) {
	b := builtIns[t.Type]
	c := changes{metadata: maps.Clone(t.Metadata), login: l, renamed: map[string]string{}}
	err := errors.Join(
		c.move("unsafeSsl", "tlsSkipVerify", "true", b.readsUnsafeSsl),
		c.move("enableTLS", "tls", "enable", b.readsEnableTLS),
	)
	if err != nil {
		return changes{}, err
	}
	for _, key := range ignoredKeys {
		c.remove(key, "which KEDA ignores")
	}

	for _, key := range slices.Sorted(maps.Keys(set)) {
		if !c.given(key) {
			c.add(key, set[key], "as asked")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.metadata)) {
		if other, ok := b.replacedBy[key]; ok && c.given(other) {
			c.remove(key, "since the server uses "+other)
		}
	}
	if b.optionalTarget != "" && o.hasFormula() && !c.given(b.optionalTarget) {
		c.add(b.optionalTarget, "1", "which the server needs, though the formula's target is the one that counts")
	}
	if b.adjust != nil {
		b.adjust(&c)
	}
	switch {
	case !slices.ContainsFunc([]string{"tlsSkipVerify", "ca", "cert", "Cert", "key"}, c.given) || c.given("tls"):
	case b.hasPlainLink(c.metadata, l):
		c.add("tls", "disable", "to keep it off as the built-in did, despite the other TLS keys")
	case b.urlKey != "" && c.seen(b.urlKey) == "":
		c.notes = append(c.notes, fmt.Sprintf("%s cannot be seen: unless its URL asks for TLS, add tls: disable, or the server will refuse the other TLS keys", b.urlKey))
	}
	for _, key := range scaler.Keys() {
		if old, ok := b.defaults[key.Name]; ok && key.Default != "" && key.Default != old && !c.given(key.Name) && !slices.ContainsFunc(key.Aliases, c.given) {
			c.add(key.Name, old, fmt.Sprintf("to keep the built-in's default of %s; the server's is %s", old, key.Default))
		}
	}
	err = c.keepJobs(b, o.strategy())
	return c, err
}
