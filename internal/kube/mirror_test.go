package kube

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// This uses client-go's own requests, as it is they that hide a closed connection.
func TestAMirrorIsNotTrustedWhileTheAPIIsSilent(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"it closes each connection": func(context.Context) error { time.Sleep(2 * time.Second); return io.EOF },
		"it times out":              func(context.Context) error { return &net.DNSError{IsTimeout: true} },
		"it is frozen":              func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var silent atomic.Bool
				client, err := dynamic.NewForConfig(&rest.Config{Host: "http://127.0.0.1:1", Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
					if silent.Load() {
						return nil, fail(r.Context())
					}
					body := io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "1"},
						"items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a", "name": "b"}}]}`))
					if r.URL.Query().Has("watch") {
						events, end := io.Pipe()
						time.AfterFunc(watchFor, func() { _ = end.Close() })
						body = events
					}
					return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, nil
				})})
				require.NoError(t, err)
				m := newMirror(client, "", keda.WithResource("scaledobjects"), (*unstructured.Unstructured).GetName)
				ctx, stop := context.WithCancel(t.Context())
				go m.run(ctx, slog.New(slog.DiscardHandler))
				known := func() bool {
					_, ok := m.get(objectName{"a", "b"})
					return ok
				}
				for range 300 {
					time.Sleep(time.Second)
					require.True(t, known())
				}
				silent.Store(true)
				time.Sleep(trustFor)
				for range 300 {
					time.Sleep(time.Second)
					require.False(t, known())
				}
				silent.Store(false)
				time.Sleep(time.Minute)
				assert.True(t, known())
				stop()
				time.Sleep(time.Minute)
			})
		})
	}
}
