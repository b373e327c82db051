package drain

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// A contestant is one workload of Java consumers. They all read the same topic.
type contestant struct {
	name, journal string
	*harness.Scaled
	podSeconds          float64
	cost, mean, p99     float64
	most, last, changes int
}

// BenchmarkJavaConsumers sends one load past drain-time mode and KEDA's own Kafka scaler at three
// thresholds, in real time, with the HPA's default timings and pods that take 30 s to start.
func BenchmarkJavaConsumers(b *testing.B) {
	const partitions, each = 24, 100 * time.Millisecond
	const warmUp, length = 8 * time.Minute, 30 * time.Minute
	load := map[time.Duration]int64{0: 20, 10 * time.Minute: 50, 20 * time.Minute: 25}

	cluster, kafka := harness.StartClusterInRealTime(b), harness.StartKafka(b, harness.KafkaOptions{})
	server, orders := harness.Serve(b, "--watch-replicas", "--kubeconfig", cluster.Kubeconfig), newTopic(b, kafka, "orders", partitions, each)
	var contestants []*contestant
	enter := func(name string, trigger func(keys map[string]string) harness.Trigger) {
		c := &contestant{name: name, journal: b.TempDir()}
		keys, pod := orders.group(b, strings.ReplaceAll(name, " ", "-"), c.journal)
		c.Scaled = cluster.Deploy(b, harness.Workload{
			Triggers: []harness.Trigger{trigger(keys)}, Consumer: pod, Startup: 30 * time.Second,
			Spec: map[string]any{"pollingInterval": 30, "cooldownPeriod": 300, "maxReplicaCount": partitions},
		})
		contestants = append(contestants, c)
	}
	enter("drain time 60 s", func(keys map[string]string) harness.Trigger {
		maps.Copy(keys, map[string]string{"scalerType": "kafka", "targetDrainTime": "60s"})
		return server.Trigger("external-push", keys)
	})
	for _, work := range []time.Duration{5 * time.Second, 20 * time.Second, time.Minute} {
		enter(fmt.Sprintf("built-in at %.0f s", work.Seconds()), func(keys map[string]string) harness.Trigger {
			keys["lagThreshold"] = fmt.Sprint(int(work / each))
			return harness.Trigger{Type: "kafka", Metadata: keys}
		})
	}

	began := time.Now()
	var unscored int64
	for at := time.Duration(0); at < length; at += time.Second {
		time.Sleep(time.Until(began.Add(at)))
		if perSecond, changes := load[at]; changes {
			orders.perSecond.Store(perSecond)
		}
		if at < warmUp {
			unscored = orders.sent.Load()
			continue
		}
		for _, c := range contestants {
			replicas := c.Replicas(b)
			if c.podSeconds, c.most = c.podSeconds+float64(replicas), max(c.most, replicas); at > warmUp && replicas != c.last {
				c.changes++
			}
			c.last = replicas
		}
	}
	orders.perSecond.Store(0)
	time.Sleep(time.Second)
	sent := orders.sent.Load()

	fmt.Printf("\n%-20s %6s %10s %9s %6s %8s\n", "POLICY", "COST", "MEAN WAIT", "P99 WAIT", "MOST", "CHANGES")
	for _, c := range contestants {
		c.score(b, sent, began.Add(warmUp))
		c.cost = c.podSeconds / (float64(sent-unscored) * each.Seconds())
		fmt.Printf("%-20s %6.2f %8.1f s %7.0f s %6d %8d\n", c.name, c.cost, c.mean, c.p99, c.most, c.changes)
	}
	ours := contestants[0]
	for _, c := range contestants[1:] {
		fmt.Printf("Against the %s: %.2f of its cost, and %.2f of its mean wait.\n", c.name, ours.cost/c.cost, ours.mean/c.mean)
		assert.False(b, c.cost <= ours.cost && c.mean < 2*ours.mean, "the %s costs no more, and does not wait twice as long", c.name)
	}
}

// score waits until every record has been taken, and sums up the waits of those sent from a given time.
func (c *contestant) score(b *testing.B, sent int64, from time.Time) {
	type record struct{ partition, offset, sent int64 }
	taken := map[record]int64{}
	harness.Eventually(b, "the last records of "+c.name, func() error {
		files, err := filepath.Glob(filepath.Join(c.journal, "*"))
		require.NoError(b, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(b, err)
			for line := range strings.Lines(string(text)) {
				var r record
				var at int64
				// The last line may be half written.
				if _, err := fmt.Sscan(line, &r.partition, &r.offset, &r.sent, &at); err == nil && strings.HasSuffix(line, "\n") && (taken[r] == 0 || at < taken[r]) {
					taken[r] = at
				}
			}
		}
		if int64(len(taken)) < sent {
			return fmt.Errorf("%d of %d", len(taken), sent)
		}
		return nil
	})
	var waits []float64
	for r, at := range taken {
		if r.sent >= from.UnixMilli() {
			waits = append(waits, float64(at-r.sent)/1000)
		}
	}
	slices.Sort(waits)
	for _, wait := range waits {
		c.mean += wait / float64(len(waits))
	}
	c.p99 = waits[len(waits)*99/100]
}
