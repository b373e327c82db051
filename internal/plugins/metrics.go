package plugins

import (
	"github.com/prometheus/client_golang/prometheus"
)

var (
	upDesc    = prometheus.NewDesc("backlog_scaler_plugin_up", "1 if the plugin described itself when it was last asked.", []string{"scaler_type"}, nil)
	callsDesc = prometheus.NewDesc("backlog_scaler_plugin_calls_total", "Calls of Describe, Read and Watch.", []string{"scaler_type"}, nil)
)

// Describe implements prometheus.Collector.
func (s *Set) Describe(out chan<- *prometheus.Desc) {
	out <- upDesc
	out <- callsDesc
}

// Collect implements prometheus.Collector.
func (s *Set) Collect(out chan<- prometheus.Metric) {
	for scalerType, p := range *s.current.Load() {
		up := 0.0
		if p.up.Load() {
			up = 1
		}
		out <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, up, scalerType)
		out <- prometheus.MustNewConstMetric(callsDesc, prometheus.CounterValue, float64(p.calls.Load()), scalerType)
	}
}
