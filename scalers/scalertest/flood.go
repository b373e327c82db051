package scalertest

import (
	"bytes"
	"context"
	"io"
	"net"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// mostHeld is the memory that one reply may keep alive. A buffer that doubles holds
// three times its contents while it is copied.
const mostHeld = 4 * scalers.MaxReplyBytes

const httpOK = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"

// floods are the start of a reply in some protocols, and the text that follows it.
var floods = []struct {
	name, start, filler string
	size                int
	end                 string
}{
	{"a long JSON array", httpOK + "[", "{},", 16 << 20, "{}]"},
	{"an endless JSON string", httpOK + `{"a":"`, "a", 1 << 30, ""},
	{"a frame of 2 GiB", "\x7f\xff\xff\xf0", "\x00", 1 << 30, ""},
	{"a RESP array of a billion items", "*1000000000\r\n", ":1\r\n", 1 << 30, ""},
}

// measuring keeps floods apart, as the heap is the whole process's.
var measuring sync.Mutex

func (h Harness) largestReply(t *testing.T) {
	for _, flood := range floods {
		t.Run(flood.name, func(t *testing.T) {
			filler := bytes.Repeat([]byte(flood.filler), 16<<10)
			h.survives(t, h.At(serve(t, func(conn net.Conn) {
				// Most clients speak first, and drop a connection that speaks out of turn.
				_ = conn.SetReadDeadline(time.Now().Add(500 * time.Millisecond))
				_, _ = conn.Read(make([]byte, 64<<10))
				_, err := io.Copy(conn, strings.NewReader(flood.start))
				for sent := 0; sent < flood.size && err == nil; sent += len(filler) {
					_, err = conn.Write(filler)
				}
				_, _ = io.WriteString(conn, flood.end)
			})))
		})
	}
	if h.Flood != nil {
		t.Run("the harness's own", func(t *testing.T) { h.survives(t, h.Flood(t)) })
	}
}

// survives requires that a read fails, in bounded memory.
func (h Harness) survives(t *testing.T, keys map[string]string) {
	measuring.Lock()
	defer measuring.Unlock()
	p := NewProbe(t, h.Scaler, keys)
	ctx, cancel := context.WithTimeout(t.Context(), scalers.DefaultTimeout)
	defer cancel()
	runtime.GC()
	before := liveHeap()
	peak := before
	result := make(chan error, 1)
	go func() {
		_, err := p.sample(ctx)
		result <- err
	}()
	for done := false; !done; peak = max(peak, liveHeap()) {
		select {
		case err := <-result:
			require.Error(t, err)
			done = true
		case <-time.After(5 * time.Millisecond):
		}
	}
	assert.LessOrEqual(t, (peak-before)>>20, uint64(mostHeld>>20), "MiB held by one reply; see scalers.Reply and scalers.DecodeJSON")
}

// liveHeap returns the bytes that the last collection found in use.
func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
