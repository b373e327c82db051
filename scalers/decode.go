package scalers

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
)

// mostUnknownKeys bounds the work and the message that junk metadata can cause.
const mostUnknownKeys = 20

// A decoder fills structs from an Input, and gathers mistakes as it goes.
type decoder struct {
	in      Input
	partial bool            // a trigger will add to in.Named later
	known   map[string]bool // true if worth suggesting
	secrets []Secret
	errs    []error
}

func newDecoder(in Input) *decoder { return &decoder{in: in, known: map[string]bool{}} }

func (d *decoder) fail(err error) {
	if err != nil {
		d.errs = append(d.errs, err)
	}
}

// failIfSure records the mistakes that do not depend on a value that cannot be seen.
func (d *decoder) failIfSure(err error) {
	for _, mistake := range Mistakes(err) {
		if !dependsOn(mistake, d.in.Unknown) {
			d.fail(mistake)
		}
	}
}

// err joins the mistakes, with the secrets hidden in each.
func (d *decoder) err() error {
	hidden := make([]error, len(d.errs))
	for i, err := range d.errs {
		hidden[i] = Redact(err, d.secrets)
	}
	return errors.Join(hidden...)
}

// decode fills and validates the struct that target points to, and reports
// whether that went without a mistake.
func (d *decoder) decode(target reflect.Value, connection bool) bool {
	before := len(d.errs)
	for _, key := range keysOf(target.Type().Elem()) {
		key.Connection = connection
		for _, name := range key.names() {
			d.known[name] = key.Refused == ""
		}
		if err := d.decodeKey(key, target.Elem().FieldByIndex(key.index)); err != nil {
			d.fail(&KeyError{Keys: []string{key.Name}, Err: err})
		}
	}
	if v, ok := target.Interface().(Validator); ok && len(d.errs) == before && (connection || !d.partial) {
		d.failIfSure(Guard(v.Validate))
	}
	return len(d.errs) == before
}

func (d *decoder) decodeKey(key Key, field reflect.Value) error {
	text, err := d.choose(key)
	switch {
	case err != nil:
		return err
	case text != "" && key.Refused != "":
		return fmt.Errorf("not supported: %s", key.Refused)
	case text == "" && key.Required && (!d.partial || key.Connection && !key.Open):
		return errors.New("required, but missing or empty")
	case text == "" && key.Default == "":
		return nil
	case text == "":
		text = key.Default
	}
	if err := setValue(key, field, text); err != nil {
		if _, standIn := d.in.Unknown[key.Name]; !standIn {
			return err
		}
	}
	switch value := reflect.Indirect(field).Interface().(type) {
	case Secret:
		d.secrets = append(d.secrets, value)
	case map[string]Secret:
		d.secrets = slices.AppendSeq(d.secrets, maps.Values(value))
	}
	return nil
}

// choose returns the key's text from whoever may set it.
func (d *decoder) choose(key Key) (string, error) {
	tenant, auth, named := lookup(d.in.Metadata, key), lookup(d.in.Auth, key), lookup(d.in.Named, key)
	if standIn, ok := d.in.Unknown[key.Name]; ok {
		tenant = standIn
	} else if tenant == "" {
		tenant = auth
	} else if auth != "" && auth != tenant {
		return "", errors.New("the trigger and its TriggerAuthentication give different values; keep one")
	}
	switch {
	case tenant == "":
		return named, nil
	case key.Admin:
		return "", errors.New("uses the server's own identity or files, so only a named connection (connectionRef) may set it")
	case named != "", d.in.Named != nil && key.Connection && !key.Open:
		return "", errors.New("belongs to the named connection, and a trigger cannot set it")
	}
	return tenant, nil
}

// lookup returns the first value that is not blank, a literal before FromEnv.
func lookup(values map[string]string, key Key) string {
	if len(values) == 0 {
		return ""
	}
	for _, suffix := range []string{"", FromEnv} {
		for _, name := range key.names() {
			text := values[name+suffix]
			switch trimmed := strings.TrimSpace(text); {
			case trimmed == "":
			case key.Secret:
				return strings.TrimRight(text, "\r\n")
			default:
				return trimmed
			}
		}
	}
	return ""
}

func (d *decoder) rejectUnknown() {
	var unknown []string
	for _, values := range []map[string]string{d.in.Metadata, d.in.Named} {
		for name := range values {
			if _, ok := d.known[strings.TrimSuffix(name, FromEnv)]; !ok {
				unknown = append(unknown, name)
			}
		}
	}
	if len(unknown) == 0 {
		return
	}
	var candidates []string
	for name, usable := range d.known {
		if usable {
			candidates = append(candidates, name, name+FromEnv)
		}
	}
	slices.Sort(unknown)
	for i, name := range unknown {
		if i == mostUnknownKeys {
			d.fail(fmt.Errorf("and %d more unknown keys", len(unknown)-i))
			return
		}
		d.fail(fmt.Errorf("unknown key %.64q%s", name, suggest.Hint(name, candidates)))
	}
}
