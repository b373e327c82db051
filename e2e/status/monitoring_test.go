package status_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/prometheus"
	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
	"github.com/backlog-scaler/backlog-scaler/server"
)

// grafanaVariables fills in a query as Grafana does with "All" chosen.
var grafanaVariables = strings.NewReplacer("$namespace", ".*", "$object", ".*", "$__rate_interval", "1m")

func dashboardQueries(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, grafanaVariables.Replace(target.Expr))
		}
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, labelValues.ReplaceAllString(grafanaVariables.Replace(variable.Query), `count by ($2) ($1) unless count($1)`))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// TestDashboardAndAlerts puts a server into each state that an alert is for.
func TestDashboardAndAlerts(t *testing.T) {
	folder := filepath.Join(harness.Root(t), "deploy", "monitoring")
	config := server.DefaultConfig()
	config.ConfigFile = harness.WriteFile(t, "config.yaml", "connections: {}\n")
	config.WatchReplicas, config.Kubeconfig = true, fakeKubernetes(t)
	config.StateDir = filepath.Join(t.TempDir(), "state")
	admin, client := serve(t, config)
	targets := harness.WriteFile(t, "targets.json", "[]")
	prom := prometheus.Start(t, fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: backlog-scaler
    file_sd_configs: [{files: [%q], refresh_interval: 1s}]
`, filepath.Join(folder, "alerts.yaml"), targets))
	api := func(path string, query url.Values, reply any) error {
		return scalers.GetJSON(t.Context(), http.DefaultClient, url.URL{Scheme: "http", Host: prom.Addr, Path: "/api/v1/" + path, RawQuery: query.Encode()}, reply)
	}
	// raised maps each alert to whether it is pending or firing.
	raised := func() map[string]bool {
		var reply struct {
			Data struct {
				Groups []struct {
					Rules []struct{ Name, State string }
				}
			}
		}
		require.NoError(t, api("rules", nil, &reply))
		alerts := map[string]bool{}
		for _, group := range reply.Data.Groups {
			for _, rule := range group.Rules {
				alerts[rule.Name] = rule.State != "inactive"
			}
		}
		return alerts
	}
	awaitAlerts := func(what string, act func(), want func(name string) bool) {
		harness.Eventually(t, what, func() error {
			act()
			alerts := raised()
			if len(alerts) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(alerts)), func(name string) bool { return alerts[name] != want(name) }) {
				return fmt.Errorf("raised: %v", alerts)
			}
			return nil
		})
	}
	const absent = "BacklogScalerAbsent"
	awaitAlerts("one alert while nothing is scraped", func() {}, func(name string) bool { return name == absent })

	broker, start := memq.New(t), time.Now()
	ask := func(name, queue string, more ...string) {
		_, _ = client.Evaluate(t.Context(), harness.Ref(name, broker.Keys(queue, more...))) // some are meant to fail
	}
	healthy := func() {
		broker.SetSample("mail", scalers.Sample{Waiting: 50, Consumers: scalers.Known(2), Arrived: scalers.Known(10 * time.Since(start).Seconds())})
		ask("mailer", "mail", "rates", "true", "targetDrainTime", "60s", "replicaRate", "5", "sampleInterval", "1s")
	}
	require.NoError(t, os.WriteFile(targets, fmt.Appendf(nil, `[{"targets": [%q]}]`, admin), 0o600))
	awaitAlerts("no alert while all is well", healthy, func(string) bool { return false })

	require.NoError(t, os.WriteFile(config.ConfigFile, []byte("connections: ["), 0o600))
	require.NoError(t, errors.Join(os.RemoveAll(config.StateDir), os.WriteFile(config.StateDir, nil, 0o600)))
	broker.SetSample("orders", behindTheCache)
	troubled := func() {
		healthy()
		sent := 10 * time.Since(start).Seconds()
		broker.SetSample("skewed", scalers.Sample{
			Waiting: sent / 2, Consumers: scalers.Known(1), Arrived: scalers.Known(sent), Assignor: scalers.Ranges,
			Partitions: []scalers.Partition{{Name: "skewed/0", Owner: "a", Backlog: sent / 2, Arrived: sent, Finished: sent / 2}},
		})
		ask("sorter", "skewed", "targetDrainTime", "60s", "replicaRate", "5", "sampleInterval", "1s")
		deleting := tiers.Standing{Urgent: true, Offload: scalers.Known(time.Duration(0))}
		deleting.Remote.Lag, deleting.Remote.Left = 100, scalers.Known(time.Minute)
		broker.SetSample("expiring", scalers.Sample{
			Waiting: 100, Consumers: scalers.Known(1), MaxConsumers: scalers.Known(1),
			Floors: []scalers.Floor{{Rate: 50, Vital: 50, Goal: "Finishing in time"}}, Findings: deleting.Findings(int64(sent)),
		})
		ask("archiver", "expiring", "targetDrainTime", "60s", "replicaRate", "5", "sampleInterval", "1s")
		ask("billing", "orders")
		ask("crashing", memq.Panics)
		ask("lost", "missing")
		ask("astray", "missing")
		ask("stranded", "missing", "scalerAddress", "us")
		ask("misspelt", "orders", "targt", "1")
		ask("huge", strings.Repeat("x", config.MaxMetadataBytes))
	}
	awaitAlerts("every other alert", troubled, func(name string) bool { return name != absent })

	for _, query := range dashboardQueries(t, filepath.Join(folder, "dashboard.json")) {
		harness.Eventually(t, query, func() error {
			troubled()
			var reply struct{ Data struct{ Result []any } }
			if err := api("query", url.Values{"query": {query}}, &reply); err != nil || len(reply.Data.Result) > 0 {
				return err
			}
			return errors.New("no series")
		})
	}
}
