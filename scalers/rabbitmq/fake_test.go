package rabbitmq

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

type (
	keys   = map[string]string
	object = map[string]any
)

var scaler = Scalers()[0]

// A fake is the management API for the virtual host "/".
type fake struct {
	url string

	mu       sync.Mutex
	queues   map[string]object
	overview object
	policies []object
	// statistics holds the fields in which a queue's statistics differ.
	statistics map[string]object
	// leftOut holds the queues that listings of counts leave out.
	leftOut  map[string]bool
	requests []*http.Request
	// intercept may answer a request in the fake's place.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func startFake(t *testing.T) *fake {
	f := &fake{queues: map[string]object{}, overview: object{"rates_mode": "basic"}, statistics: map[string]object{}, leftOut: map[string]bool{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fake) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// set makes or replaces a classic queue, with any further fields.
func (f *fake) set(name string, ready, unacked int, fields ...object) {
	q := object{"name": name, "type": "classic", "state": "running", "online": nil, "messages_ready": ready, "messages_unacknowledged": unacked}
	for _, more := range fields {
		maps.Copy(q, more)
	}
	f.change(func() { f.queues[name] = q })
}

func (f *fake) trigger(queue string, more ...keys) keys {
	k := keys{"host": f.url, "queueName": queue, "timeout": "1m"}
	for _, other := range more {
		maps.Copy(k, other)
	}
	return k
}

// taken returns the requests since it was last called.
func (f *fake) taken() (requests []*http.Request) {
	f.change(func() { requests, f.requests = f.requests, nil })
	return requests
}

func asksForCounts(r *http.Request) bool { return r.URL.Query().Has("disable_stats") }

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var intercept func(http.ResponseWriter, *http.Request) bool
	f.change(func() { f.requests, intercept = append(f.requests, r), f.intercept })
	if intercept != nil && intercept(w, r) {
		return
	}
	if f.stalls(r) {
		<-r.Context().Done()
		return
	}
	status, body := f.answer(r)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// stalls reports whether a request asks a queue whose name starts with "stuck", by name or in a listing.
func (f *fake) stalls(r *http.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	name, one := strings.CutPrefix(r.URL.Path, "/api/queues///")
	for own := range f.queues {
		if strings.HasPrefix(own, "stuck") && (!one || own == name) {
			return asksForCounts(r)
		}
	}
	return false
}

func (f *fake) answer(r *http.Request) (int, any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name, one := strings.CutPrefix(r.URL.Path, "/api/queues///")
	switch _, password, _ := r.BasicAuth(); {
	case password == "not-the-password":
		return http.StatusUnauthorized, object{"error": "not_authorized"}
	case r.URL.Path == "/api/overview":
		return http.StatusOK, f.overview
	case one && f.queues[name] != nil:
		return http.StatusOK, f.reply(r, name, true)
	case r.URL.Path == "/api/policies//":
		return http.StatusOK, f.policies
	case r.URL.Path == "/api/exchanges///amq.default/bindings/source":
		bindings := []object{}
		for name := range f.queues {
			bindings = append(bindings, object{"destination": name})
		}
		return http.StatusOK, bindings
	case r.URL.EscapedPath() != "/api/queues/%2F":
		return http.StatusNotFound, object{"error": "Object Not Found"}
	}
	all := []object{}
	filter, _ := regexp.Compile("(?i)" + r.URL.Query().Get("name")) // one that only the broker can read matches all
	for _, name := range slices.Sorted(maps.Keys(f.queues)) {
		if q := f.reply(r, name, false); q != nil && (filter == nil || filter.MatchString(name)) {
			all = append(all, q)
		}
	}
	page, _ := strconv.Atoi(r.URL.Query().Get("page"))
	size, _ := strconv.Atoi(r.URL.Query().Get("page_size"))
	if page == 0 {
		return http.StatusOK, all
	}
	return http.StatusOK, object{"items": all[(page-1)*size : min(page*size, len(all))], "page_count": (len(all) + size - 1) / size}
}

// reply describes a queue as a node that does not lead it would. It is nil if a listing leaves the queue out.
func (f *fake) reply(r *http.Request, name string, byName bool) object {
	q := maps.Clone(f.queues[name])
	switch counts := asksForCounts(r) || f.overview["enable_queue_totals"] == true; {
	case !counts:
		q["consumers"] = 0
		maps.Copy(q, f.statistics[name])
	case byName && q["type"] == "quorum":
		q["messages_ready"], q["messages_unacknowledged"] = 0, 0
	case !byName && f.leftOut[name]:
		return nil
	}
	return q
}

func rates(published, delivered float64) object {
	return object{"message_stats": object{"publish_details": object{"rate": published}, "deliver_get_details": object{"rate": delivered}}}
}

// delayCounts makes every request for counts late.
func (f *fake) delayCounts(by time.Duration) {
	f.change(func() {
		f.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if asksForCounts(r) {
				time.Sleep(by)
			}
			return false
		}
	})
}

// flood answers every request with 16 MiB of empty queues.
func (f *fake) flood() {
	f.change(func() {
		f.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = io.WriteString(w, "["+strings.Repeat("{},", 16<<20/3)+"{}]") // the client stops reading
			return true
		}
	})
}
