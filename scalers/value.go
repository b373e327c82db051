package scalers

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// setValue parses a value into field, and checks it against the key's tags.
func setValue(key Key, field reflect.Value, given value) error {
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	if err := parseInto(field, given.text); err != nil {
		if key.Secret || given.private {
			return err
		}
		return fmt.Errorf("%.64q: %w", given.text, err)
	}
	if key.Required && field.Kind() == reflect.Slice && field.Len() == 0 {
		return errors.New("required, but the list is empty")
	}
	return errors.Join(checkEnum(key, field), checkBounds(key, field))
}

func parseInto(field reflect.Value, text string) error {
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		return parseDuration(target, text)
	case *[]string:
		if *target = splitList(text); *target == nil && strings.Contains(text, ",") {
			return errors.New("has commas and no item")
		}
		return nil
	}
	switch {
	case field.Kind() == reflect.String:
		field.SetString(text)
	case field.Kind() == reflect.Map:
		return parseMap(field, text)
	case field.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(strings.ToLower(text))
		if err != nil {
			return errors.New("must be true or false")
		}
		field.SetBool(value)
	case field.CanInt():
		value, err := strconv.ParseInt(text, 10, field.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return errors.New("is too large")
		} else if err != nil {
			return errors.New("must be a whole number")
		}
		field.SetInt(value)
	case field.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return errors.New("must be a number, such as 10 or 0.5")
		}
		field.SetFloat(value)
	default:
		return fmt.Errorf("the scaler declares it with the unsupported type %s", field.Type())
	}
	return nil
}

// parseDuration reads Go's syntax or, as KEDA does, a bare number of milliseconds.
func parseDuration(target *time.Duration, text string) (err error) {
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		text += "ms"
	}
	if *target, err = time.ParseDuration(text); err != nil {
		return errors.New("must be a duration, such as 30s or 5m")
	}
	return nil
}

func parseMap(field reflect.Value, text string) error {
	field.Set(reflect.MakeMap(field.Type()))
	for i, item := range splitList(text) {
		name, value, ok := strings.Cut(item, "=")
		key := reflect.ValueOf(strings.TrimSpace(name))
		if !ok || key.Len() == 0 {
			return fmt.Errorf("item %d is not name=value", i+1)
		}
		if field.MapIndex(key).IsValid() {
			return fmt.Errorf("item %d repeats an earlier name", i+1)
		}
		field.SetMapIndex(key, reflect.ValueOf(strings.TrimSpace(value)).Convert(field.Type().Elem()))
	}
	return nil
}

func checkEnum(key Key, field reflect.Value) error {
	if key.Enum == nil {
		return nil
	}
	values, isList := field.Interface().([]string)
	if !isList {
		values = []string{field.String()}
	}
	for _, value := range values {
		if !slices.Contains(key.Enum, value) {
			return fmt.Errorf("%.64q is not one of %s", value, strings.Join(key.Enum, ", "))
		}
	}
	return nil
}

func checkBounds(key Key, field reflect.Value) error {
	number := func(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }
	for _, b := range []struct {
		text, words string
		holds       func(value, bound float64) bool
	}{
		{key.Min, "at least", func(v, b float64) bool { return v >= b }},
		{key.Above, "above", func(v, b float64) bool { return v > b }},
		{key.Max, "at most", func(v, b float64) bool { return v <= b }},
	} {
		if b.text == "" {
			continue
		}
		bound := reflect.New(field.Type()).Elem()
		if err := parseInto(bound, b.text); err != nil {
			return fmt.Errorf("the scaler's bound %q %w", b.text, err)
		}
		if !b.holds(number(field), number(bound)) {
			return fmt.Errorf("is %v, but must be %s %s", field.Interface(), b.words, b.text)
		}
	}
	return nil
}
