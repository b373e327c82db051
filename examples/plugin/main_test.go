package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "scaler")
	output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

// start runs this program's server, and returns its gRPC address.
func start(t *testing.T) string {
	program := exec.Command(build(t), "serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--log-format=json")
	log, err := program.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, program.Start())
	t.Cleanup(func() {
		assert.NoError(t, program.Process.Signal(os.Interrupt))
		assert.NoError(t, program.Wait())
	})
	var serving struct{ Listen string }
	for lines := bufio.NewScanner(log); serving.Listen == "" && lines.Scan(); {
		require.NoError(t, json.Unmarshal(lines.Bytes(), &serving), lines.Text())
	}
	return serving.Listen
}

func TestTheServerAnswersForItsOwnScalerAndTheBuiltInOnes(t *testing.T) {
	queue := newFakeNSQ(t).newQueue(t)
	queue.Add(t, 42)
	queue.Keys["scalerType"] = "nsq"
	conn, err := grpc.NewClient(start(t), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	keda := pb.NewExternalScalerClient(conn)

	metrics, err := keda.GetMetrics(t.Context(), &pb.GetMetricsRequest{MetricName: "nsq", ScaledObjectRef: &pb.ScaledObjectRef{ScalerMetadata: queue.Keys}})
	require.NoError(t, err)
	assert.InDelta(t, 42, metrics.GetMetricValues()[0].GetMetricValueFloat(), 0)

	specs, err := keda.GetMetricSpec(t.Context(), &pb.ScaledObjectRef{ScalerMetadata: map[string]string{
		"scalerType": "kafka", "bootstrapServers": "127.0.0.1:1", "consumerGroup": "billing", "lagThreshold": "50",
	}})
	require.NoError(t, err)
	assert.InDelta(t, 50, specs.GetMetricSpecs()[0].GetTargetSizeFloat(), 0)
}

func TestTheProgramHasTheCommandsForItsOwnScaler(t *testing.T) {
	binary, queue := build(t), newFakeNSQ(t).newQueue(t)
	queue.Add(t, 42)
	run := func(input string, args ...string) string {
		command := exec.Command(binary, args...)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	assert.Contains(t, run("", "keys", "nsq"), "The depth for one replica.")
	assert.Contains(t, run("", "simulate", "../made-up-day.csv"), "drain time 60 s")

	keys, err := json.Marshal(queue.Keys)
	require.NoError(t, err)
	builtIn := "kind: ScaledObject\nmetadata: {name: orders}\nspec:\n  triggers:\n    - type: nsq\n      metadata: " + string(keys) + "\n"
	migrated := run(builtIn, "migrate", "-")
	assert.Contains(t, migrated, "external-push")
	assert.Contains(t, run(migrated, "explain", "-f", "-"), "42 waiting")
}
