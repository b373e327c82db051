package scalers

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
)

// A Scaler is a plugin as the server takes it. New makes one.
type Scaler struct {
	scalerType         string
	connection, config keyStruct
	// trigger and connect take values of those structs.
	trigger   func(conn, config any) (Trigger, error)
	connect   func(conn any) Connection
	details   []*Detail
	migration Migration
}

// A keyStruct is a struct type, and the keys of its fields.
type keyStruct struct {
	reflect.Type
	keys []Key
}

func tagged(t reflect.Type) keyStruct { return keyStruct{t, keysOf(t)} }

// New returns the plugin for a scalerType, with the keys that C and K declare.
// It panics if their tags are malformed.
func New[C Connection, K Config[C]](scalerType string) Scaler {
	return Scaler{
		scalerType: scalerType,
		connection: tagged(reflect.TypeFor[C]()),
		config:     tagged(reflect.TypeFor[K]()),
		trigger:    func(conn, config any) (Trigger, error) { return config.(K).Trigger(conn.(C)) },
		connect:    func(conn any) Connection { return conn.(C) },
	}
}

// Type returns the scalerType.
func (s Scaler) Type() string { return s.scalerType }

// Keys lists the plugin's keys, the connection's first.
func (s Scaler) Keys() []Key {
	keys := slices.Clone(s.connection.keys)
	for i := range keys {
		keys[i].Connection = true
	}
	return append(keys, s.config.keys...)
}

// Input is a trigger's keys, by who wrote them.
type Input struct {
	// Metadata is the trigger's own text, with FromEnv keys already resolved.
	Metadata map[string]string
	// Auth holds the parameters of a TriggerAuthentication. It may serve several
	// kinds of trigger, so parameters that this one does not know are passed over.
	Auth map[string]string
	// Named holds the keys of an admin's named connection. When it is not nil,
	// the trigger can neither change them nor add to the Connection. A value that the
	// admin took from a file or the environment has FromEnv after its key.
	Named map[string]string
	// Unknown holds, by Key.Name, stand-ins for keys that will be set to values that
	// cannot be seen. Parse leaves out each KeyError that depends on one of them, and
	// its result is then good only for its error.
	Unknown map[string]string
}

// Parsed is a trigger that is ready to be watched.
type Parsed struct {
	Trigger
	Connection Connection
	// Secrets lists the values to keep out of any text about this trigger: those of
	// Secret keys, and any text that came from the environment or a Secret.
	Secrets []Secret
}

// Parse decodes and checks a trigger's keys without I/O, and reports all mistakes
// in one error. Each of extras points to a further struct of keys to fill.
func (s Scaler) Parse(in Input, extras ...any) (Parsed, error) {
	d := newDecoder(in, s.migration)
	conn, config := reflect.New(s.connection.Type), reflect.New(s.config.Type)
	connOK := d.decode(conn, s.connection.keys, true)
	configOK := d.decode(config, s.config.keys, false)
	for _, extra := range extras {
		d.decode(reflect.ValueOf(extra), keysOf(reflect.TypeOf(extra).Elem()), false)
	}
	d.rejectUnknown()

	parsed := Parsed{Connection: s.connect(conn.Elem().Interface()), Secrets: d.secrets}
	if connOK && configOK {
		d.failIfSure(Guard(func() (err error) {
			if parsed.Trigger, err = s.trigger(conn.Elem().Interface(), config.Elem().Interface()); err != nil {
				return err
			}
			return parsed.check()
		}))
	}
	if err := d.err(); err != nil {
		return Parsed{}, err
	}
	return parsed, nil
}

// Metrics returns the metrics that a trigger which Parse refuses will have once it is
// mended, or nil if its keys do not show that. It passes over every mistake, and over
// the Connection's Validate, which can be costly.
func (s Scaler) Metrics(in Input) []Metric {
	d := newDecoder(in, s.migration)
	conn, config := reflect.New(s.connection.Type), reflect.New(s.config.Type)
	for _, key := range s.connection.keys {
		_ = d.decodeKey(key, conn.Elem().FieldByIndex(key.index))
	}
	d.decode(config, s.config.keys, false)
	trigger, _ := Guarded(func() (Trigger, error) { return s.trigger(conn.Elem().Interface(), config.Elem().Interface()) })
	if trigger.check() != nil {
		return nil
	}
	return trigger.Metrics
}

var metricName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]{0,46}[A-Za-z0-9])?$`)

// check catches a plugin's own mistakes before KEDA sees them.
func (t Trigger) check() error {
	if t.Source == nil || len(t.Metrics) == 0 {
		return errors.New("the scaler gave no source or no metric")
	}
	for _, m := range t.Metrics {
		if !metricName.MatchString(m.Name) {
			return fmt.Errorf("the scaler's metric name %q is not up to 48 letters, digits, - and _", m.Name)
		}
		// KEDA keeps three decimals, and holds the thousandths in 64 bits.
		if math.IsNaN(m.Target) || m.Target < 0.001 || m.Target > 1e15 {
			return fmt.Errorf("the target of %s is %v, but must be from 0.001 to 1e15", m.Name, m.Target)
		}
	}
	return nil
}

// CheckConnection checks a named connection's keys as far as it can without a
// trigger. A missing key is no mistake, unless no trigger could add it.
func (s Scaler) CheckConnection(named map[string]string) error {
	d := newDecoder(Input{Named: named}, s.migration)
	d.partial = true
	d.decode(reflect.New(s.connection.Type), s.connection.keys, true)
	d.decode(reflect.New(s.config.Type), s.config.keys, false)
	d.rejectUnknown()
	return d.err()
}
