package scalers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A KeyError is a mistake in a trigger's keys. Validate and Config.Trigger return
// these, so that migrate can tell which findings hold where it cannot see a value.
type KeyError struct {
	// Keys start the message.
	Keys []string
	// Others are further keys whose values the mistake depends on.
	Others []string
	Err    error
}

// KeyErrorf returns a mistake in keys, which is one name or several with commas between.
func KeyErrorf(keys, format string, args ...any) *KeyError {
	return &KeyError{Keys: splitList(keys), Err: fmt.Errorf(format, args...)}
}

// Also adds keys that the mistake depends on, and that the message does not start with.
func (e *KeyError) Also(keys ...string) *KeyError {
	for _, list := range keys {
		e.Others = append(e.Others, splitList(list)...)
	}
	return e
}

func (e *KeyError) Error() string {
	switch last := len(e.Keys) - 1; {
	case last < 0:
		return e.Err.Error()
	case last == 0:
		return e.Keys[0] + ": " + e.Err.Error()
	default:
		return strings.Join(e.Keys[:last], ", ") + " and " + e.Keys[last] + ": " + e.Err.Error()
	}
}

func (e *KeyError) Unwrap() error { return e.Err }

// Mistakes returns the separate errors that Parse joined into one, with their
// secrets still hidden.
func Mistakes(err error) []error {
	switch joined := err.(type) { //nolint:errorlint // a wrapped join is one mistake, as the wrapper's words belong to all of it
	case nil:
		return nil
	case interface{ Unwrap() []error }:
		parts := joined.Unwrap()
		// fmt.Errorf with several %w unwraps the same way, but has words of its own.
		if all := errors.Join(parts...); all == nil || all.Error() != err.Error() {
			break
		}
		var mistakes []error
		for _, part := range parts {
			mistakes = append(mistakes, Mistakes(part)...)
		}
		return mistakes
	}
	return []error{err}
}

// dependsOn reports whether err is a KeyError about any of the keys.
func dependsOn(err error, keys map[string]string) bool {
	mistake, ok := errors.AsType[*KeyError](err)
	return ok && slices.ContainsFunc(slices.Concat(mistake.Keys, mistake.Others), func(name string) bool {
		_, found := keys[name]
		return found
	})
}
