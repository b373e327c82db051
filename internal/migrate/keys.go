package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// changes is what must happen to a trigger's own keys. It is a scalers.Draft.
type changes struct {
	// metadata is the keys afterwards.
	metadata map[string]string
	login    login
	// strategy is the ScaledJob's, for the notes.
	strategy string
	added    []pair
	removed  []string
	renamed  map[string]string
	// differences is how its numbers will differ.
	notes, differences []string
	// connection is a new one that it needs. loginUnused says that the server is not to read its TriggerAuthentication.
	connection  *Connection
	loginUnused bool
}

func (c *changes) Differs(how string) { c.differences = append(c.differences, how) }

func (c *changes) Advise(what string) { c.notes = append(c.notes, what) }

// take removes a key without a word, and returns its value.
func (c *changes) take(key string) string {
	value, ok := c.metadata[key]
	if !ok {
		return ""
	}
	delete(c.metadata, key)
	if i := slices.IndexFunc(c.added, func(p pair) bool { return p.key == key }); i >= 0 {
		c.added = slices.Delete(c.added, i, i+1)
		return value
	}
	for old, name := range c.renamed {
		if name == key {
			delete(c.renamed, old)
			key = old
		}
	}
	c.removed = append(c.removed, key)
	return strings.TrimSpace(value)
}

// settleUnknown removes the keys that the built-in ignored, unless they look like a slip for one that would then take effect.
func (c *changes) settleUnknown(scaler scalers.Scaler) {
	keys := keysByName(scaler)
	for _, name := range slices.Sorted(maps.Keys(c.metadata)) {
		plain := strings.TrimSuffix(name, scalers.FromEnv)
		key, known := keys[plain]
		if !known && !c.isSlip(plain, keys) {
			c.Remove(name, "which the built-in ignores, and the server does not know")
		} else if known && c.login.parameters[plain] != "" && c.metadata[name] != "" && c.login.parameters[plain] != c.metadata[name] {
			winner := "the trigger's"
			if scaler.Migration().PrefersAuth(key.Name, name != plain) {
				winner = "the authentication's"
			}
			c.Advise(fmt.Sprintf("both the trigger and its authentication give %s; as in KEDA, %s value wins", plain, winner))
		}
	}
}

// isSlip reports whether a name that is none of the scaler's keys looks meant for one that is not given, or is the server's.
func (c *changes) isSlip(name string, keys map[string]*scalers.Key) bool {
	names := slices.Collect(maps.Keys(keys))
	for _, key := range triggers.ServerKeys() {
		names = append(names, key.Name)
	}
	meant := suggest.Misspelling(name, names)
	return meant == name || meant != "" && !c.Given(meant)
}

func (c *changes) Add(key, value, why string) {
	c.Remove(key, "which was empty")
	c.metadata[key] = value
	c.added = append(c.added, pair{key: key, value: value})
	c.notes = append(c.notes, fmt.Sprintf("added %s, %s", key, why))
}

func (c *changes) Remove(key, why string) {
	if _, ok := c.metadata[key]; ok {
		c.take(key)
		c.notes = append(c.notes, fmt.Sprintf("removed %s, %s", key, why))
	}
}

func (c *changes) Given(key string) bool {
	return strings.TrimSpace(c.metadata[key]+c.metadata[key+scalers.FromEnv]+c.login.parameters[key]) != ""
}

func (c *changes) IsZero(key string) bool {
	return strings.Trim(c.metadata[key], " 0") == ""
}

func (c *changes) Seen(key string) string {
	if value := cmp.Or(strings.TrimSpace(c.metadata[key]), c.login.parameters[key]); value != standin.Hidden {
		return value
	}
	return ""
}

func (c *changes) AuthUnseen() bool { return c.login.unseen }

func (c *changes) RemoveIgnored(keys ...string) {
	for _, key := range keys {
		c.Remove(key, "which the built-in ignores beside these other keys")
	}
}

// usesNoTLS reports whether a trigger with no tls key is known to use no TLS.
func (c *changes) usesNoTLS(rules scalers.Migration) bool {
	scheme, _, isURL := strings.Cut(strings.ToLower(strings.TrimSpace(c.metadata[rules.URLKey])), "://")
	return !c.login.unseen && (rules.URLKey == "" && rules.ReadsUnsafeSsl || isURL && !strings.HasSuffix(scheme, "s"))
}

// move renames a boolean key that KEDA would take to be about its link to the
// server. If the key is off, or the built-in does not read it, it goes.
func (c *changes) move(old, key, on string, read bool) error {
	text := strings.TrimSpace(c.metadata[old])
	if !read {
		c.Remove(old, "which this built-in ignores")
		return nil
	}
	set, err := strconv.ParseBool(text)
	_, taken := c.metadata[key]
	switch {
	case err != nil && text != "":
		return fmt.Errorf("%s: %.64q must be true or false", old, text)
	case !set:
		c.Remove(old, "which was off")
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
func plan(scaler scalers.Scaler, o object, t sentinel.Trigger, l login, set map[string]string) (changes, error) {
	rules := scaler.Migration()
	c := changes{metadata: maps.Clone(t.Metadata), login: l, renamed: map[string]string{}}
	err := errors.Join(
		c.move("unsafeSsl", "tlsSkipVerify", "true", rules.ReadsUnsafeSsl),
		c.move("enableTLS", "tls", "enable", rules.ReadsEnableTLS),
	)
	if err != nil {
		return changes{}, err
	}
	c.Remove("metricName", "which KEDA ignores") // left over from its earlier versions

	for _, key := range slices.Sorted(maps.Keys(set)) {
		if !c.Given(key) {
			c.Add(key, set[key], "as asked")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.metadata)) {
		if other, ok := rules.ReplacedBy[key]; ok && c.Given(other) {
			c.Remove(key, "since the server uses "+other)
		}
	}
	if rules.OptionalTarget != "" && o.hasFormula() && !c.Given(rules.OptionalTarget) {
		c.Add(rules.OptionalTarget, "1", "which the server needs, though the formula's target is the one that counts")
	}
	if rules.Adjust != nil {
		rules.Adjust(&c)
	}
	c.settleUnknown(scaler)
	switch {
	case !slices.ContainsFunc([]string{"tlsSkipVerify", "ca", "cert", "Cert", "key"}, c.Given) || c.Given("tls"):
	case c.usesNoTLS(rules):
		c.Add("tls", "disable", "to keep it off as the built-in did, despite the other TLS keys")
	case rules.URLKey != "" && c.Seen(rules.URLKey) == "":
		c.notes = append(c.notes, fmt.Sprintf("%s cannot be seen: unless its URL asks for TLS, add tls: disable, or the server will refuse the other TLS keys", rules.URLKey))
	}
	for _, key := range scaler.Keys() {
		if old, ok := rules.Defaults[key.Name]; ok && key.Default != "" && key.Default != old && !c.Given(key.Name) && !slices.ContainsFunc(key.Aliases, c.Given) {
			c.Add(key.Name, old, fmt.Sprintf("to keep the built-in's default of %s; the server's is %s", old, key.Default))
		}
	}
	err = c.keepJobs(rules, o.strategy())
	return c, err
}
