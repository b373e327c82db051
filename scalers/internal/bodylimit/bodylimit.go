// Package bodylimit refuses replies that are far larger than a service ever sends,
// before an SDK that knows no limit decodes them.
package bodylimit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Client returns a copy of client whose replies fail past limit bytes. The two share
// their sockets, which only the original can close.
func Client(client *http.Client, limit int64) *http.Client {
	limited := *client
	limited.Transport = transport{client.Transport, limit}
	return &limited
}

type transport struct {
	next  http.RoundTripper
	limit int64
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(request)
	if err == nil {
		reply.Body = body{http.MaxBytesReader(nil, reply.Body, t.limit)}
	}
	return reply, err
}

type body struct{ io.ReadCloser }

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = fmt.Errorf("the reply is over the limit of %d KiB", over.Limit>>10)
	}
	return n, err
}
