package harness

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// serveIdlePods stands in for metrics-server, so that the HPA gets CPU and memory figures.
func (c *Cluster) serveIdlePods(t testing.TB, certificate Certificate) {
	t.Helper()
	const group, groupVersion = "metrics.k8s.io", "metrics.k8s.io/v1beta1"
	reply := func(w http.ResponseWriter, content object) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(content) // the caller may have left
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/"+groupVersion, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, object{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": groupVersion, "resources": []object{
			{"name": "pods", "kind": "PodMetrics", "namespaced": true, "verbs": []string{"list"}},
		}})
	})
	mux.HandleFunc("GET /apis/"+groupVersion+"/namespaces/{namespace}/pods", func(w http.ResponseWriter, r *http.Request) {
		pods, err := c.Dynamic.Resource(Pods).Namespace(r.PathValue("namespace")).List(r.Context(), metav1.ListOptions{LabelSelector: r.FormValue("labelSelector")})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		items := []object{}
		for _, pod := range pods.Items {
			items = append(items, object{
				"metadata":   object{"name": pod.GetName(), "namespace": pod.GetNamespace()},
				"timestamp":  time.Now().UTC().Format(time.RFC3339),
				"window":     "1s",
				"containers": []object{{"name": "worker", "usage": object{"cpu": "10m", "memory": "11Mi"}}},
			})
		}
		reply(w, object{"kind": "PodMetricsList", "apiVersion": groupVersion, "items": items})
	})
	server := httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	c.aggregate(t, c.apiServer, group, server.Listener.Addr().(*net.TCPAddr).Port)
}
