package migrate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// serverKeys are those that migrate may write, and that the server reads for every scaler.
type serverKeys struct {
	ConnectionRef  string        `key:"connectionRef"`
	CountInFlight  bool          `key:"countInFlight"`
	SampleInterval time.Duration `key:"sampleInterval" max:"1h"`
}

// keysByName returns the keys that a converted trigger may have, under each of their names.
func keysByName(scaler scalers.Scaler) map[string]*scalers.Key {
	all := append(scaler.Keys(), scalers.KeysOf[serverKeys]()...)
	keys := make(map[string]*scalers.Key, len(all))
	for i, key := range all {
		for _, name := range append([]string{key.Name}, key.Aliases...) {
			keys[name] = &all[i]
		}
	}
	return keys
}

// substitution matches what a tool fills in before the manifest is applied: ${VAR}, $(VAR), a whole $VAR, or Flux's << >>.
var substitution = regexp.MustCompile(`\$\{.*\}|\$\(\w+\)|^\$\w+$|<<.*>>`)

// check runs the scaler's own parser on the keys that a trigger will send. named is nil unless it uses a new connection.
func check(scaler scalers.Scaler, metadata map[string]string, l login, named map[string]string) error {
	if err := checkNames(keysByName(scaler), metadata, l); err != nil {
		return err
	}
	hide := func(values map[string]string) map[string]string {
		values = maps.Clone(values)
		for key, value := range values {
			if substitution.MatchString(value) {
				values[key] = standin.Hidden
			}
		}
		return values
	}
	_, err := standin.Fill(scaler, standin.Trigger{Input: scalers.Input{Metadata: hide(metadata), Auth: l.parameters, Named: hide(named)}, AnyAuth: l.unseen}, &serverKeys{})
	return err
}

// checkNames finds the mistakes that do not depend on values.
func checkNames(keys map[string]*scalers.Key, metadata map[string]string, l login) error {
	var errs []error
	usable := func(key *scalers.Key) {
		if key.Refused != "" {
			errs = append(errs, fmt.Errorf("%s is not supported: %s", key.Name, key.Refused))
		} else if key.Admin {
			errs = append(errs, fmt.Errorf("%s uses the server's own identity or files; have an admin make a named connection and use connectionRef", key.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		key, ok := keys[strings.TrimSuffix(name, scalers.FromEnv)]
		if !ok {
			hint := suggest.Hint(name, slices.Collect(maps.Keys(keys)))
			errs = append(errs, fmt.Errorf("the built-in ignores the key %.64q, and the server would refuse it%s", name, hint))
		} else if strings.TrimSpace(metadata[name]) != "" {
			usable(key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.parameters)) {
		if key, ok := keys[name]; ok {
			usable(key)
		}
	}
	return errors.Join(errs...)
}
