package prometheus

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/bcrypt"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	plugin "github.com/backlog-scaler/backlog-scaler/scalers/prometheus"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

var scaler = plugin.Scalers()[0]

// A rig is a Prometheus that needs a client certificate and a password, and the gauges that it scrapes.
type rig struct {
	gauges sync.Map
	login  keys
	server *Server
	// waiting counts the queries that wait for the slow store.
	waiting atomic.Int32
	// quickStore makes that store answer at once.
	quickStore atomic.Bool
}

func newRig(t *testing.T) *rig {
	r := &rig{}
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for series, value := range r.gauges.Range {
			fmt.Fprintln(w, series, value, time.Now().UnixMilli()) // with a time, a late scrape does not end the series
		}
	}))
	t.Cleanup(target.Close)
	ca := harness.NewCA(t)
	cert := ca.Issue(t, "both ends")
	hash, err := bcrypt.GenerateFromPassword([]byte("open-sesame"), bcrypt.MinCost)
	require.NoError(t, err)
	web := fmt.Sprintf(`
tls_server_config: {cert_file: %q, key_file: %q, client_ca_file: %q, client_auth_type: RequireAndVerifyClientCert}
basic_auth_users: {keda: %q}
`, cert.CertFile, cert.KeyFile, ca.CertFile, hash)
	flags := []string{"--web.config.file", harness.WriteFile(t, "web.yml", web)}
	if harness.Oldest() { // TLS and passwords came in 2.24
		flags = nil
	}
	r.server = Start(t, fmt.Sprintf(`
global: {scrape_interval: 500ms}
scrape_configs: [{job_name: app, static_configs: [{targets: [%q]}]}]
remote_read:
  - {url: "http://%s/read", read_recent: true, required_matchers: {store: dead}}
  - {url: %q, read_recent: true, required_matchers: {store: slow}}
`, target.Listener.Addr(), harness.Addr(t), r.startStore(t)), flags...)
	r.login = keys{"serverAddress": r.server.URL, "threshold": "10", "timeout": "1m"}
	if flags != nil {
		maps.Copy(r.login, keys{
			"serverAddress": "https://" + r.server.Addr, "authModes": "tls,basic",
			"ca": ca.CertPEM, "cert": cert.CertPEM, "key": cert.KeyPEM, "username": "keda", "password": "open-sesame",
		})
	}
	r.gauges.Store(`jobs{store="dead"}`, 5)
	r.gauges.Store(`depth{shard="a"}`, 3)
	r.gauges.Store(`depth{shard="b"}`, 4)
	r.await(t, "sum(depth)", 7)
	return r
}

func (r *rig) keys(query string, replaced keys) keys {
	k := maps.Clone(r.login)
	k["query"] = query
	maps.Copy(k, replaced)
	return k
}

func (r *rig) await(t *testing.T, query string, want float64) {
	t.Helper()
	probe := scalertest.NewProbe(t, scaler, r.keys(query, nil))
	harness.Eventually(t, query, func() error {
		answer, err := probe.Read()
		if err == nil && answer.Value != want {
			err = fmt.Errorf("got %v, want %v", answer.Value, want)
		}
		return err
	})
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, scenario := range map[string]func(*testing.T){
		"conformance": conformance, "results": r.results, "warnings": r.warnings, "KEDA": r.throughKEDA,
		"150 at 150ms": r.distant(150, 150*time.Millisecond), "30 at 500ms": r.distant(30, 500*time.Millisecond),
	} {
		if name == "KEDA" && harness.Oldest() { // the oldest KEDA has tests of its own
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t)
		})
	}
}

// at returns the key for the server's scheme at another address.
func (r *rig) at(address string) keys {
	return keys{"serverAddress": strings.Replace(r.login["serverAddress"], r.server.Addr, address, 1)}
}

