package status_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/status"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/server"
)

// populate makes a trigger with a cache split, a failing one, and 120 idle ones.
func populate(t *testing.T) status.Lister {
	registry, err := triggers.New([]scalers.Scaler{memq.Scaler()}, triggers.Access{}, server.DefaultConfig().Limits,
		slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	t.Cleanup(registry.Close)
	broker := memq.New(t)
	ask := func(name, queue string) error {
		_, err := registry.Measure(t.Context(), triggers.Ref{Namespace: "shop", Name: name, Metadata: broker.Keys(queue)})
		return err
	}
	broker.SetSample("orders", scalers.Sample{Waiting: 100, OldestAge: scalers.Known(time.Minute), Findings: pagecache.Split{
		Origin: pagecache.FromModel, Degraded: "the agent is down", TailLag: 75, DiskLag: 25, DiskBytes: 2048,
	}.Findings()})
	require.NoError(t, ask("billing", "orders"))
	require.Error(t, ask("billing", "<script>alert(1)</script>"))
	broker.Set("quiet", 0)
	for i := range 120 {
		require.NoError(t, ask(fmt.Sprintf("idle-%03d", i), "quiet"))
	}
	return registry.Statuses
}

func TestPage(t *testing.T) {
	page := status.Page(populate(t), nil)
	get := func(query string) string {
		reply := httptest.NewRecorder()
		page.ServeHTTP(reply, httptest.NewRequest("GET", "/?"+query, nil))
		return reply.Body.String()
	}
	first := get("")
	assert.Contains(t, first, "1–50 of 122")
	assert.Less(t, strings.Index(first, "there is no queue"), strings.Index(first, "disk 25"), "failures come first")
	assert.Contains(t, first, "the agent is down")
	assert.NotContains(t, first, "<script>")
	assert.NotContains(t, get(`q="><script>&state="><script>`), "<script>")

	for query, want := range map[string]string{
		"page=3": "101–122 of 122", "page=99": "101–122 of 122", "page=x": "1–50 of 122",
		"q=SHOP+idle-11": "1–10 of 10", "q=no+queue": "1–1 of 1", "state=active": "1–1 of 1", "q=zebra": "None of the 122",
	} {
		assert.Contains(t, get(query), want, query)
	}
}

func TestMetricsAreBoundedAndUnknownIsAbsent(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(status.NewCollector(populate(t), 10, []scalers.Scaler{memq.Scaler().WithDetails(pagecache.Details...)}))
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest("GET", "/", nil))
	text := reply.Body.String()

	const billing = `{object="billing",object_namespace="shop",scaler_type="memq",trigger=`
	for _, line := range []string{
		`backlog_scaler_triggers{scaler_type="memq",state="idle"} 120`,
		"backlog_scaler_triggers_without_metrics 112",
		"backlog_scaler_cache_degraded_triggers 1",
		"backlog_scaler_trigger_tail_lag" + billing + `"0"} 75`,
		"backlog_scaler_trigger_disk_lag_bytes" + billing + `"0"} 2048`,
		"backlog_scaler_trigger_lag_seconds" + billing + `"0"} 60`,
		"backlog_scaler_trigger_failing" + billing + `"1"} 1`,
		`origin="model"`,
	} {
		assert.Contains(t, text, line)
	}
	assert.Equal(t, 10, strings.Count(text, "backlog_scaler_trigger_failing{"))
	assert.NotContains(t, text, "backlog_scaler_trigger_backlog"+billing+`"1"}`)
	assert.NotContains(t, text, "eviction_seconds")
}
