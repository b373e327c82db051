package triggers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/learned"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// CommonKeys are the keys that every scaler type takes, beside the policy's.
type CommonKeys struct {
	// These three describe KEDA's link to us, and are KEDA's to check.
	ScalerAddress string `key:"scalerAddress" help:"Where KEDA finds this server."`
	EnableTLS     string `key:"enableTLS" help:"For KEDA's link to this server. It never affects the link to the broker."`
	UnsafeSsl     string `key:"unsafeSsl" help:"For KEDA's link to this server. It never affects the link to the broker."`

	ScalerType                   string         `key:"scalerType" implied:"required" help:"The scaler to use."`
	ConnectionRef                string         `key:"connectionRef" help:"An admin's named connection."`
	TriggerAuthentication        string         `key:"triggerAuthentication" help:"A TriggerAuthentication in the object's namespace."`
	ClusterTriggerAuthentication string         `key:"clusterTriggerAuthentication" help:"In place of that, a ClusterTriggerAuthentication that the admin has listed."`
	SampleInterval               *time.Duration `key:"sampleInterval" max:"1h" help:"The greatest age of a sample, from '1s' to '1h', in place of the scaler's own. It makes the server poll at that rate, also for scalers that otherwise read only when KEDA asks. '0' takes a new sample for each call."`
}

// Validate implements scalers.Validator.
func (k CommonKeys) Validate() error {
	if every := k.SampleInterval; every != nil && *every != 0 && *every < time.Second {
		return scalers.KeyErrorf("sampleInterval", "is %v, but must be at least 1s, or 0 for a new sample at each call", *every)
	}
	return nil
}

// ServerKeys lists the keys that the server reads from every trigger.
func ServerKeys() []scalers.Key {
	return append(scalers.KeysOf[CommonKeys](), scalers.KeysOf[policy.Settings]()...)
}

// eachCall is the age up to which a sample counts as taken for this call.
const eachCall = 250 * time.Millisecond

// A parser turns a Ref into a plan.
type parser struct {
	scalers map[string]scalers.Scaler
	access  Access
}

// A plan is a trigger whose keys are right.
type plan struct {
	target *watch.Target
	policy *policy.Policy
	specs  []policy.Spec
	// key names what the policy has learned.
	key learned.Key
}

// credentials are what a trigger gets from elsewhere: keys, and its scaler if that is a plugin.
type credentials struct {
	plugin      *scalers.Scaler
	named, auth map[string]string
}

func (c credentials) equal(other credentials) bool {
	return c.plugin == other.plugin && maps.Equal(c.named, other.named) && maps.Equal(c.auth, other.auth)
}

func newParser(list []scalers.Scaler, access Access) (parser, error) {
	p := parser{scalers: map[string]scalers.Scaler{}, access: access}
	for _, s := range list {
		if _, taken := p.scalers[s.Type()]; taken || s.Type() == "" {
			return parser{}, fmt.Errorf("the scaler type %q is empty or listed twice", s.Type())
		}
		p.scalers[s.Type()] = s
	}
	return p, nil
}

func (p parser) scaler(ref Ref, c credentials) (scalers.Scaler, error) {
	if c.plugin != nil {
		return *c.plugin, nil
	}
	name := ref.common("scalerType")
	if s, ok := p.scalers[name]; ok {
		return s, nil
	}
	types := slices.Sorted(maps.Keys(p.scalers))
	if p.access.Plugins != nil {
		types = append(types, p.access.Plugins.Types()...)
	}
	choices := "this server has " + strings.Join(types, ", ")
	if name != "" {
		return scalers.Scaler{}, fmt.Errorf("scalerType: %.64q is unknown (%s)%s", name, choices, suggest.Hint(name, types))
	}
	for _, key := range slices.Sorted(maps.Keys(ref.Metadata)) {
		if hint := suggest.Hint(key, []string{"scalerType"}); hint != "" && key != "scalerType" && key != "scalerAddress" {
			return scalers.Scaler{}, fmt.Errorf("scalerType: required (%s); unknown key %.64q%s", choices, key, hint)
		}
	}
	return scalers.Scaler{}, fmt.Errorf("scalerType: required (%s)", choices)
}

