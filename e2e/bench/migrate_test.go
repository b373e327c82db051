package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const builtinObject = `apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker-%d
  namespace: shop
spec:
  scaleTargetRef:
    name: worker-%[1]d
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka:9092
        consumerGroup: worker-%[1]d
        topic: orders-%[1]d
        lagThreshold: "50"
`

// BenchmarkMigrate converts 5 MiB and 50 MiB of ScaledObjects, as documents and as the one List that kubectl prints.
func BenchmarkMigrate(b *testing.B) {
	listed := "- " + strings.ReplaceAll(strings.TrimSpace(builtinObject), "\n", "\n  ") + "\n"
	var figures []figure
	for _, form := range []struct{ name, head, object string }{
		{"documents", "", "---\n" + builtinObject}, {"one List", "apiVersion: v1\nkind: List\nitems:\n", listed},
	} {
		run := func(size int) (took time.Duration, memory float64) {
			text, objects := []byte(form.head), 0
			for ; len(text) < size-len(form.object)*2; objects++ {
				text = fmt.Appendf(text, form.object, objects)
			}
			var report strings.Builder
			command, began := exec.Command(harness.Binary(b), "migrate", harness.WriteFile(b, "objects.yaml", string(text))), time.Now()
			command.Stderr = &report
			memory = mebibytes(runForPeak(b, command))
			require.True(b, strings.Contains(report.String(), fmt.Sprint("\n", objects, " converted")))
			return time.Since(began), memory
		}
		short, _ := run(5 << 20)
		long, memory := run(50 << 20)
		figures = append(figures,
			figure{what: form.name + ": time for 50 MiB", unit: "s", ours: long.Seconds()},
			figure{what: form.name + ": that, over the time for 5 MiB", unit: "x", ours: long.Seconds() / short.Seconds(), atMost: 11},
			figure{what: form.name + ": memory, over the file's size", unit: "x", ours: memory / 50, atMost: 10})
	}
	report(b, figures...)
}

// runForPeak returns a command's highest resident memory. The figure that its exit gives would include this process's.
func runForPeak(b *testing.B, command *exec.Cmd) (peak int64) {
	require.NoError(b, command.Start())
	highest, ended := regexp.MustCompile(`VmHWM:\s*(\d+) kB`), make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid)) // it may just have ended
		if found := highest.FindSubmatch(status); found != nil {
			peak, _ = strconv.ParseInt(string(found[1]), 10, 64)
		}
		select {
		case err := <-ended:
			require.NoError(b, err)
			return peak << 10
		case <-time.After(10 * time.Millisecond):
		}
	}
}
