package prometheus

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// maxConcurrency is Prometheus's default for the queries that it runs at once.
const maxConcurrency = 20

// noSeries is a remote_read reply of one empty result, compressed with Snappy.
const noSeries = "\x02\x04\x0a\x00"

// startStore serves a remote_read endpoint that keeps a query, and so one of Prometheus's
// slots, waiting at no cost in CPU.
func (r *rig) startStore(t *testing.T) (url string) {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // only then is a closed socket noticed
		if r.quickStore.Load() {
			fmt.Fprint(w, noSeries)
			return
		}
		r.waiting.Add(1)
		defer r.waiting.Add(-1)
		<-request.Context().Done()
	}))
	t.Cleanup(store.Close)
	return store.URL
}

// slowQuery waits for the store, and then gives 1.
func slowQuery(id string) string { return fmt.Sprintf(`absent(jobs{store="slow", id=%q})`, id) }

// trigger has the default timeout.
func (r *rig) trigger(query string, link keys) keys {
	k := r.keys(query, link)
	k["scalerType"] = "prometheus"
	delete(k, "timeout")
	return k
}

// distant asks about n triggers in the same moment, from roundTrip away.
func (r *rig) distant(n int, roundTrip time.Duration) func(*testing.T) {
	return func(t *testing.T) {
		link := r.at(scalertest.Relay(t, r.server.Addr, roundTrip))
		refs := harness.Refs("far", n, func(i int) keys { return r.trigger(fmt.Sprintf("vector(1) + 0 * %d", i), link) })
		harness.Dial(t, harness.Serve(t).Addr).Settles(t, refs, 1, 0)
	}
}

func TestOneQuickQueryBesideSlowOnes(t *testing.T) {
	t.Parallel()
	r, server, most := newRig(t), harness.Serve(t), int32(0)
	harness.Dial(t, server.Addr).AnswersBeside(t, harness.Neighbours{
		Round: func(attempt int) ([]*pb.ScaledObjectRef, func() func()) {
			r.quickStore.Store(true)
			refs := harness.Refs("slow", 300, func(i int) keys { return r.trigger(slowQuery(fmt.Sprint(attempt, "-", i)), nil) })
			return append(refs, harness.Ref("quick", r.trigger("vector(1)", nil))), func() func() {
				r.quickStore.Store(false)
				return func() { // a restart ends the reads that wait in our server
					server.Restart(t)
					harness.Eventually(t, "the queries to end", func() error {
						if n := r.waiting.Load(); n > 0 {
							return fmt.Errorf("%d still run", n)
						}
						return nil
					})
				}
			}
		},
		Check: func() error {
			most = max(most, r.waiting.Load())
			return nil
		},
	})
	t.Logf("at most %d of Prometheus's %d queries were slow ones of ours", most, maxConcurrency)
}