// credentials looks up what the trigger names. It runs on every call, so that a
// rotation or a withdrawal takes effect at once.
func (p parser) credentials(ctx context.Context, deadline time.Time, ref Ref) (c credentials, err error) {
	if p.access.Plugins != nil {
		if c.plugin, err = p.access.Plugins.Scaler(ctx, deadline, ref.common("scalerType")); err != nil {
			return c, newError(Unreadable, ref.hide(err))
		}
	}
	connection, auth := ref.common("connectionRef"), ref.common("triggerAuthentication")
	authKey, ofCluster := "triggerAuthentication", ref.common("clusterTriggerAuthentication")
	switch {
	case auth != "" && ofCluster != "":
		return c, errors.New("clusterTriggerAuthentication: conflicts with triggerAuthentication; keep one")
	case ofCluster != "" && p.access.Authentications == nil:
		return c, errors.New("clusterTriggerAuthentication: needs a server that lists it in --cluster-trigger-authentications")
	case connection == "" && p.access.NamedOnly:
		return c, errors.New("connectionRef: required, as this server takes only named connections")
	case connection != "" && p.access.Connections == nil:
		return c, errors.New("connectionRef: needs a server that runs with --config")
	case auth != "" && p.access.Authentications == nil:
		return c, errors.New("triggerAuthentication: needs a server that runs with --trigger-authentication")
	}
	if connection != "" {
		if c.named, err = p.access.Connections.Lookup(ref.Namespace, connection, ref.common("scalerType")); err != nil {
			return c, fmt.Errorf("connectionRef: %w", err)
		}
		if c.named == nil {
			c.named = map[string]string{} // an empty connection still binds the trigger
		}
	}
	if ofCluster != "" {
		authKey, auth = "clusterTriggerAuthentication", ofCluster
	}
	if auth != "" {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if c.auth, err = p.access.Authentications.Lookup(ctx, ref.Namespace, ref.Name, auth, ofCluster != ""); err != nil {
			return c, fmt.Errorf("%s: %w", authKey, err)
		}
	}
	return c, nil
}

func (p parser) parse(ref Ref, c credentials) (*plan, error) {
	scaler, err := p.scaler(ref, c)
	if err != nil {
		return nil, err
	}
	var common CommonKeys
	var settings policy.Settings
	parsed, err := scaler.Parse(scalers.Input{Metadata: ref.Metadata, Auth: c.auth, Named: c.named}, &common, &settings)
	if err != nil {
		return nil, err
	}
	// A ScaledJob that starts a job for each waiting message would start them again at
	// every poll that an older sample answers.
	fresh := !settings.CountsInFlight()
	if every := common.SampleInterval; every != nil {
		if fresh = *every == 0; !fresh {
			parsed.MaxAge, parsed.IdlePoll, parsed.OnDemand = *every, *every, false
		}
	}
	decider, err := policy.New(settings, parsed.Trigger)
	if err != nil {
		return nil, err
	}
	target, err := watch.NewTarget(scaler.Type(), parsed)
	if err != nil {
		return nil, err
	}
	if fresh {
		target.AnswerAge = eachCall
	}
	next := &plan{target: target, policy: decider, specs: decider.Specs()}
	if store := p.access.Learned; store != nil {
		if next.key = learned.KeyOf(ref.Namespace, ref.Name, scaler.Type(), target.String()); decider.Measures() {
			store.Expect(next.key)
		}
	}
	return next, nil
}

// RefusedMetric stands in for the metrics of a trigger whose keys do not show them.
// It never has a value, as its target is not the trigger's.
const RefusedMetric = "refused"

// likelySpecs returns the metrics that a refused trigger should have once it works. KEDA
// may not look at them again until the object changes, so a right guess spares an edit.
func (p parser) likelySpecs(ref Ref, c credentials) []policy.Spec {
	if scaler, err := p.scaler(ref, c); err == nil {
		if metrics := scaler.Metrics(scalers.Input{Metadata: ref.Metadata, Auth: c.auth, Named: c.named}); metrics != nil {
			return policy.SpecsOf(metrics)
		}
	}
	return []policy.Spec{{Name: RefusedMetric, Target: 1}}
}
