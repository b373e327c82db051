package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// A jobCost is the time and memory of one command or request.
type jobCost struct {
	took      time.Duration
	mebibytes float64
}

// growth holds ten times the input to about ten times the cost.
func growth(what string, small, large jobCost) []figure {
	progress("%s: %v and %.1f MiB, then %v and %.1f MiB", what, small.took, small.mebibytes, large.took, large.mebibytes)
	return []figure{
		{what: what + ": time", unit: "x", ours: float64(large.took) / float64(small.took), atMost: 11},
		{what: what + ": memory", unit: "x", ours: large.mebibytes / small.mebibytes, atMost: 11},
	}
}

// commandCost runs our binary, whose output must have the wanted text. Memory is the peak.
func commandCost(b *testing.B, want string, args ...string) jobCost {
	var out strings.Builder
	command, began := exec.Command(harness.Binary(b), args...), time.Now()
	command.Stdout, command.Stderr = &out, &out
	peak := runForPeak(b, command)
	require.True(b, strings.Contains(out.String(), want), "%.500s", out.String())
	return jobCost{time.Since(began), mebibytes(peak)}
}

// requestCost is the median time of a request to the admin port, and what the server allocates for one.
func requestCost(b *testing.B, s *harness.Server, path string) jobCost {
	const allocated = "go_memstats_alloc_bytes_total"
	took, before := make([]time.Duration, 31), s.Metric(b, allocated)
	for i := range took {
		began := time.Now()
		_, err := s.Admin(path)
		require.NoError(b, err)
		took[i] = time.Since(began)
	}
	return jobCost{percentile(took, 50), mebibytes(int64(s.Metric(b, allocated)-before)) / float64(len(took))}
}

// manifests writes a ScaledObject for each of the fleet's triggers, named as a server knows it.
func (f kafkaFleet) manifests(b *testing.B, namespace, triggerType string, extra keys) string {
	var text []byte
	for i := range f.size {
		metadata, err := json.Marshal(f.keys(i, extra))
		require.NoError(b, err)
		text = fmt.Appendf(text, `---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {namespace: %s, name: %s}
spec:
  scaleTargetRef: {name: %[2]s}
  triggers:
    - {type: %s, metadata: %s}
`, namespace, kafkaName(i), triggerType, metadata)
	}
	return harness.WriteFile(b, "objects.yaml", string(text))
}

// BenchmarkGrowthOfViews times explain, the status page and /metrics on 1,000 and 10,000 Kafka triggers.
func BenchmarkGrowthOfViews(b *testing.B) {
	_, fleet := startKafkaFake(b, 10_000)
	views, costs := []string{"explain", "explain --server", "the status page", "a search of it", "/metrics"}, [2][]jobCost{}
	for i, size := range []int{1000, 10_000} {
		fleet.size = size
		file, last := fleet.manifests(b, "default", "external-push", keys{"scalerType": "kafka"}), kafkaName(size-1)
		local := commandCost(b, last, "explain", "-f", file)
		s := fleet.startOurs(b, nil)
		costs[i] = []jobCost{
			local, commandCost(b, last, "explain", "-f", file, "--server", s.Addr),
			requestCost(b, s.Server, "/"), requestCost(b, s.Server, "/?q=orders+7"), requestCost(b, s.Server, "/metrics"),
		}
		s.stop()
	}
	var figures []figure
	for i, view := range views {
		figures = append(figures, growth(view, costs[0][i], costs[1][i])...)
	}
	report(b, figures...)
}

// BenchmarkGrowthOfReport observes 300 and 3,000 ScaledObjects through a real API server. KEDA is stopped, as it has no part.
func BenchmarkGrowthOfReport(b *testing.B) {
	_, fleet := startKafkaFake(b, 3000)
	cluster := harness.StartCluster(b)
	cluster.Operator.Kill()
	var first, printed, page [2]jobCost
	for i, size := range []int{300, 3000} {
		fleet.size = size
		namespace := cluster.Namespace(b)
		cluster.Kubectl(b, "create", "--validate=false", "--filename", fleet.manifests(b, namespace, "kafka", nil))
		s, began := harness.Serve(b, "--kubeconfig", cluster.Kubeconfig, "--observe", namespace), time.Now()
		harness.Eventually(b, "every object's backlog", func() error {
			text, err := s.Admin("/report")
			require.NoError(b, err)
			if n := strings.Count(text, `"backlog":`); n < size {
				return fmt.Errorf("%d of %d objects have one", n, size)
			}
			return nil
		})
		first[i] = jobCost{time.Since(began), mebibytes(s.Usage(b).RSS)}
		printed[i], page[i] = commandCost(b, kafkaName(size-1), "report", "--server", s.AdminAddr), requestCost(b, s, "/?state=observed")
		s.Kill()
	}
	report(b, slices.Concat(growth("a first look at all", first[0], first[1]), growth("report", printed[0], printed[1]), growth("the observed tab", page[0], page[1]))...)
}

// BenchmarkGrowthOfSimulate replays a noisy daily wave with a row for each second.
func BenchmarkGrowthOfSimulate(b *testing.B) {
	run := func(length time.Duration, flags ...string) jobCost {
		random, text := rand.New(rand.NewPCG(1, 2)), []byte("second,messages\n")
		for second := range int(length.Seconds()) {
			text = fmt.Appendf(text, "%d,%.0f\n", second, 60+40*math.Sin(2*math.Pi*float64(second)/86400)+20*random.Float64())
		}
		return commandCost(b, "drain time", append([]string{"simulate", harness.WriteFile(b, "trace.csv", string(text))}, flags...)...)
	}
	const day = 24 * time.Hour
	figures := growth("3 and 30 days", run(3*day), run(30*day))
	report(b, append(figures, growth("a group, for 12 and 120 hours", run(day/2, "--partitions", "24"), run(5*day, "--partitions", "24"))...)...)
}
