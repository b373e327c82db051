package status

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// triggerLabels name the object, never its queue. trigger numbers an object's triggers from 0.
var triggerLabels = []string{"object_namespace", "object", "trigger", "scaler_type"}

func triggerDesc(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc("backlog_scaler_trigger_"+name, help, append(more, triggerLabels...), nil)
}

var (
	triggersDesc = prometheus.NewDesc("backlog_scaler_triggers", "Triggers, by state.", []string{"scaler_type", "state"}, nil)
	omittedDesc  = prometheus.NewDesc("backlog_scaler_triggers_without_metrics", "Triggers past --max-trigger-metrics.", nil, nil)
	flaggedDesc  = prometheus.NewDesc("backlog_scaler_flagged_triggers", "Triggers whose object has a fault: no_sentinel, no_stream or no_metric.", []string{"flag"}, nil)

	flagDesc        = triggerDesc("flagged", "1 for each fault of the trigger's object.", "flag")
	failingDesc     = triggerDesc("failing", "1 if the trigger has no answer for KEDA.")
	activeDesc      = triggerDesc("active", "1 if the workload should run.")
	backlogDesc     = triggerDesc("backlog", "Messages waiting and in flight.")
	replicasDesc    = triggerDesc("replicas_wanted", "Replicas that the trigger asks for, before the object's bounds.")
	ageDesc         = triggerDesc("sample_age_seconds", "Age of the broker's figures.")
	lagDesc         = triggerDesc("lag_seconds", "Age of the oldest unfinished message.")
	arrivalDesc     = triggerDesc("arrival_rate", "Messages arriving a second.")
	replicaRateDesc = triggerDesc("replica_rate", "Messages that one replica finishes a second.")
	hotDesc         = triggerDesc("hot_partition", "How many times a partition's arrivals are what one consumer can finish, if over 1.", "partition")
	tooSlowDesc     = triggerDesc("too_slow", "1 if no count of replicas that is allowed can finish messages before they are lost.")
	drainDesc       = triggerDesc("drain_seconds", "Expected time to drain the backlog.")
)

type collector struct {
	list Lister
	most int
	// details has the series of each declared Detail that has a Metric.
	details map[*scalers.Detail]detailDescs
}

type detailDescs struct{ number, word, total *prometheus.Desc }

// NewCollector exports counts of all triggers, and series of their own for the
// first most of them, so that labels stay bounded.
func NewCollector(list Lister, most int, plugins []scalers.Scaler) prometheus.Collector {
	c := collector{list, max(most, 0), map[*scalers.Detail]detailDescs{}}
	for _, plugin := range plugins {
		for _, d := range plugin.Details() {
			if d.Metric != "" {
				total := prometheus.NewDesc("backlog_scaler_"+d.Metric+"_triggers", "The sum over all triggers of: "+d.Help, nil, nil)
				c.details[d] = detailDescs{triggerDesc(d.Metric, d.Help), triggerDesc(d.Metric, d.Help, d.Field), total}
			}
		}
	}
	return c
}

// Describe sends nothing, as the series come and go with the triggers.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	statuses := c.list()
	counts, numbers := map[[2]string]int{}, map[[2]string]int{}
	totals, flagged := map[*scalers.Detail]float64{}, map[string]int{}
	for i, s := range statuses {
		counts[[2]string{s.ScalerType, string(s.State)}]++
		if s.Sample != nil {
			for _, f := range s.Sample.Findings {
				totals[f.Detail] += f.Number
			}
		}
		for _, flag := range s.Flags {
			flagged[flag.Name]++
		}
		if i < c.most {
			object := [2]string{s.Namespace, s.Name}
			labels := []string{s.Namespace, s.Name, strconv.Itoa(numbers[object]), s.ScalerType}
			numbers[object]++
			c.collectTrigger(s, func(desc *prometheus.Desc, value float64, more ...string) {
				gauge(desc, value, append(more, labels...)...)
			})
		}
	}
	for key, n := range counts {
		gauge(triggersDesc, float64(n), key[0], key[1])
	}
	for name, n := range flagged {
		gauge(flaggedDesc, float64(n), name)
	}
	gauge(omittedDesc, float64(max(0, len(statuses)-c.most)))
	for d, descs := range c.details {
		if d.Total {
			gauge(descs.total, totals[d])
		}
	}
}

// collectTrigger leaves out what is unknown, rather than export it as zero.
func (c collector) collectTrigger(s triggers.Status, gauge func(*prometheus.Desc, float64, ...string)) {
	number := func(desc *prometheus.Desc, o scalers.Optional[float64]) {
		if o.Known {
			gauge(desc, o.Value)
		}
	}
	seconds := func(desc *prometheus.Desc, o scalers.Optional[time.Duration]) {
		if o.Known {
			gauge(desc, o.Value.Seconds())
		}
	}
	gauge(failingDesc, oneIf(s.State == triggers.Failing))
	for _, flag := range s.Flags {
		gauge(flagDesc, 1, flag.Name)
	}
	if s.Sample == nil {
		return
	}
	gauge(activeDesc, oneIf(s.Decision.Active))
	gauge(backlogDesc, s.Sample.Backlog())
	gauge(replicasDesc, float64(s.Decision.Replicas))
	gauge(ageDesc, s.Age.Seconds())
	seconds(lagDesc, s.Sample.OldestAge)
	number(arrivalDesc, s.Decision.ArrivalRate)
	number(replicaRateDesc, s.Decision.ReplicaRate)
	seconds(drainDesc, s.Decision.DrainTime)
	if s.Decision.TooSlow {
		gauge(tooSlowDesc, 1)
	}
	named := map[string]bool{} // hiding a secret can make two names the same
	for _, hot := range s.Decision.HotPartitions {
		if name := explain.Printable(s.Hide(hot.Name)); !named[name] {
			named[name] = true
			gauge(hotDesc, hot.Load, name)
		}
	}
	for _, f := range s.Sample.Findings {
		if descs, ok := c.details[f.Detail]; ok && f.Word != "" {
			gauge(descs.word, 1, s.Hide(f.Word))
		} else if ok {
			gauge(descs.number, f.Number)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
