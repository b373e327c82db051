package pagecache

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/prometheus"
)

// sizeQuery is the one in the manual.
const sizeQuery = `node_memory_Inactive_file_bytes{job="kafka-nodes"} - node_memory_Mapped_bytes`

// watchMemory starts node-exporter, and a Prometheus that scrapes it as broker 0.
func watchMemory(tb testing.TB) (exporter *harness.Process, url string) {
	root, env := harness.Debian(tb, "prometheus-node-exporter=1.5.0*")
	addr := harness.Addr(tb)
	exporter = harness.Start(tb, harness.Command{
		Path: filepath.Join(root, "usr", "bin", "prometheus-node-exporter"), Env: env,
		Args: []string{"--web.listen-address", addr, "--collector.disable-defaults", "--collector.meminfo"},
	})
	exporter.AwaitPort(tb, addr)
	return exporter, prometheus.Start(tb, fmt.Sprintf(`
scrape_configs:
  - job_name: kafka-nodes
    scrape_interval: 2s
    static_configs: [{targets: [%q], labels: {broker: "0"}}]
`, addr)).URL
}

func testSizeFromPrometheus(t *testing.T, k *harness.Kafka) {
	sized := newTopic(t, k, "sized", 1, kib, mib)
	sized.commit(t, k, "sized", 0)
	exporter, url := watchMemory(t)
	v := newView(t, k, "sized", map[string]string{"pageCacheQuery": sizeQuery, "pageCachePrometheus": url})
	cached := v.splits(1, func() float64 { return 0 }, 0)
	v.await("model", "", cached)
	assert.Zero(t, v.metric("cache_degraded"))

	_ = exporter.Stop() // it ends with the signal as its status
	v.await("unknown", "pageCacheQuery: it returned 0 series", func(a harness.Answer) error { return near("the value", a.Value, 1, 0) })
	exporter.Restart(t)
	v.await("model", "", cached)
}
