package prometheus

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestMain(m *testing.M) { offline.Main(m) }

type keys = map[string]string

var scaler = Scalers()[0]

func success(kind, result string) string {
	return fmt.Sprintf(`{"status":"success","data":{"resultType":%q,"result":%s}}`, kind, result)
}

func vector(value string) string { return success("vector", `[{"metric":{},"value":[1.5,`+value+`]}]`) }

func TestConformance(t *testing.T) {
	var gauges sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if gauge, ok := gauges.Load(r.FormValue("query")); ok {
			fmt.Fprint(w, vector(fmt.Sprintf(`"%d"`, gauge.(*atomic.Int64).Load())))
		} else if strings.HasPrefix(r.FormValue("query"), "slow") {
			<-r.Context().Done()
		} else if r.FormValue("query") == "flood" {
			fmt.Fprint(w, success("vector", "["+strings.Repeat("{},", promql.MaxReplyBytes/4)+"{}]"))
		} else {
			fmt.Fprint(w, success("vector", "[]"))
		}
	}))
	t.Cleanup(server.Close)
	trigger := func(address, token, query string) keys {
		return keys{"serverAddress": address, "bearerToken": token, "query": query, "threshold": "5"}
	}
	scalertest.Run(t, scalertest.Harness{
		Scaler: scaler,
		NewQueue: func(*testing.T) scalertest.Queue {
			query, gauge := rand.Text(), &atomic.Int64{}
			gauges.Store(query, gauge)
			return scalertest.Queue{Keys: trigger(server.URL, "right", query), Add: func(_ *testing.T, n int) { gauge.Add(int64(n)) }}
		},
		Missing:  func(*testing.T) keys { return trigger(server.URL, "right", "missing") },
		At:       func(address string) keys { return trigger("http://"+address, "right", "up") },
		BadLogin: func(*testing.T) keys { return trigger(server.URL, "not-the-token", "up") },
		Slow:     func(*testing.T) keys { return trigger(server.URL, "right", "slow"+rand.Text()) },
		Flood:    func(*testing.T) keys { return trigger(server.URL, "right", "flood") },
	})
}
