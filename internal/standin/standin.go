// Package standin checks a trigger whose values are partly in Secrets or in a
// workload's environment. It looks for stand-ins with which the scaler's own
// parser accepts the trigger, so a trigger that no values could mend never passes.
package standin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Hidden is the value of a parameter that is set but cannot be seen.
const Hidden = "\x00hidden"

// maxAttempts bounds the parses of one trigger. Most need one or two.
const maxAttempts = 1000

// A Trigger is what a manifest shows of a trigger's keys.
type Trigger struct {
	// Input has variables' names in its FromEnv keys, and Hidden among its other values.
	scalers.Input
	// AnyAuth says that its TriggerAuthentication may give any key of the connection.
	AnyAuth bool
}

// A slot is one hidden value, and the stand-ins to try for it in order.
type slot struct {
	key        string            // the Key's own name
	values     map[string]string // the map that holds it
	name       string            // its name there
	candidates []string
	// pinned says that a caller up the search has chosen its value.
	pinned bool
}

type search struct {
	scaler   scalers.Scaler
	in       scalers.Input
	extras   []any
	slots    []*slot
	attempts int
	// closest is the attempt with the fewest mistakes.
	closest struct {
		mistakes []error
		values   map[string]string // by key
	}
}

// Fill returns the trigger's keys with stand-ins that the scaler accepts, or the
// mistakes that rule that out. The extras are as for [scalers.Scaler.Parse].
func Fill(scaler scalers.Scaler, t Trigger, extras ...any) (scalers.Input, error) {
	s := search{scaler: scaler, extras: extras}
	s.in = scalers.Input{Metadata: maps.Clone(t.Metadata), Auth: map[string]string{}, Named: maps.Clone(t.Named)}
	maps.Copy(s.in.Auth, t.Auth)
	s.findSlots(t.AnyAuth)
	if s.solve() {
		return s.in, nil
	}
	return scalers.Input{}, s.refusal()
}

// findSlots lists the hidden values, and gives each its first stand-in.
func (s *search) findSlots(anyAuth bool) {
	seen := map[string]string{}
	keys := s.scaler.Keys()
	for _, key := range keys {
		given := false
		for _, name := range append([]string{key.Name}, key.Aliases...) {
			for _, at := range []slot{
				{values: s.in.Metadata, name: name}, {values: s.in.Metadata, name: name + scalers.FromEnv},
				{values: s.in.Auth, name: name}, {values: s.in.Named, name: name},
			} {
				switch value := strings.TrimSpace(at.values[at.name]); {
				case value == "":
					continue
				case value == Hidden || at.name != name:
					s.slots = append(s.slots, &slot{key: key.Name, values: at.values, name: at.name})
				default:
					seen[key.Name] = value
				}
				given = true
			}
		}
		if anyAuth && !given && key.Connection && !key.Admin && key.Refused == "" {
			s.slots = append(s.slots, &slot{key: key.Name, values: s.in.Auth, name: key.Name, candidates: []string{""}})
		}
	}
	for _, at := range s.slots {
		key := keys[slices.IndexFunc(keys, func(key scalers.Key) bool { return key.Name == at.key })]
		at.candidates = append(at.candidates, candidates(s.scaler, key, seen)...)
		at.values[at.name] = at.candidates[0]
	}
}

// solve parses the trigger as it stands. A mistake can only go away if a key that
// it depends on changes, so solve tries the other stand-ins of each such key in turn.
func (s *search) solve() bool {
	if s.attempts++; s.attempts > maxAttempts {
		return false
	}
	_, err := s.scaler.Parse(s.in, s.extras...)
	if err == nil {
		return true
	}
	mistakes := scalers.Mistakes(err)
	if s.closest.mistakes == nil || len(mistakes) <= len(s.closest.mistakes) {
		s.closest.mistakes, s.closest.values = mistakes, map[string]string{}
		for _, at := range s.slots {
			s.closest.values[at.key] = at.values[at.name]
		}
	}

	var choices [][]*slot
	for _, mistake := range mistakes {
		choices = append(choices, slices.DeleteFunc(s.behind(mistake), func(at *slot) bool { return at.pinned }))
	}
	free := slices.MinFunc(choices, func(a, b []*slot) int { return len(a) - len(b) })
	for _, at := range free {
		at.pinned = true
		for _, value := range at.candidates[1:] {
			if at.values[at.name] = value; s.solve() {
				return true
			}
		}
		at.values[at.name] = at.candidates[0]
	}
	for _, at := range free {
		at.pinned = false
	}
	return false
}

// behind returns the hidden values that a mistake depends on.
func (s *search) behind(mistake error) []*slot {
	about, ok := errors.AsType[*scalers.KeyError](mistake)
	if !ok {
		return nil
	}
	keys := slices.Concat(about.Keys, about.Others)
	return slices.DeleteFunc(slices.Clone(s.slots), func(at *slot) bool { return !slices.Contains(keys, at.key) })
}

// refusal prefers the mistakes that involve no hidden value, as no stand-in colours their words.
func (s *search) refusal() error {
	in := s.in
	in.Unknown = s.closest.values
	if _, err := s.scaler.Parse(in, s.extras...); err != nil {
		return err
	}
	var hidden []string
	for _, mistake := range s.closest.mistakes {
		for _, at := range s.behind(mistake) {
			hidden = append(hidden, at.key)
		}
	}
	slices.Sort(hidden)
	return errors.Join(append(s.closest.mistakes,
		fmt.Errorf("that holds for every value tried in place of %s, which cannot be seen", strings.Join(slices.Compact(hidden), ", ")))...)
}
