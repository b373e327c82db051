package scalers

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/redact"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
)

// mostUnknownKeys bounds the work and the message that junk metadata can cause.
const mostUnknownKeys = 20

// A decoder fills structs from an Input, and gathers mistakes as it goes.
type decoder struct {
	in      Input
	order   Migration
	partial bool            // a trigger will add to in.Named later
	known   map[string]bool // true if worth suggesting
	secrets []Secret
	errs    []error
}

func newDecoder(in Input, order Migration) *decoder {
	return &decoder{in: in, order: order, known: map[string]bool{}}
}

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
	if d.errs == nil {
		return nil
	}
	redactor, hidden := redact.New(d.secrets), make([]error, len(d.errs))
	for i, err := range d.errs {
		hidden[i] = redactor.Error(err)
	}
	return errors.Join(hidden...)
}

// decode fills and validates the struct that target points to, and reports
// whether that went without a mistake.
func (d *decoder) decode(target reflect.Value, keys []Key, connection bool) bool {
	before := len(d.errs)
	for _, key := range keys {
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
	given, err := d.choose(key)
	switch {
	case err != nil:
		return err
	case given.text != "" && key.Refused != "":
		return fmt.Errorf("not supported: %s", key.Refused)
	case given.text == "" && key.Required && (!d.partial || key.Connection && !key.Open):
		return errors.New("required, but missing or empty")
	case given.text == "" && key.Default == "":
		return nil
	case given.text == "":
		given = value{text: key.Default}
	}
	if err := setValue(key, field, given); err != nil {
		if _, standIn := d.in.Unknown[key.Name]; standIn {
			return nil
		}
		// A type's own parser may have quoted the value.
		return redact.New(given.pieces()).Error(err)
	}
	d.noteSecrets(key, reflect.Indirect(field), given)
	return nil
}

// noteSecrets records what later messages must not show. Any private text counts,
// as a password may have been put in the wrong key. One that reads as a number or as
// one of the key's own words is no secret, and hiding it would garble messages.
func (d *decoder) noteSecrets(key Key, field reflect.Value, given value) {
	switch decoded := field.Interface().(type) {
	case Secret:
		d.secrets = append(d.secrets, decoded)
	case map[string]Secret:
		d.secrets = slices.AppendSeq(d.secrets, maps.Values(decoded))
	default:
		if key.Enum == nil && field.Kind() != reflect.Bool && !field.CanInt() && !field.CanFloat() {
			d.secrets = append(d.secrets, given.pieces()...)
		}
	}
}

// A value is a key's text. It is private if it came from the environment or a Secret.
type value struct {
	text    string
	private bool
}

func (v value) pieces() (pieces []Secret) {
	if v.private {
		for _, piece := range redact.Pieces(v.text) {
			pieces = append(pieces, Secret(piece))
		}
	}
	return pieces
}

// choose returns the key's value from whoever may set it.
func (d *decoder) choose(key Key) (value, error) {
	tenant, auth, named := lookup(d.in.Metadata, key), lookup(d.in.Auth, key), lookup(d.in.Named, key)
	if standIn, ok := d.in.Unknown[key.Name]; ok {
		tenant = value{text: standIn}
	} else if tenant.text == "" || auth.text != "" && auth.text != tenant.text && d.order.PrefersAuth(key.Name, tenant.private) {
		tenant = value{text: auth.text, private: true}
	}
	switch {
	case tenant.text == "":
		return named, nil
	case key.Admin:
		return value{}, errors.New("uses the server's own identity or files, so only a named connection (connectionRef) may set it")
	case named.text != "", d.in.Named != nil && key.Connection && !key.Open:
		return value{}, errors.New("belongs to the named connection, and a trigger cannot set it")
	}
	return tenant, nil
}

// lookup returns the first value that is not blank, a literal before FromEnv.
func lookup(values map[string]string, key Key) value {
	if len(values) == 0 {
		return value{}
	}
	for _, suffix := range []string{"", FromEnv} {
		for _, name := range key.names() {
			text := values[name+suffix]
			switch trimmed := strings.TrimSpace(text); {
			case trimmed == "":
			case key.Secret:
				return value{strings.TrimRight(text, "\r\n"), suffix == FromEnv}
			default:
				return value{trimmed, suffix == FromEnv}
			}
		}
	}
	return value{}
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
