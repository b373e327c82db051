package scalers

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
)

// Values holds decoded keys by name, each as a string, Secret, bool, int, float64,
// time.Duration, []string or map[string]string. A key with no value is left out.
type Values map[string]any

// NewDynamic is New for keys that are known only at run time. connection gets the values of
// the Connection keys, and trigger those of the others. The error lists the faults in the keys.
func NewDynamic(scalerType string, keys []Key, connection func(Values) Connection, trigger func(Values) (Trigger, error)) (Scaler, error) {
	var errs []error
	byOwner, taken := map[bool][]Key{}, map[string]bool{}
	for _, key := range keys {
		for _, name := range key.names() {
			if taken[name] {
				errs = append(errs, KeyErrorf(name, "is declared twice"))
			}
			taken[name] = true
		}
		if err := checkDeclaration(key); err != nil {
			errs = append(errs, KeyErrorf(key.Name, "%w", err))
		}
		byOwner[key.Connection] = append(byOwner[key.Connection], key)
	}
	if errs != nil {
		return Scaler{}, errors.Join(errs...)
	}
	ofConnection, ofConfig := structOf(byOwner[true]), structOf(byOwner[false])
	return Scaler{
		scalerType: scalerType, connection: ofConnection, config: ofConfig,
		connect: func(conn any) Connection { return connection(ofConnection.values(conn)) },
		trigger: func(_, config any) (Trigger, error) { return trigger(ofConfig.values(config)) },
	}, nil
}

func checkDeclaration(key Key) error {
	bounds := []string{key.Min, key.Max, key.Above}
	switch {
	case keyTypes[key.Type] == nil:
		return fmt.Errorf("has the unknown type %q", key.Type)
	case key.Secret && key.Type != Text:
		return errors.New("is a secret, so it must be text")
	case key.Enum != nil && key.Type != Text && key.Type != List:
		return errors.New("lists its allowed values, so it must be text or a list")
	case cmp.Or(bounds...) != "" && key.Type != Integer && key.Type != Number && key.Type != Duration:
		return errors.New("has a bound, so it must be a number or a duration")
	}
	for _, bound := range bounds {
		if err := parseInto(reflect.New(keyTypes[key.Type]).Elem(), bound); bound != "" && err != nil {
			return fmt.Errorf("its bound %.64q %w", bound, err)
		}
	}
	if err := setValue(key, reflect.New(fieldType(key)).Elem(), value{text: key.Default}); key.Default != "" && err != nil {
		return fmt.Errorf("its default is refused: %w", err)
	}
	return nil
}

// fieldType is a pointer, which stays nil for an absent key.
func fieldType(key Key) reflect.Type {
	if key.Secret {
		return reflect.TypeFor[*Secret]()
	}
	return reflect.PointerTo(keyTypes[key.Type])
}

func structOf(keys []Key) keyStruct {
	fields := make([]reflect.StructField, len(keys))
	for i, key := range keys {
		fields[i], keys[i].index = reflect.StructField{Name: fmt.Sprint("Key", i), Type: fieldType(key)}, []int{i}
	}
	return keyStruct{reflect.StructOf(fields), keys}
}

func (s keyStruct) values(filled any) Values {
	values := Values{}
	for i, key := range s.keys {
		if field := reflect.ValueOf(filled).Field(i); !field.IsNil() {
			values[key.Name] = field.Elem().Interface()
		}
	}
	return values
}
