package sqs

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
)

func TestMain(m *testing.M) { offline.Main(m) }

const (
	accountURL = "https://sqs.eu-west-1.amazonaws.com/123456789012/"
	// The fake never answers about a queue with this prefix, and never ends its answer about floodQueue.
	silentPrefix = "silent-"
	floodQueue   = "flood"
)

// A fault is an error reply: its status, __type and legacy code.
type fault struct {
	status       int
	kind, legacy string
}

var (
	noQueue      = fault{400, "com.amazonaws.sqs#QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"}
	unknownKey   = fault{403, "com.amazon.coral.service#UnrecognizedClientException", "InvalidClientTokenId"}
	expiredToken = fault{403, "com.amazon.coral.service#ExpiredTokenException", "ExpiredToken"}
	accessDenied = fault{403, "com.amazon.coral.service#AccessDeniedException", "AccessDenied"}
	throttling   = fault{403, "com.amazonaws.sqs#RequestThrottled", "RequestThrottled"}
	unavailable  = fault{503, "com.amazon.coral.availability#ServiceUnavailable", "ServiceUnavailable"}
)

// A fake answers GetQueueAttributes in SQS's JSON protocol, for the key id "good".
type fake struct {
	url string

	mu       sync.Mutex
	queues   map[string]map[string]string
	faults   []fault
	requests []http.Header
}

func newFake(t *testing.T) *fake {
	f := &fake{queues: map[string]map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			QueueURL       string
			AttributeNames []string
		}
		assert.Equal(t, "AmazonSQS.GetQueueAttributes", r.Header.Get("X-Amz-Target"), "the scaler only reads")
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			return // the client has gone
		}
		w.Header().Set("Content-Type", "application/x-amz-json-1.0")
		switch name := strings.TrimPrefix(request.QueueURL, accountURL); {
		case strings.HasPrefix(name, silentPrefix):
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		case name == floodQueue:
			_, err := fmt.Fprint(w, `{"Attributes":{`)
			for i := 0; err == nil; i++ {
				_, err = fmt.Fprintf(w, `"%x":"",`, i)
			}
			return
		}
		attributes, failure := f.answer(r.Header, strings.TrimPrefix(request.QueueURL, accountURL), request.AttributeNames)
		if failure != (fault{}) {
			w.Header().Set("X-Amzn-Query-Error", failure.legacy+";Sender")
			w.WriteHeader(failure.status)
			fmt.Fprintf(w, `{"__type":%q,"message":"no"}`, failure.kind)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"Attributes": attributes})
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fake) answer(header http.Header, name string, names []string) (map[string]string, fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, header)
	switch {
	case len(f.faults) > 0:
		next := f.faults[0]
		f.faults = f.faults[1:]
		return nil, next
	case !strings.Contains(header.Get("Authorization"), "Credential=good/"):
		return nil, unknownKey
	case f.queues[name] == nil:
		return nil, noQueue
	}
	attributes := map[string]string{}
	for _, attribute := range names {
		if value, ok := f.queues[name][attribute]; ok {
			attributes[attribute] = value
		}
	}
	return attributes, fault{}
}

func (f *fake) set(name string, waiting, inFlight, held int) {
	f.with(func() {
		f.queues[name] = map[string]string{
			string(visible): strconv.Itoa(waiting), string(notVisible): strconv.Itoa(inFlight), string(delayed): strconv.Itoa(held),
		}
	})
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func keysAt(endpoint, name string, more map[string]string) map[string]string {
	keys := map[string]string{
		"queueURL": accountURL + name, "awsRegion": "eu-west-1", "awsEndpoint": endpoint,
		"awsAccessKeyID": "good", "awsSecretAccessKeyFromEnv": "the-secret-key",
	}
	maps.Copy(keys, more)
	return keys
}
