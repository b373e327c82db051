package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins/plugintest"
	pluginv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
)

// withPlugin is a server whose config file can list a plugin as the type far.
type withPlugin struct {
	running
	*plugintest.Plugin
	t    *testing.T
	file string
}

func listing(p *plugintest.Plugin) string {
	return "plugins:\n  - scalerType: far\n    address: " + p.Address + "\n" +
		"connections:\n  shared: {scalerTypes: [far], namespaces: [shop], keys: {password: " + plugintest.Password + "}}\n"
}

func serveWith(t *testing.T, p *plugintest.Plugin, text string) withPlugin {
	config := loopbackConfig()
	config.ConfigFile = filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config.ConfigFile, []byte(text), 0o600))
	w := withPlugin{serve(t, config), p, t, config.ConfigFile}
	w.broker.Set("near", 1)
	p.Set("jobs", 5)
	return w
}

func far(queue string, more ...string) *pb.ScaledObjectRef {
	keys := map[string]string{"scalerType": "far", "password": plugintest.Password, "queue": queue}
	for pair := range slices.Chunk(more, 2) {
		keys[pair[0]] = pair[1]
	}
	return &pb.ScaledObjectRef{Namespace: "shop", Name: "worker", ScalerMetadata: keys}
}

// await waits for a trigger's value, or its error, to hold some words. A built-in trigger must work all the while.
func (w withPlugin) await(ref *pb.ScaledObjectRef, words string) (said string) {
	w.t.Helper()
	for end := time.Now().Add(time.Minute); !strings.Contains(said, words); time.Sleep(20 * time.Millisecond) {
		require.True(w.t, time.Now().Before(end), "want %q, and the last answer was %q", words, said)
		_, err := w.GetMetrics(w.t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: w.ref("near")})
		require.NoError(w.t, err)
		reply, err := w.GetMetrics(w.t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: ref})
		if said = fmt.Sprint(err); err == nil {
			said = fmt.Sprintf("value %v.", reply.GetMetricValues()[0].GetMetricValueFloat())
		}
	}
	return said
}

func TestAPluginGetsWhatABuiltInScalerDoes(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	w := serveWith(t, p, listing(p))
	w.await(far("jobs"), "value 5.")
	assert.Equal(t, map[string]string{"queue": "jobs", "window": "90"}, p.LastRead.Load().GetSources()[0].GetKeys())
	w.await(far("jobs", "password", "", "connectionRef", "shared"), "value 5.")
	w.await(far("jobs", "treshold", "2"), `did you mean "threshold"`)
	w.await(far("jobs", "window", "2h"), "must be at most 1h")
	w.await(far("jobs", "address", "127.0.0.1:1"), `unknown key "address"`)
	w.await(far("missing"), "says: no such queue")
	assert.NotContains(t, w.await(far("jobs", "password", "wrong horse"), "login refused"), "wrong horse")

	p.Set("deep", 6000) // 6,000 in a minute, at 10 a second, is 10 replicas of 10
	w.await(far("deep", "targetDrainTime", "60s", "replicaRate", "10"), "value 100.")
	_, metrics := w.get(t, "/metrics", "localhost")
	assert.Contains(t, metrics, `backlog_scaler_plugin_up{scaler_type="far"} 1`)
	assert.Regexp(t, `backlog_scaler_trigger_backlog.*scaler_type="far".* 6000`, metrics)
	_, page := w.get(t, "/", "localhost")
	assert.Contains(t, page, "queue deep")
}

func TestAPluginPushesAcrossItsRestart(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	w := serveWith(t, p, listing(p))
	for round, queue := range []string{"first", "second"} {
		p.Set(queue, 0)
		ref := far(queue, "sampleInterval", "1h") // so that only push can find the message
		stream, err := w.StreamIsActive(t.Context(), ref)
		require.NoError(t, err)
		w.await(ref, "value 0.")
		require.Eventually(t, func() bool { return int(p.Watches.Load()) > round }, time.Minute, 10*time.Millisecond)
		p.Set(queue, 1)
		pushed, err := stream.Recv()
		require.NoError(t, err)
		assert.True(t, pushed.GetResult())
		p.Crash()
		p.Resume(t)
	}
}

func TestAPluginWithoutWatchIsPolled(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	p.Behave(plugintest.Behaviour{Watch: plugintest.NoWatch})
	w := serveWith(t, p, listing(p))
	p.Set("idle", 0)
	stream, err := w.StreamIsActive(t.Context(), far("idle"))
	require.NoError(t, err)
	w.await(far("idle"), "value 0.")
	p.Set("idle", 1)
	_, err = stream.Recv()
	assert.NoError(t, err)
}

func TestAFailingPluginFailsOnlyItsOwnTriggers(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	p.Crash()
	w, ref := serveWith(t, p, listing(p)), far("jobs", "sampleInterval", "0")
	w.await(ref, "the far plugin at "+p.Address+" is not reachable")
	p.Resume(t)
	w.await(ref, "value 5.")

	p.Behave(plugintest.Sampling(&pluginv1.Sample{Waiting: new(-1.0)}))
	w.await(ref, `plugin at `+p.Address+` gave a bad result: "waiting" is -1`)
	p.Behave(plugintest.Behaviour{})
	w.await(ref, "value 5.")
	p.Behave(plugintest.Hanging)
	w.await(ref, "the plugin gave no sample within")
	p.Crash()
	w.await(ref, "is not reachable")
	specs, err := w.GetMetricSpec(t.Context(), ref)
	require.NoError(t, err)
	assert.Equal(t, "far", specs.GetMetricSpecs()[0].GetMetricName(), "the HPA keeps its metric")

	p.Behave(plugintest.Behaviour{Describe: func(d *pluginv1.DescribeResponse) { d.Keys = append(d.Keys, &pluginv1.Key{Name: "added"}) }})
	p.Resume(t)
	w.await(far("jobs", "added", "x"), "value 5.")
}

func TestPluginsComeAndGoWithoutARestart(t *testing.T) {
	t.Parallel()
	p := plugintest.Start(t)
	w := serveWith(t, p, "connections: {}")
	w.await(far("jobs"), `scalerType: "far" is unknown`)
	require.NoError(t, os.WriteFile(w.file, []byte(listing(p)), 0o600))
	w.await(far("jobs"), "value 5.")

	moved := plugintest.Start(t)
	moved.Set("jobs", 7)
	require.NoError(t, os.WriteFile(w.file, []byte(listing(moved)), 0o600))
	w.await(far("jobs"), "value 7.")
	require.NoError(t, os.WriteFile(w.file, []byte("plugins: []"), 0o600))
	w.await(far("jobs"), `scalerType: "far" is unknown`)
}
