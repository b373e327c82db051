package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// serverKeys are those that migrate may write, and that the server reads for every scaler.
type serverKeys struct {
	CountInFlight  bool          `key:"countInFlight"`
	SampleInterval time.Duration `key:"sampleInterval" max:"1h"`
}

// check runs the scaler's own parser on the keys that a trigger will send.
func check(scaler scalers.Scaler, metadata map[string]string, l login) error {
	keys := map[string]scalers.Key{}
	for _, key := range append(scaler.Keys(), scalers.KeysOf[serverKeys]()...) {
		for _, name := range append([]string{key.Name}, key.Aliases...) {
			keys[name] = key
		}
	}
	if err := checkNames(keys, metadata, l); err != nil {
		return err
	}
	_, err := standin.Fill(scaler, standin.Trigger{Input: scalers.Input{Metadata: metadata, Auth: l.parameters}, AnyAuth: l.unseen}, &serverKeys{})
	return err
}

// checkNames finds the mistakes that do not depend on values.
func checkNames(keys map[string]scalers.Key, metadata map[string]string, l login) error {
	var errs []error
	usable := func(key scalers.Key) {
		if key.Refused != "" {
			errs = append(errs, fmt.Errorf("%s is not supported: %s", key.Name, key.Refused))
		} else if key.Admin {
			errs = append(errs, fmt.Errorf("%s uses the server's own identity or files; have an admin make a named connection and use connectionRef", key.Name))
		}
	}
	set := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		key, ok := keys[strings.TrimSuffix(name, scalers.FromEnv)]
		if !ok {
			hint := suggest.Hint(name, slices.Collect(maps.Keys(keys)))
			errs = append(errs, fmt.Errorf("the built-in ignores the key %.64q, and the server would refuse it%s", name, hint))
		} else if value := strings.TrimSpace(metadata[name]); value != "" {
			set[key.Name] = value
			usable(key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.parameters)) {
		key, ok := keys[name]
		if !ok {
			continue
		}
		usable(key)
		if value, both := set[key.Name]; both && value != l.parameters[name] {
			errs = append(errs, fmt.Errorf("%s is in both the trigger and its TriggerAuthentication, and the server refuses values that differ; keep one", key.Name))
		}
	}
	return errors.Join(errs...)
}
