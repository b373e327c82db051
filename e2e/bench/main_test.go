package bench

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	kedalog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(emptyServerEnv); addr != "" {
		serveEmpty(addr)
	}
	kedalog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// figure is one measurement, of which less is better.
type figure struct {
	what, unit string
	// builtin is left at zero where the built-in has no counterpart.
	builtin, ours float64
	// atMost bounds ours, and timesBetter is the least builtin/ours. Zero sets no target.
	atMost, timesBetter float64
}

// report prints figures with the machine's load, and fails on a missed target.
func report(b *testing.B, figures ...figure) {
	b.Helper()
	load, err := os.ReadFile("/proc/loadavg")
	require.NoError(b, err)
	fmt.Printf("\n%s (%d cores, load %s)\n", b.Name(), runtime.NumCPU(), strings.Fields(string(load))[0])
	const row = "  %-52s %14s %14s %9s  %s\n"
	fmt.Printf(row, "", "built-in", "ours", "ratio", "target")
	for _, f := range figures {
		builtin, ratio := "-", "-"
		if f.builtin != 0 {
			builtin, ratio = quantity(f.builtin, f.unit), quantity(f.builtin/f.ours, "x")
		}
		var targets []string
		if f.atMost != 0 {
			targets = append(targets, "at most "+quantity(f.atMost, f.unit))
		}
		if f.timesBetter != 0 {
			targets = append(targets, "at least "+quantity(f.timesBetter, "x"))
		}
		target := strings.Join(targets, ", ")
		if (f.atMost != 0 && f.ours > f.atMost) || (f.timesBetter != 0 && f.ours*f.timesBetter > f.builtin) {
			b.Errorf("%s: missed the target of %s", f.what, target)
			target += ": MISSED"
		}
		fmt.Printf(row, f.what, builtin, quantity(f.ours, f.unit), ratio, target)
	}
	b.ReportMetric(0, "ns/op") // the time of a whole run means nothing
}

func quantity(value float64, unit string) string {
	if math.Abs(value) < 100 {
		return strings.TrimSpace(fmt.Sprintf("%.3g %s", value, unit))
	}
	return strings.TrimSpace(fmt.Sprintf("%.0f %s", value, unit))
}

// progress prints at once; b.Log would wait for the benchmark's end.
func progress(format string, args ...any) { fmt.Printf("  ... "+format+"\n", args...) }

// percentile returns the p-th percentile, for p from 0 to 100, by nearest rank.
func percentile(samples []time.Duration, p float64) time.Duration {
	rank := int(math.Ceil(p / 100 * float64(len(samples))))
	return slices.Sorted(slices.Values(samples))[max(rank, 1)-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// ownUsage returns the usage of this process, where the built-in scalers run,
// after garbage has been given back to the system.
func ownUsage(b *testing.B) harness.Usage {
	b.Helper()
	debug.FreeOSMemory()
	return harness.UsageOf(b, os.Getpid())
}

// stayOutOfTheWay keeps this process's garbage collector, and a fake broker in it,
// from delaying the calls that it times.
func stayOutOfTheWay(b *testing.B) {
	percent, limit, threads := debug.SetGCPercent(-1), debug.SetMemoryLimit(8<<30), runtime.GOMAXPROCS(2*runtime.NumCPU())
	// A virtual machine can take long to back a page that is first touched, so the garbage goes into pages that were.
	pages := make([]byte, 4<<30)
	for i := 0; i < len(pages); i += os.Getpagesize() {
		pages[i] = 1
	}
	runtime.GC()
	b.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
		runtime.GOMAXPROCS(threads)
	})
}
