package status_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// fakeKubernetes returns a kubeconfig for an API with one ScaledObject, stranded,
// whose push trigger calls "us" and whose HPA has only a cpu metric.
func fakeKubernetes(t *testing.T) string {
	stranded := fmt.Sprintf(`{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"namespace": %q, "name": "stranded"},
		"spec": {"triggers": [{"type": "cpu"}, {"type": "external-push", "metadata": {"scalerAddress": "us", "scalerType": "memq"}}]},
		"status": {"resourceMetricNames": ["cpu"]}}`, harness.Ref("stranded", nil).GetNamespace())
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("watch") != "" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		items := ""
		if strings.HasSuffix(r.URL.Path, "/scaledobjects") {
			items = stranded
		}
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "1"}, "items": [%s]}`, items)
	}))
	t.Cleanup(api.Close)
	return harness.WriteFile(t, "kubeconfig", fmt.Sprintf(
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, api.URL))
}
