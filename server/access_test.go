package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

func TestAccessIsOffUntilGranted(t *testing.T) {
	access, stop, err := DefaultConfig().open(nil, Security{}, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	defer stop()
	assert.Equal(t, triggers.Access{Learned: access.Learned}, access.Access, "only the learned state is kept, in memory")
}

func TestAccessFlagsThatCannotWork(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, access := range map[string]Access{
		"needs --config":     {NoInlineConnections: true},
		"needs --kubeconfig": {WatchReplicas: true},
		"at least 1s":        {TriggerAuthentication: true, SecretRefresh: time.Millisecond},
		"no such file":       {ConfigFile: filepath.Join(t.TempDir(), "missing")},
	} {
		_, _, err := access.open(nil, Security{}, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		assert.ErrorContains(t, err, want)
	}
}

func TestAccessShowsABadConfigInAMetric(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, metrics := filepath.Join(t.TempDir(), "config.yaml"), prometheus.NewRegistry()
		valid := func(text string) float64 {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			time.Sleep(5 * time.Second)
			families, err := metrics.Gather()
			require.NoError(t, err)
			require.Equal(t, "backlog_scaler_config_valid", families[0].GetName())
			return families[0].GetMetric()[0].GetGauge().GetValue()
		}
		require.NoError(t, os.WriteFile(path, []byte("connections: {}"), 0o600))
		_, stop, err := Access{ConfigFile: path}.open(nil, Security{}, slog.New(slog.DiscardHandler), metrics)
		require.NoError(t, err)
		defer stop()
		assert.Zero(t, valid("connections: ["))
		assert.Equal(t, 1.0, valid("connections: {}"))
	})
}
