package cli

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/chart"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
)

// simulateHour runs simulate on an hour in which the load triples and falls back.
func simulateHour(t *testing.T, flags ...string) (stdout, stderr string, err error) {
	path := filepath.Join(t.TempDir(), "hour.csv")
	require.NoError(t, os.WriteFile(path, []byte("time,count\n0,36000\n1200,108000\n2400,36000\n"), 0o600))
	var out, log bytes.Buffer
	err = Program{Line: &Commands{}, Plotter: chart.Plotter}.Run(t.Context(), append([]string{"simulate", path}, flags...), Console{nil, &out, &log})
	return out.String(), log.String(), err
}

func TestSimulateDefaultsAreTheReference(t *testing.T) {
	var c simulateCommand
	_, err := kong.Must(&c).Parse([]string{"trace.csv"})
	require.NoError(t, err)
	assert.Equal(t, simulate.Reference(), c.cluster())
	assert.Equal(t, policy.DefaultUtilization, c.TargetUtilization)
}

func TestSimulatePrintsATableOrJSON(t *testing.T) {
	table, log, err := simulateHour(t)
	require.NoError(t, err)
	assert.Contains(t, log, "3 rows over 1h0m0s. The mean of 50 messages a second keeps 5 replicas busy.")
	assert.Regexp(t, `(?m)^drain time 60 s +- +1\.\d\d +\d+ s +\d\.\d s +\d+$`, table)
	assert.Regexp(t, `(?m)^threshold 20 s +200 `, table)

	text, log, err := simulateHour(t, "--json", "--mean-replicas", "10", "--thresholds", "20s,1m")
	require.NoError(t, err)
	assert.Contains(t, log, "100 messages a second keeps 10 replicas busy")
	var got struct {
		Drain      map[string]float64   `json:"drain"`
		Thresholds []map[string]float64 `json:"thresholds"`
	}
	require.NoError(t, json.Unmarshal([]byte(text), &got))
	require.Len(t, got.Thresholds, 2)
	assert.Equal(t, 60.0, got.Thresholds[1]["thresholdSeconds"])
	assert.Len(t, got.Drain, 4)
	for _, key := range []string{"cost", "p99WaitSeconds", "meanWaitSeconds", "replicaChanges"} {
		assert.Positive(t, got.Drain[key], key)
		assert.Less(t, got.Drain[key], got.Thresholds[0][key], key)
	}
}

func TestSimulateDraws(t *testing.T) {
	draw := func(name string) []byte {
		path := filepath.Join(t.TempDir(), name)
		_, _, err := simulateHour(t, "--plot", path, "--thresholds", "20s")
		require.NoError(t, err)
		image, err := os.ReadFile(path)
		require.NoError(t, err)
		return image
	}
	_, err := png.Decode(bytes.NewReader(draw("plot.PNG")))
	require.NoError(t, err)

	svg := draw("plot.svg")
	require.NoError(t, xml.Unmarshal(svg, &struct{}{}))
	for _, label := range []string{"Arrivals", "Backlog", "Replicas", "drain time 60 s", "threshold 20 s"} {
		assert.Contains(t, string(svg), label)
	}
}

func TestSimulateNamesEveryBadFlag(t *testing.T) {
	_, _, err := simulateHour(t, "--plot", "x.gif", "--mean-replicas", "0", "--sync-period", "1500ms", "--max-replicas", "0", "--replica-rate", "NaN", "--thresholds", "0s",
		"--partitions", "4", "--skew", "4=0.5", "--poll-records", "0", "--restart-at", "1500ms", "--downstream-from", "1m")
	for _, flag := range []string{"--plot", "--mean-replicas", "--sync-period", "--max-replicas", "--replica-rate", "--thresholds", "--skew", "--poll-records", "--restart-at", "--downstream-rate"} {
		assert.ErrorContains(t, err, flag)
	}
}

func TestSimulateTakesAConsumerGroup(t *testing.T) {
	meanWait := func(flags ...string) float64 {
		text, _, err := simulateHour(t, append([]string{"--json", "--thresholds", "20s", "--partitions", "24", "--poll-records", "50"}, flags...)...)
		require.NoError(t, err)
		var got simulate.Comparison
		require.NoError(t, json.Unmarshal([]byte(text), &got))
		return got.Drain.MeanWaitSeconds
	}
	even := meanWait("--assignor", "cooperative-sticky", "--min-replicas", "0", "--rollout-at", "5m", "--restart-at", "10m,30m")
	assert.Less(t, even, 5.0)
	assert.Greater(t, meanWait("--skew", "3=0.2,4=0.1"), 10*even)
	assert.Greater(t, meanWait("--downstream-rate", "50", "--downstream-from", "20m", "--downstream-until", "30m"), 10*even)

	_, _, err := simulateHour(t, "--partitions", "2", "--replica-rate", "1e6", "--mean-replicas", "1")
	assert.ErrorContains(t, err, "over the limit")
}
