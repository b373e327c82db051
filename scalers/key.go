package scalers

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
)

// FromEnv ends the name of a key whose value KEDA took from the workload's environment.
const FromEnv = "FromEnv"

// A KeyType is the form of a key's value.
type KeyType string

// The forms. Text includes that of types with a parser of their own.
const (
	Text     KeyType = "text"
	Boolean  KeyType = "boolean"
	Integer  KeyType = "integer"
	Number   KeyType = "number"
	Duration KeyType = "duration"
	List     KeyType = "list"
	Map      KeyType = "map"
)

// keyTypes has a Go type for each form.
var keyTypes = map[KeyType]reflect.Type{
	Text: reflect.TypeFor[string](), Boolean: reflect.TypeFor[bool](), Integer: reflect.TypeFor[int](), Number: reflect.TypeFor[float64](),
	Duration: reflect.TypeFor[time.Duration](), List: reflect.TypeFor[[]string](), Map: reflect.TypeFor[map[string]string](),
}

// A Key describes one key, as its struct tags declare it.
type Key struct {
	Name    string
	Aliases []string
	Default string
	// Implied is what an absent key comes to, where the scaler must tell it from a given one and so has no Default.
	Implied string
	// Help is a sentence or two. Single quotes mark text that is typed as it stands.
	Help string
	// Min, Max and Above are bounds, written as values are.
	Min, Max, Above string
	Enum            []string
	Type            KeyType
	// Examples are valid values, for migrate to try where it cannot see the real one.
	Examples []string
	// Refused, if set, is why the key cannot be honoured.
	Refused  string
	Required bool
	Secret   bool
	// Connection keys belong to the plugin's Connection.
	Connection bool
	// Admin keys come only from a named connection.
	Admin bool
	// Open keys may be added to a named connection by a trigger.
	Open bool

	index []int
}

// KeysOf lists the keys that the struct T declares.
func KeysOf[T any]() []Key { return append([]Key(nil), keysOf(reflect.TypeFor[T]())...) }

func (k Key) names() []string { return append([]string{k.Name}, k.Aliases...) }

var keyCache sync.Map // reflect.Type → []Key

func keysOf(t reflect.Type) []Key {
	if keys, ok := keyCache.Load(t); ok {
		return keys.([]Key)
	}
	var keys []Key
	for _, field := range reflect.VisibleFields(t) {
		if _, ok := field.Tag.Lookup("key"); ok {
			keys = append(keys, newKey(field))
		}
	}
	keyCache.Store(t, keys)
	return keys
}

func newKey(field reflect.StructField) Key {
	name, options, _ := strings.Cut(field.Tag.Get("key"), ",")
	key := Key{
		Name:     name,
		Aliases:  splitList(field.Tag.Get("alias")),
		Default:  field.Tag.Get("default"),
		Enum:     splitList(field.Tag.Get("enum")),
		Refused:  field.Tag.Get("refuse"),
		Secret:   holdsSecret(field.Type),
		Type:     typeOf(field.Type),
		Examples: strings.FieldsFunc(field.Tag.Get("example"), func(r rune) bool { return r == '|' }),
		index:    field.Index,
		Implied:  field.Tag.Get("implied"),
		Help:     field.Tag.Get("help"),
		Min:      field.Tag.Get("min"),
		Max:      field.Tag.Get("max"),
		Above:    field.Tag.Get("above"),
	}
	if name == "" || !field.IsExported() {
		panic(fmt.Sprintf("scalers: field %s must be exported and name its key", field.Name))
	}
	for _, option := range splitList(options) {
		switch option {
		case "required":
			key.Required = true
		case "admin":
			key.Admin = true
		case "open":
			key.Open = true
		default:
			panic(fmt.Sprintf("scalers: key %s has the unknown option %q", name, option))
		}
	}
	return key
}

func typeOf(t reflect.Type) KeyType {
	for form, plain := range keyTypes {
		if t == plain || t == reflect.PointerTo(plain) || t.Kind() == reflect.Map && form == Map {
			return form
		}
	}
	return Text
}

func holdsSecret(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t == reflect.TypeFor[Secret]()
}

// splitList splits on commas and drops spaces and empty items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
