package triggers_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/learned"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// oneWorkload gives every object the same replicas.
type oneWorkload struct {
	atomic.Pointer[estimate.Replicas]
}

func (w *oneWorkload) Replicas(string, string) (estimate.Replicas, bool) { return *w.Load(), true }

func TestALearnedRateOutlastsARestartAndAnEditButNotANewPodTemplate(t *testing.T) {
	dir, workload := learned.Dir(t.TempDir()), &oneWorkload{}
	workload.Store(&estimate.Replicas{Desired: 2, Ready: 2, Template: "a"})
	serve := func(test func(f fixture, explain func(more ...string) string)) {
		var store *learned.Store
		run(t, func(a *triggers.Access, _ *triggers.Limits) {
			store = learned.New(context.Background(), dir, slog.New(slog.DiscardHandler))
			a.Learned, a.Workloads = store, workload
		}, func(t *testing.T, f fixture) {
			go store.Run(t.Context())
			test(f, func(more ...string) string {
				status, err := f.Explain(t.Context(), f.ref("a", "q", append(more, "targetDrainTime", "60s")...))
				require.NoError(t, err)
				return status.Decision.Reasons()[0]
			})
		})
	}
	serve(func(f fixture, explain func(...string) string) {
		for second := range 60 {
			f.SetSample("q", scalers.Sample{Waiting: 1000, Finished: scalers.Known(14 * float64(second))})
			explain("sampleInterval", "1s")
			sleep(time.Second)
		}
		require.Regexp(t, `finishes (7|6\.9)\S* .*learned`, explain("sampleInterval", "1s"))
	})
	serve(func(f fixture, explain func(...string) string) {
		sleep(2 * time.Minute) // each run's clock starts at the same time
		f.SetSample("q", scalers.Sample{Finished: scalers.Known(0.0)})
		f.SetPassword("another")
		assert.Contains(t, explain("target", "500", "password", "another"), "(learned)")

		workload.Store(&estimate.Replicas{Desired: 2, Ready: 2, Template: "b"})
		sleep(10 * time.Second)
		assert.Regexp(t, `finishes (7|6\.9)\S* .*estimated`, explain("target", "500", "password", "another"))
	})
}
