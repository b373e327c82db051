package solace

import (
	"errors"
	"fmt"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type config struct {
	VPN   string `key:"messageVpn,required" help:"The Message VPN."`
	Queue string `key:"queueName,required" help:"Its queue."`

	CountTarget float64 `key:"messageCountTarget" min:"0" help:"Messages for each replica."`
	SpoolTarget float64 `key:"messageSpoolUsageTarget" min:"0" help:"MiB of spool for each replica."`
	RateTarget  float64 `key:"messageReceiveRateTarget" min:"0" help:"Arriving messages a second for each replica, averaged over a minute."`

	CountActivation float64 `key:"activationMessageCountTarget" default:"0" min:"0" help:"The workload wakes above this count, if that has a target."`
	SpoolActivation float64 `key:"activationMessageSpoolUsageTarget" default:"0" min:"0" help:"The workload wakes above this spool usage, if that has a target."`
	RateActivation  float64 `key:"activationMessageReceiveRateTarget" default:"0" min:"0" help:"The workload wakes above this rate, if that has a target."`
}

// A queue is the Source. All of a trigger's targets are read from one sample of it.
type queue struct {
	vpn, name string
	history   history
}

func (q *queue) String() string { return "queue " + q.name + " in Message VPN " + q.vpn }

func (c config) Trigger(connection) (scalers.Trigger, error) {
	t := scalers.Trigger{Source: &queue{vpn: c.VPN, name: c.Queue}, Rates: true, OnDemand: true}
	if c.CountTarget > 0 {
		t.Metrics = append(t.Metrics, scalers.Metric{Name: "solace-messages", Target: c.CountTarget, Activation: c.CountActivation})
	}
	if c.SpoolTarget > 0 {
		t.Metrics = append(t.Metrics, scalers.Metric{
			Name: "solace-spool-bytes", Target: c.SpoolTarget * mebibyte, Activation: c.SpoolActivation * mebibyte, Measure: c.measureSpool,
		})
	}
	if c.RateTarget > 0 {
		t.Metrics = append(t.Metrics, scalers.Metric{
			Name: "solace-receive-rate", Target: c.RateTarget, Activation: c.RateActivation, Measure: c.measureRate,
		})
	}
	return t, c.check()
}

func (c config) check() error {
	var errs []error
	if c.CountTarget == 0 && c.SpoolTarget == 0 && c.RateTarget == 0 {
		errs = append(errs, scalers.KeyErrorf("", "give at least one of messageCountTarget, messageSpoolUsageTarget and messageReceiveRateTarget, above 0").
			Also("messageCountTarget,messageSpoolUsageTarget,messageReceiveRateTarget"))
	}
	if c.CountActivation > 0 && c.CountTarget == 0 && !c.rateOnly() {
		errs = append(errs, scalers.KeyErrorf("activationMessageCountTarget", "needs messageCountTarget").Also("messageCountTarget,messageSpoolUsageTarget"))
	}
	if c.SpoolActivation > 0 && c.SpoolTarget == 0 {
		errs = append(errs, scalers.KeyErrorf("activationMessageSpoolUsageTarget", "needs messageSpoolUsageTarget").Also("messageSpoolUsageTarget"))
	}
	if c.RateActivation > 0 && c.RateTarget == 0 {
		errs = append(errs, scalers.KeyErrorf("activationMessageReceiveRateTarget", "needs messageReceiveRateTarget").Also("messageReceiveRateTarget"))
	}
	// No escaping keeps these from being taken for steps in a URL's path.
	if c.VPN == "." || c.VPN == ".." || c.Queue == "." || c.Queue == ".." {
		errs = append(errs, scalers.KeyErrorf("messageVpn,queueName", "cannot be . or .. in a SEMP request"))
	}
	return errors.Join(errs...)
}

func (c config) rateOnly() bool { return c.CountTarget == 0 && c.SpoolTarget == 0 }

func (c config) measureSpool(s scalers.Sample) scalers.Measurement {
	used := s.Figures[spoolBytes]
	return scalers.Measurement{
		Value: used, Active: used > c.SpoolActivation*mebibyte,
		Why: fmt.Sprintf("The queue uses %.0f bytes of spool.", used),
	}
}

func (c config) measureRate(s scalers.Sample) scalers.Measurement {
	rate := s.Figures[receiveRate]
	m := scalers.Measurement{
		Value: rate, Active: rate > c.RateActivation,
		Why: fmt.Sprintf("The queue received %.0f messages a second over the last minute.", rate),
	}
	// With no other target, what is left when arrivals stop would wait for ever.
	if !m.Active && c.rateOnly() && s.Backlog() > c.CountActivation {
		m.Active = true
		m.Why += fmt.Sprintf(" Its backlog of %.0f keeps the workload awake.", s.Backlog())
	}
	return m
}
