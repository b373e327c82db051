// Package prometheus starts a real Prometheus for the end-to-end tests.
package prometheus

import (
	"path/filepath"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// Server is a running Prometheus.
type Server struct {
	*harness.Process
	// Addr is its host:port, and URL that address over plain HTTP.
	Addr, URL string
}

// Start starts Prometheus with the text of a prometheus.yml and any further
// flags, and waits until it takes queries. Its first scrape comes about 5 s later.
func Start(t testing.TB, config string, flags ...string) *Server {
	t.Helper()
	addr, version := harness.Addr(t), "prometheus=2.34.0"
	if harness.Oldest() {
		version = "prometheus=2.14.0"
	}
	process := harness.Start(t, harness.Command{
		Path: filepath.Join(harness.Conda(t, version), "bin", "prometheus"),
		Args: append([]string{
			"--config.file", harness.WriteFile(t, "prometheus.yml", config),
			"--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr,
		}, flags...),
	})
	process.AwaitLog(t, "Server is ready to receive web requests")
	process.AwaitPort(t, addr)
	return &Server{Process: process, Addr: addr, URL: "http://" + addr}
}