// conformance has a Prometheus to itself, as it uses most of the 20 queries.
func conformance(t *testing.T) {
	r := newRig(t)
	h := scalertest.Harness{
		Scaler: scaler,
		NewQueue: func(*testing.T) scalertest.Queue {
			name, length := "queue_"+rand.Text(), 0
			r.gauges.Store(name, 0)
			return scalertest.Queue{Keys: r.keys(name, nil), Add: func(_ *testing.T, n int) {
				length += n
				r.gauges.Store(name, length)
			}}
		},
		Missing: func(*testing.T) keys { return r.keys("missing", nil) },
		At:      func(address string) keys { return r.keys("up", r.at(address)) },
		Slow:    func(*testing.T) keys { return r.keys(slowQuery(rand.Text()), keys{"timeout": "4s"}) },
		Flood:   func(*testing.T) keys { return r.keys(hugeQuery, nil) },
	}
	if !harness.Oldest() {
		h.BadLogin = func(*testing.T) keys { return r.keys("up", keys{"password": "not-the-password"}) }
	}
	scalertest.Run(t, h)
}

// hugeQuery returns 100,000 points, in over 1 MiB.
const hugeQuery = "vector(1234567)[100000s:1s]"

// warnings reads local data while a remote_read endpoint is down.
func (r *rig) warnings(t *testing.T) {
	const query = `sum(jobs{store="dead"})`
	_, err := scalertest.NewProbe(t, scaler, r.keys(query, nil)).Read()
	require.ErrorContains(t, err, "connection refused")
	require.ErrorContains(t, err, "ignoreWarnings")
	answer := scalertest.NewProbe(t, scaler, r.keys(query, keys{"ignoreWarnings": "true"})).MustRead()
	assert.InDelta(t, 5, answer.Value, 0)
	assert.Contains(t, strings.Join(answer.Sample.Notes, " "), "connection refused")
}

func (r *rig) results(t *testing.T) {
	r.await(t, "scalar(vector(7))", 7)
	r.await(t, "sum(depth{shard=~\"a|b&c\"})\n  + 0.5", 3.5)
	for query, want := range map[string]string{
		"depth":                "2 series",
		`depth{shard="a"}[5m]`: "a range",
		"lost":                 "no series",
		"sum(depth) / 0":       "+Inf",
		"vector(0) / 0":        "NaN",
		"-sum(depth)":          "-7",
		`"text"`:               "tring", // Prometheus 2.14 refuses it itself, as a StringLiteral
		hugeQuery:              "over the limit of 1 MiB",
		"sum(depth":            "unclosed left parenthesis",
	} {
		_, err := scalertest.NewProbe(t, scaler, r.keys(query, nil)).Read()
		require.ErrorContains(t, err, want, query)

		answer, err := scalertest.NewProbe(t, scaler, r.keys(query, keys{"ignoreNullValues": "true"})).Read()
		if want == "no series" || want == "NaN" {
			require.NoError(t, err, query)
			assert.False(t, answer.Active, query)
		} else {
			require.ErrorContains(t, err, want, query)
		}
	}
	if !harness.Oldest() {
		_, err := scalertest.NewProbe(t, scaler, r.keys("up", keys{"ca": harness.NewCA(t).CertPEM})).Read()
		assert.ErrorContains(t, err, "certificate")
	}
}

// throughKEDA scales on the HTTP example's own triggers, with their windows shortened.
func (r *rig) throughKEDA(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "examples", "prometheus-http.yaml"))
	require.NoError(t, err)
	var example struct {
		Spec struct{ Triggers []struct{ Metadata keys } }
	}
	require.NoError(t, yaml.Unmarshal(text, &example))
	server := harness.Serve(t)
	var triggers []harness.Trigger
	for _, trigger := range example.Spec.Triggers {
		query := strings.NewReplacer("[1m]", "[4s]", "[10s]", "[2s]").Replace(trigger.Metadata["query"])
		triggers = append(triggers, server.Trigger("external", r.keys(query, keys{"scalerType": "prometheus", "threshold": trigger.Metadata["threshold"]})))
	}

	const inFlight = `gateway_requests_in_flight{service="shop"}`
	r.gauges.Store(inFlight, 0)
	workload := harness.StartCluster(t).Deploy(t, harness.Workload{Triggers: triggers})
	workload.WaitCondition(t, "Active", "False")
	r.gauges.Store(inFlight, 200)
	workload.WaitReplicas(t, 3)
	r.gauges.Store(inFlight, 0)
	workload.WaitReplicas(t, 0)
}
