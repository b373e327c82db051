package redis

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	defaultTarget    = 5.0
	maxPrioritySteps = 256
)

var scoreUnits = map[string]time.Duration{"seconds": time.Second, "milliseconds": time.Millisecond, "microseconds": time.Microsecond}

type listConfig[C scalers.Connection] struct {
	Name       string   `key:"listName,required" help:"The key, or with 'queueFormat' the queue's name."`
	Target     float64  `key:"listLength" default:"5" above:"0" help:"The backlog for one replica."`
	Activation float64  `key:"activationListLength" default:"0" min:"0" help:"The backlog above which the workload wakes."`
	Format     string   `key:"queueFormat" default:"plain" enum:"plain,celery,bullmq" help:"Who lays out the queue's keys."`
	ScoreUnit  string   `key:"scoreUnit" enum:"seconds,milliseconds,microseconds" help:"Says that a sorted set's scores are Unix times, of which only those up to now count."`
	Prefix     string   `key:"keyPrefix" help:"Celery's 'global_keyprefix', or BullMQ's 'prefix' in place of 'bull'."`
	Steps      []string `key:"prioritySteps" help:"Celery's 'priority_steps', in place of '0,3,6,9'."`
	Separator  string   `key:"prioritySeparator" help:"Celery's 'sep', in place of the bytes 0x06 0x16."`
}

// Trigger implements scalers.Config.
func (c listConfig[C]) Trigger(C) (scalers.Trigger, error) {
	var errs []error
	only := func(key string, set bool, formats ...string) {
		if set && !slices.Contains(formats, c.Format) {
			errs = append(errs, scalers.KeyErrorf(key, "needs queueFormat %s", strings.Join(formats, " or ")).Also("queueFormat"))
		}
	}
	only("scoreUnit", c.ScoreUnit != "", "plain")
	only("keyPrefix", c.Prefix != "", "celery", "bullmq")
	only("prioritySteps", c.Steps != nil, "celery")
	only("prioritySeparator", c.Separator != "", "celery")

	trigger := scalers.Trigger{
		Metrics:       []scalers.Metric{{Name: "redis-list", Target: c.Target, Activation: c.Activation}},
		NoRatesReason: "Redis keeps no count of what passes through a list, though it does for a stream or a BullMQ queue",
	}
	switch c.Format {
	case "celery":
		steps, err := parseSteps(c.Steps)
		errs = append(errs, err)
		trigger.Source = &celery{name: c.Name, prefix: c.Prefix, separator: cmp.Or(c.Separator, celerySeparator), steps: steps}
	case "bullmq":
		if strings.Contains(c.Name, ":") {
			errs = append(errs, scalers.KeyErrorf("listName", "takes a BullMQ queue's own name, such as emails, not a key such as bull:emails:wait").Also("queueFormat"))
		}
		trigger.Source = &bullMQ{base: cmp.Or(c.Prefix, bullMQPrefix) + ":" + c.Name}
		trigger.Rates, trigger.NoRatesReason = true, ""
	default:
		trigger.Source = &list{name: c.Name, scoreUnit: scoreUnits[c.ScoreUnit]}
	}
	return trigger, errors.Join(errs...)
}

func parseSteps(items []string) ([]int, error) {
	if items == nil {
		return celerySteps, nil
	}
	var steps []int
	for _, item := range items {
		step, err := strconv.Atoi(item)
		if err != nil || step < 0 || len(items) > maxPrioritySteps {
			return nil, scalers.KeyErrorf("prioritySteps", "must list up to %d whole numbers from 0, such as 0,3,6,9", maxPrioritySteps)
		}
		steps = append(steps, step)
	}
	slices.Sort(steps)
	return slices.Compact(steps), nil
}

// streamConfig has three names for one target. Zero stands for an absent key.
type streamConfig[C scalers.Connection] struct {
	Stream     string  `key:"stream,required" help:"The key."`
	Group      string  `key:"consumerGroup" help:"The group whose work counts."`
	Lag        float64 `key:"lagCount" above:"0" help:"The backlog for one replica. Needs 'consumerGroup'."`
	Pending    float64 `key:"pendingEntriesCount" above:"0" help:"The same, where 'lagCount' is not set. Needs 'consumerGroup'."`
	Length     float64 `key:"streamLength" above:"0" implied:"5" help:"The same, where neither of those is set."`
	Activation float64 `key:"activationLagCount" default:"0" min:"0" help:"The backlog above which the workload wakes."`
}

// Trigger implements scalers.Config.
func (c streamConfig[C]) Trigger(C) (scalers.Trigger, error) {
	var errs []error
	if c.Group == "" && c.Lag != 0 {
		errs = append(errs, scalers.KeyErrorf("lagCount", "needs consumerGroup; without a group, use streamLength").Also("consumerGroup"))
	}
	if c.Group == "" && c.Pending != 0 {
		errs = append(errs, scalers.KeyErrorf("pendingEntriesCount", "needs consumerGroup; without a group, use streamLength").Also("consumerGroup"))
	}
	return scalers.Trigger{
		Source:  &stream{name: c.Stream, group: c.Group},
		Metrics: []scalers.Metric{{Name: "redis-stream", Target: cmp.Or(c.Lag, c.Pending, c.Length, defaultTarget), Activation: c.Activation}},
		Rates:   true,
	}, errors.Join(errs...)
}
