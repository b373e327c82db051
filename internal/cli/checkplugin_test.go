package cli

import (
	"crypto/tls"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/plugins/plugintest"
	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func runCommand(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	err := Program{Line: &Commands{}, Scalers: []scalers.Scaler{memq.Scaler()}}.Run(t.Context(), args, Console{Out: &out, Err: &out})
	return out.String(), err
}

func checkPlugin(t *testing.T, p *plugintest.Plugin, flags ...string) (string, error) {
	p.Set("jobs", 3)
	return runCommand(t, append([]string{"check-plugin", p.Address, "--key", "password=" + plugintest.Password, "--key", "queue=jobs", "--bad-key", "queue=missing"}, flags...)...)
}

func TestAGoodPluginKeepsEveryRule(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	out, err := checkPlugin(t, p)
	require.NoError(t, err, out)
	assert.Equal(t, 8, strings.Count("\n"+out, "\nok "), out)

	out, err = runCommand(t, "check-plugin", p.Address)
	require.NoError(t, err)
	assert.Regexp(t, "unchecked +Read and Watch\n.*--key; password: required", out)
}

func TestEachBrokenRuleIsNamed(t *testing.T) {
	t.Parallel()
	type watchStream = grpc.ServerStreamingServer[pb.WatchResponse]
	declaring := func(key *pb.Key) plugintest.Behaviour {
		return plugintest.Behaviour{Describe: func(d *pb.DescribeResponse) { d.Keys = append(d.Keys, key) }}
	}
	one := &pb.Result{Outcome: &pb.Result_Sample{Sample: &pb.Sample{Waiting: new(1.0), Arrived: new(1.0)}}}
	var described atomic.Int32
	var cases sync.WaitGroup
	defer cases.Wait()
	for words, behaviour := range map[string]plugintest.Behaviour{
		"queue: is declared twice":          declaring(&pb.Key{Name: "queue"}),
		"the server reads for every scaler": declaring(&pb.Key{Name: "targetDrainTime"}),
		"not end in FromEnv":                declaring(&pb.Key{Name: "hostFromEnv"}),
		"port: its default is refused":      declaring(&pb.Key{Name: "port", Type: pb.Type_TYPE_INTEGER, DefaultValue: "high"}),
		"must be a number or a duration":    declaring(&pb.Key{Name: "name", Min: "1"}),
		"unknown type":                      declaring(&pb.Key{Name: "name", Type: 99}),
		"name has none":                     declaring(&pb.Key{Name: "name"}),
		"a second answer differs":           {Describe: func(d *pb.DescribeResponse) { d.TimeoutSeconds = float64(described.Add(1)) }},
		"no result for index 0":             plugintest.Answering(),
		"no result for index 1":             plugintest.Answering(one),
		"two results for index 0":           plugintest.Answering(one, one),
		"a result for index 7":              plugintest.Answering(&pb.Result{Index: 7}),
		"neither a sample nor a failure":    plugintest.Answering(&pb.Result{}),
		"leaves waiting unset":              plugintest.Sampling(&pb.Sample{}),
		`"in_flight" is NaN`:                plugintest.Sampling(&pb.Sample{Waiting: new(1.0), InFlight: new(math.NaN())}),
		"none of arrived, finished":         plugintest.Sampling(&pb.Sample{Waiting: new(1.0)}),
		"it gave a backlog of 0":            plugintest.Sampling(&pb.Sample{Waiting: new(0.0)}),
		"did not answer in time":            plugintest.Hanging,
		"no first message":                  {Watch: func(s watchStream) error { <-s.Context().Done(); return nil }},
		"ended its Watch":                   {Watch: func(s watchStream) error { return s.Send(&pb.WatchResponse{}) }},
		"no key of a source": {Watch: func(s watchStream) error {
			defer func() { <-s.Context().Done() }()
			return s.Send(&pb.WatchResponse{Keys: map[string]string{"topic": "jobs"}})
		}},
	} {
		p := plugintest.Start(t)
		p.Behave(behaviour)
		cases.Go(func() {
			out, err := checkPlugin(t, p)
			assert.ErrorContains(t, err, "the plugin breaks", words)
			assert.Regexp(t, "(?s)BROKEN.*"+words, out)
		})
	}
}

func TestAPluginBeyondLoopbackNeedsMutualTLS(t *testing.T) {
	t.Parallel()
	_, err := runCommand(t, "check-plugin", "plugin.invalid:9400")
	require.ErrorContains(t, err, "beyond loopback")

	ca, dir := testcert.NewCA(t), t.TempDir()
	caFile, _ := ca.Write(t, dir, "ca")
	strangerCA, _ := testcert.NewCA(t).Write(t, dir, "stranger")
	cert, key := ca.Issue(t, "localhost").Write(t, dir, "both")
	pair, err := tls.LoadX509KeyPair(cert, key)
	require.NoError(t, err)
	p := plugintest.Start(t, grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(),
	})))
	out, err := checkPlugin(t, p, "--tls-ca", caFile, "--tls-cert", cert, "--tls-key", key, "--tls-server-name", "localhost")
	require.NoError(t, err, out)
	out, err = checkPlugin(t, p, "--tls-ca", strangerCA, "--tls-cert", cert, "--tls-key", key)
	require.Error(t, err)
	assert.Contains(t, out, "unknown authority")
}

func TestKeysPrintsScalersAndPlugins(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte("plugins: [{scalerType: far, address: '"+plugintest.Start(t).Address+"'}]"), 0o600))
	out, err := runCommand(t, "keys", "--config", config)
	require.NoError(t, err)
	for _, want := range []string{
		"far\n  password (secret, required, of the connection)\n      The login.\n", "  window (duration, default 1m30s)\n",
		"  threshold (number, default 10)\n", "memq\n", "One of 'plain', 'batch', 'push'.", "common\n", "  targetUtilization (number, default 0.9)\n",
	} {
		assert.Contains(t, out, want)
	}
	_, err = runCommand(t, "keys", "memqq")
	assert.ErrorContains(t, err, `did you mean "memq"`)
}
