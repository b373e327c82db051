package rabbitmq

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// largeVhost shows that the broker's filter finds the stirring queues, whatever their names, and gives their counters.
func largeVhost(t *testing.T, b *Broker) {
	const name = "orders (é+1).[eu]"
	v := b.NewVhost(t)
	v.Declare(t, name, Classic)
	for i := range 510 {
		v.Declare(t, fmt.Sprint("quiet-", i), Classic)
	}
	var filteredInARow atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.HTTP})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if params := r.URL.Query(); params.Has("use_regex") {
			filteredInARow.Add(1)
		} else if params.Has("page") {
			filteredInARow.Store(0)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	host := URL("http", server.Listener.Addr().String(), v.Name)
	probe := scalertest.NewProbe(t, scaler, keys{"host": host, "queueName": "^orders", "useRegex": "true"})
	await(t, probe, "totals", func(a scalertest.Answer) bool { return a.Sample.Arrived.Known })
	var arrived float64
	await(t, probe, "totals that grow by filtered statistics", func(a scalertest.Answer) bool {
		v.Publish(t, name, 1)
		before := arrived
		arrived = a.Sample.Arrived.Value
		return arrived > before && filteredInARow.Load() >= 2
	})
}
