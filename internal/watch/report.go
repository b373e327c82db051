package watch

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type metrics struct {
	connections, sources prometheus.Gauge
	reads, wakes         *prometheus.CounterVec
	readSeconds          *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	return &metrics{
		connections: with.NewGauge(prometheus.GaugeOpts{
			Name: "backlog_scaler_connections", Help: "Broker clients: one for each distinct address and login.",
		}),
		sources: with.NewGauge(prometheus.GaugeOpts{
			Name: "backlog_scaler_sources", Help: "Distinct backlogs being watched.",
		}),
		reads: with.NewCounterVec(prometheus.CounterOpts{
			Name: "backlog_scaler_samples_total", Help: "Samples, by result: ok, error, login, throttled or panic.",
		}, []string{"scaler_type", "result"}),
		wakes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "backlog_scaler_wakes_total", Help: "Samples taken because a broker signalled new work.",
		}, []string{"scaler_type"}),
		readSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "backlog_scaler_sample_duration_seconds", Help: "Time to take a good sample.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}, []string{"scaler_type"}),
	}
}

// report counts a reading. It logs a client's failures about once a minute, as an
// outage fails thousands of sources at once and KEDA logs each of them.
func (c *sharedClient) report(src *sharedSource, r *Reading) {
	c.metrics.reads.WithLabelValues(src.scalerType, result(r.Err)).Inc()
	if r.Err == nil {
		c.metrics.readSeconds.WithLabelValues(src.scalerType).Observe(r.Done.Sub(r.At).Seconds())
	} else if crash, ok := errors.AsType[*scalers.PanicError](r.Err); ok {
		c.logPanic.Do(func() {
			c.log.Error("a scaler panicked", "source", src.name, "error", r.Err, "stack", crash.Stack)
		})
	} else {
		c.logFailure.Do(func() { c.log.Warn("cannot read the backlog", "source", src.name, "error", r.Err) })
	}
}

func result(err error) string {
	if err == nil {
		return "ok"
	}
	if _, ok := errors.AsType[*scalers.PanicError](err); ok {
		return "panic"
	}
	if _, ok := errors.AsType[*scalers.ThrottledError](err); ok {
		return "throttled"
	}
	if errors.Is(err, scalers.ErrLogin) {
		return "login"
	}
	return "error"
}
