package solace

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"
)

type (
	keys   = map[string]string
	object = map[string]any
)

// The fake never answers about a queue with this prefix, and never ends its answer about floodQueue.
const (
	silentPrefix = "silent-"
	floodQueue   = "flood"
)

var sempPath = regexp.MustCompile(`^/SEMP/v2/monitor/msgVpns/([A-Za-z0-9_.~%-]+)(?:/queues/([A-Za-z0-9_.~%-]+))?\?select=(.*)$`)

// A broker is a fake of SEMP v2's monitoring API, with the Message VPN "shop".
type broker struct {
	url string

	mu       sync.Mutex
	state    string
	password string
	queues   map[string]object
	requests []string
	// override, if set, answers every request.
	override http.HandlerFunc
}

func newBroker(t *testing.T) *broker {
	b := &broker{state: "up", password: "the-password", queues: map[string]object{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *broker) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *broker) count() (n int) {
	b.with(func() { n = len(b.requests) })
	return n
}

// set makes a non-exclusive queue of a broker too old for partitions. A nil in
// changes removes that attribute.
func (b *broker) set(name string, depth int, changes object) {
	q := object{
		"msgs": object{"count": depth}, "txFlows": object{}, "accessType": "non-exclusive", "durable": true, "egressEnabled": true, "maxBindCount": 1000,
		"msgSpoolUsage": 100 * depth, "maxMsgSpoolUsage": 1500, "averageRxMsgRate": 0, "spooledMsgCount": 90_000 + depth, "txUnackedMsgCount": 0,
	}
	maps.Copy(q, changes)
	b.with(func() { b.queues[name] = q })
}

func (b *broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var override http.HandlerFunc
	var reply object
	b.with(func() {
		b.requests = append(b.requests, r.RequestURI)
		override, reply = b.override, b.answer(r)
	})
	if strings.Contains(r.URL.Path, "/queues/"+silentPrefix) {
		override = silence
	} else if strings.HasSuffix(r.URL.Path, "/queues/"+floodQueue) {
		override = flood
	}
	if override != nil {
		override(w, r)
		return
	}
	w.WriteHeader(reply["meta"].(object)["responseCode"].(int))
	_ = json.NewEncoder(w).Encode(reply)
}

func silence(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func flood(w http.ResponseWriter, _ *http.Request) {
	_, err := io.WriteString(w, `{"meta":{"responseCode":200},"links":[`)
	for err == nil {
		_, err = io.WriteString(w, strings.Repeat("{},", 1000))
	}
}

func (b *broker) answer(r *http.Request) object {
	match := sempPath.FindStringSubmatch(r.RequestURI)
	if user, password, _ := r.BasicAuth(); user != "monitor" || password != b.password {
		return failure(401, 8, "Authorization failed")
	} else if match == nil || r.Method != http.MethodGet {
		return failure(400, 535, "No paths found")
	}
	name, _ := url.PathUnescape(match[2])
	switch {
	case match[1] == "private":
		return failure(400, 72, "Command prohibited")
	case match[1] != "shop", name != "" && b.queues[name] == nil:
		return failure(400, 6, "Could not find match")
	case name == "":
		return selected(object{"state": b.state, "enabled": true}, match[3])
	}
	return selected(b.queues[name], match[3])
}

// selected applies a select parameter, each of whose names must match something.
func selected(attributes object, list string) object {
	data, collections := object{}, object{}
	for item := range strings.SplitSeq(list, ",") {
		pattern, _ := url.QueryUnescape(item)
		matched := false
		for name, value := range attributes {
			if ok, _ := path.Match(pattern, name); !ok {
				continue
			}
			matched = true
			if _, isCollection := value.(object); isCollection {
				collections[name] = value
			} else if value != nil {
				data[name] = value
			}
		}
		if !matched {
			return failure(400, 11, "Invalid attribute "+pattern)
		}
	}
	return object{"data": data, "collections": collections, "meta": object{"responseCode": 200}}
}

func failure(status, code int, description string) object {
	return object{"meta": object{"responseCode": status, "error": object{"code": code, "description": description, "status": "MAY_CHANGE"}}}
}

func keysAt(urls string, more keys) keys {
	all := keys{
		"solaceSempBaseURL": urls, "username": "monitor", "passwordFromEnv": "the-password",
		"messageVpn": "shop", "queueName": "jobs", "messageCountTarget": "10",
	}
	maps.Copy(all, more)
	return all
}
