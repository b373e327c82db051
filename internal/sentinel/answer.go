package sentinel

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Status is what KEDA last wrote about a ScaledObject.
type Status struct {
	// MetricNames are the metrics that the HPA was written with, if it has been.
	MetricNames                []string
	Ready, Active, FallingBack bool
	// Composite is set if the HPA's one external metric is a formula's.
	Composite bool
}

// Dropped reports whether KEDA wrote the HPA without the metric of one of our triggers.
func (o Object) Dropped(s Status) bool {
	for i, t := range o.Triggers {
		named := func(name string) bool { return strings.HasPrefix(name, fmt.Sprintf("s%d-", i)) }
		if t.Ours() && len(s.MetricNames) > 0 && !slices.ContainsFunc(s.MetricNames, named) {
			return true
		}
	}
	return false
}

// Queries returns the query of each of the object's sentinels, which is all that
// tells their requests from another object's.
func (o Object) Queries() []string {
	var queries []string
	for _, t := range o.Triggers {
		if at := t.url(); at != nil {
			queries = append(queries, at.RawQuery)
		}
	}
	return queries
}

// An Answer is the reply to a sentinel. The zero Answer leaves scaling to the other triggers.
//
// An HPA that was written during an outage has only the sentinel in place of our
// metric, and KEDA writes it again only when the object turns Ready. Until then
// the sentinel holds the replicas, and brings that turn about.
type Answer struct {
	Replicas int
	Fail     bool
}

// MustFail reports whether an object that has dropped our metric needs its sentinel to fail.
func (o Object) MustFail(s Status) bool {
	if s.Composite && o.Fallback {
		// No failure takes Ready away here, and the formula lacks a term, so fallback is all there is.
		return true
	}
	if s.FallingBack {
		// Not Ready: KEDA has yet to reach the gRPC port, so fallback goes on. Ready:
		// fallback hides the failure, and an answer starts its count again.
		return !s.Ready
	}
	// A failure takes Ready away, except from an idle object with fallback.
	return s.Ready && (s.Active || !o.Fallback)
}

// Handler answers sentinels, each by its query.
func Handler(answer func(query string) Answer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, r *http.Request) {
		a := answer(r.URL.RawQuery)
		if a.Fail {
			http.Error(w, "KEDA has yet to put backlog-scaler's metric back in the HPA", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = fmt.Fprintf(w, "{%q: %d}\n", valueKey, a.Replicas)
	})
	return mux
}
