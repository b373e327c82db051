package policy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// DefaultUtilization is targetUtilization where the trigger does not set it.
const DefaultUtilization = 0.9

// Settings is the policy's keys, which every scaler type takes. A zero field is
// a key that was left out.
type Settings struct {
	TargetDrainTime   time.Duration `key:"targetDrainTime" min:"1s" help:"How soon a backlog should be gone. At least '1s'. Turns drain-time mode on."`
	TargetUtilization float64       `key:"targetUtilization" min:"0.01" max:"1" implied:"0.9" help:"How busy arrivals alone keep the replicas, from 0.01 to 1."`
	// ReplicaRate and MaxDrainRate are messages a second.
	ReplicaRate         float64 `key:"replicaRate" min:"0.000001" help:"The messages a second that one replica finishes. Without it, the rate is learned."`
	MaxDrainRate        float64 `key:"maxDrainRate" above:"0" help:"The messages a second that the downstream can take. It applies under a threshold too."`
	ConsumersPerReplica int     `key:"consumersPerReplica" min:"1" max:"1000000" implied:"1" help:"Divides the broker's count of consumers, and its cap on them. It applies under a threshold too."`
	// DownstreamGuard stops adding replicas that do not help. It is on unless false.
	DownstreamGuard *bool `key:"downstreamGuard" implied:"true" help:"Stop adding replicas that do not help."`
	// CountInFlight asks for replicas for the work that consumers hold. It is on unless false.
	CountInFlight *bool `key:"countInFlight" implied:"true" help:"'false' leaves the messages that consumers already hold out of the value, as a ScaledJob with the 'accurate' or 'eager' strategy expects. They still keep the trigger active. Unless 'sampleInterval' is set, each call then takes a new sample. It changes nothing where the broker does not tell those messages apart."`
}

// CountsInFlight reports whether work in flight asks for replicas.
func (s Settings) CountsInFlight() bool { return s.CountInFlight == nil || *s.CountInFlight }

// guardable reports whether downstreamGuard applies. A maxDrainRate with a learned
// rate needs it: a slow downstream lowers that rate, which would raise the cap.
func (s Settings) guardable() bool {
	return s.TargetDrainTime > 0 || s.MaxDrainRate > 0 && s.ReplicaRate == 0
}

// check refuses keys that would do nothing, or that the scaler cannot serve.
func (s Settings) check(trigger scalers.Trigger) error {
	var errs []error
	if s.TargetDrainTime == 0 {
		if s.TargetUtilization != 0 {
			errs = append(errs, scalers.KeyErrorf("targetUtilization", "needs targetDrainTime"))
		}
		if s.DownstreamGuard != nil && !s.guardable() {
			errs = append(errs, scalers.KeyErrorf("downstreamGuard", "needs targetDrainTime"))
		}
		if s.ReplicaRate != 0 && s.MaxDrainRate == 0 {
			errs = append(errs, scalers.KeyErrorf("replicaRate", "needs targetDrainTime or maxDrainRate"))
		}
	}
	if s.MaxDrainRate != 0 && s.MaxDrainRate < s.ReplicaRate {
		errs = append(errs, scalers.KeyErrorf("maxDrainRate", "%v is less than one replica's replicaRate of %v", figure(s.MaxDrainRate), figure(s.ReplicaRate)))
	}

	noRates := "this scaler cannot tell how fast messages arrive and finish"
	if trigger.NoRatesReason != "" {
		noRates += ": " + strings.TrimSuffix(trigger.NoRatesReason, ".")
	}
	switch {
	case s.TargetDrainTime != 0 && trigger.NoDrainTime != "":
		errs = append(errs, scalers.KeyErrorf("targetDrainTime", "cannot be used, as %s", trigger.NoDrainTime))
	case s.TargetDrainTime != 0 && !slices.ContainsFunc(trigger.Metrics, func(m scalers.Metric) bool { return m.Measure == nil }):
		errs = append(errs, scalers.KeyErrorf("targetDrainTime", "needs a trigger that scales on the count of messages, and this one scales on another figure"))
	case s.MaxDrainRate != 0 && s.ReplicaRate == 0 && !trigger.Rates:
		errs = append(errs, scalers.KeyErrorf("maxDrainRate", "needs replicaRate, as %s", noRates))
	}
	return errors.Join(errs...)
}

// guarded reports whether replicas that do not help are held back.
func (s Settings) guarded() bool {
	return s.guardable() && (s.DownstreamGuard == nil || *s.DownstreamGuard)
}
