package plugins

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	mostKeys       = 100
	longestTimeout = time.Minute
)

var (
	keyName  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,63}$`)
	keyTypes = map[pb.Type]scalers.KeyType{
		pb.Type_TYPE_UNSPECIFIED: scalers.Text, pb.Type_TYPE_SECRET: scalers.Text, pb.Type_TYPE_BOOLEAN: scalers.Boolean,
		pb.Type_TYPE_INTEGER: scalers.Integer, pb.Type_TYPE_NUMBER: scalers.Number, pb.Type_TYPE_DURATION: scalers.Duration, pb.Type_TYPE_LIST: scalers.List,
	}
	usualTarget     = &pb.Key{Name: "threshold", Role: pb.Role_ROLE_TARGET, DefaultValue: "10", Help: "The backlog for one replica."}
	usualActivation = &pb.Key{Name: "activationThreshold", Role: pb.Role_ROLE_ACTIVATION, DefaultValue: "0", Help: "The backlog above which the workload wakes."}
)

// newScaler returns the scaler for a description, or all that is wrong with that.
func (p *plugin) newScaler(d *pb.DescribeResponse, reserved []scalers.Key) (*scalers.Scaler, error) {
	if len(d.GetKeys()) > mostKeys {
		return nil, fmt.Errorf("it has %d keys, over the limit of %d", len(d.GetKeys()), mostKeys)
	}
	declared := slices.Clone(d.GetKeys())
	var errs []error
	only := func(usual *pb.Key) string {
		with := slices.DeleteFunc(slices.Clone(declared), func(key *pb.Key) bool { return key.GetRole() != usual.GetRole() })
		if len(with) == 0 {
			declared = append(declared, usual)
			return usual.GetName()
		} else if len(with) > 1 {
			errs = append(errs, fmt.Errorf("it has more than one key with %s", usual.GetRole()))
		}
		return with[0].GetName()
	}
	target, activation := only(usualTarget), only(usualActivation)
	keys := make([]scalers.Key, len(declared))
	for i, key := range declared {
		var err error
		if keys[i], err = keyOf(key, reserved); err != nil {
			errs = append(errs, fmt.Errorf("the key %.64q %w", key.GetName(), err))
		}
	}
	if seconds := d.GetTimeoutSeconds(); !(seconds >= 0 && seconds <= longestTimeout.Seconds()) {
		errs = append(errs, fmt.Errorf("timeout_seconds is %v, but must be from 0 to %v", seconds, longestTimeout.Seconds()))
	}

	scaler, err := scalers.NewDynamic(p.scalerType, keys, func(values scalers.Values) scalers.Connection {
		return connection{Plugin: p.serial, Keys: texts(values)}
	}, func(values scalers.Values) (scalers.Trigger, error) {
		metric := scalers.Metric{Name: cmp.Or(p.scalerType, "plugin")}
		metric.Target, _ = values[target].(float64)
		metric.Activation, _ = values[activation].(float64)
		delete(values, target)
		delete(values, activation)
		s := newSource(values)
		return scalers.Trigger{
			Source: s, Metrics: []scalers.Metric{metric}, OnDemand: d.GetOnDemand(), Timeout: duration(d.GetTimeoutSeconds()),
			Rates: d.GetRates(), NoRatesReason: "its plugin reports no totals or rates",
		}, checkText(s.keys)
	})
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return &scaler, nil
}

func keyOf(declared *pb.Key, reserved []scalers.Key) (scalers.Key, error) {
	key := scalers.Key{
		Name: declared.GetName(), Help: declared.GetHelp(), Default: declared.GetDefaultValue(), Enum: declared.GetAllowed(),
		Type: keyTypes[declared.GetType()], Secret: declared.GetType() == pb.Type_TYPE_SECRET, Min: declared.GetMin(), Max: declared.GetMax(),
		Required: declared.GetRequired(), Admin: declared.GetAdmin(), Connection: declared.GetRole() == pb.Role_ROLE_CONNECTION,
	}
	switch declared.GetRole() {
	case pb.Role_ROLE_TARGET:
		key.Type, key.Above, key.Required = scalers.Number, "0", key.Default == ""
	case pb.Role_ROLE_ACTIVATION:
		key.Type, key.Min = scalers.Number, cmp.Or(key.Min, "0")
	case pb.Role_ROLE_CONNECTION, pb.Role_ROLE_UNSPECIFIED:
	default:
		return key, errors.New("has a role that this server does not know")
	}
	switch {
	case !keyName.MatchString(key.Name), strings.HasSuffix(key.Name, scalers.FromEnv):
		return key, errors.New("must be named by a letter and up to 63 letters and digits, and not end in FromEnv")
	case slices.ContainsFunc(reserved, func(other scalers.Key) bool { return other.Name == key.Name }):
		return key, errors.New("is one that the server reads for every scaler")
	}
	return key, nil
}

// texts puts each value in the one form that plugin.proto promises.
func texts(values scalers.Values) map[string]string {
	all := make(map[string]string, len(values))
	for name, value := range values {
		switch value := value.(type) {
		case scalers.Secret:
			all[name] = value.Reveal()
		case time.Duration:
			all[name] = strconv.FormatFloat(value.Seconds(), 'f', -1, 64)
		case float64:
			all[name] = strconv.FormatFloat(value, 'f', -1, 64)
		case []string:
			all[name] = strings.Join(value, ",")
		default:
			all[name] = fmt.Sprint(value)
		}
	}
	return all
}

// A source is the values of the keys that say what to measure.
type source struct {
	keys map[string]string
	name string
	// readAt is when its last read began, in Unix nanoseconds.
	readAt atomic.Int64
}

func newSource(values scalers.Values) *source {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, fmt.Sprint(name, " ", values[name])) // a Secret prints as hidden
	}
	return &source{keys: texts(values), name: cmp.Or(strings.Join(words, ", "), "its one backlog")}
}

func (s *source) String() string { return s.name }

// duration saturates, as a plugin may give any number.
func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}
