package mysql

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

var scaler = Scalers()[0]

// Packets of MySQL's protocol.
const (
	greeting = "\x0a9.0.0\x00\x01\x00\x00\x0012345678\x00\x8f\xa2\x21\x02\x00\x08\x00\x15" +
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00123456789012\x00mysql_native_password\x00"
	okPacket     = "\x00\x00\x00\x02\x00\x00\x00"
	endPacket    = "\xfe\x00\x00\x02\x00"
	columnPacket = "\x03def\x00\x00\x00\x01n\x00\x0c\x3f\x00\x15\x00\x00\x00\xfd\x00\x00\x00\x00\x00"
	deniedPacket = "\xff\x15\x04#28000Access denied"
	noSuchTable  = "\xff\x7a\x04#42S02No such table"
	timedOut     = "\xff\xd0\x0b#HY000Maximum statement execution time exceeded"
	tidbRefusal  = "\xff\xd3\x04#42000function READ ONLY has only noop implementation in tidb now"
	// morePacket is an OK with another result to come, and manyColumns announces 2^36.
	morePacket  = "\x00\x00\x00\x0a\x00\x00\x00"
	manyColumns = "\xfe\x00\x00\x00\x00\x10\x00\x00\x00"
	sendFile    = "\xfb"
)

// A fake speaks enough of the protocol to log in and answer known queries. It
// refuses the user "stranger", and answers "SELECT file PATH" by asking for that file.
type fake struct {
	address string
	counts  sync.Map
	files   chan string
	ended   <-chan struct{}
	// readOnly is the packet that answers a request for a read-only session.
	version, readOnly string
}

func startFake(t *testing.T) *fake { return (&fake{version: "9.0.0", readOnly: okPacket}).start(t) }

func (f *fake) start(t *testing.T) *fake {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	f.address, f.files, f.ended = listener.Addr().String(), make(chan string, 1), t.Context().Done()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serve(&wire{Conn: conn})
		}
	}()
	return f
}

func (f *fake) serve(w *wire) {
	defer w.Close()
	w.send(greeting)
	if strings.Contains(w.receive(), "stranger") {
		w.send(deniedPacket)
		return
	}
	w.send(okPacket)
	var limit time.Duration
	for command := w.receive(); command != ""; command = w.receive() {
		query := command[1:]
		_, setting, setsLimit := strings.Cut(query, "max_execution_time = ")
		if setsLimit {
			limit, _ = time.ParseDuration(strings.Fields(setting)[0] + "ms")
		}
		if parts := strings.SplitN(query, "; ", 3); parts[0] == readOnly && len(parts) == 3 {
			w.send(morePacket, morePacket)
			query, setsLimit = parts[2], false
		}
		switch count, known := f.counts.Load(query); {
		case known:
			w.sendValue(fmt.Sprint(count.(*atomic.Int64).Load()))
		case query == "SELECT VERSION()":
			w.sendValue(f.version)
		case setsLimit:
			w.send(okPacket)
		case query == countStops:
			w.sendValue("0")
		case strings.HasSuffix(query, "READ ONLY"):
			w.send(f.readOnly)
		case strings.HasPrefix(query, "SELECT file "):
			w.send(sendFile + strings.TrimPrefix(query, "SELECT file "))
			f.files <- w.receive()
			w.send(okPacket)
		case strings.HasPrefix(query, "SELECT locked"):
			select {
			case <-time.After(limit):
			case <-f.ended:
			}
			w.send(timedOut)
		case query == "SELECT endless":
			for sent := w.send("\x01", columnPacket, endPacket); sent; {
				sent = w.send(slices.Repeat([]string{"\x011"}, 1000)...)
			}
		case query == "SELECT wide":
			w.send(manyColumns)
		case query == "SELECT wide later":
			w.send(morePacket, manyColumns)
		default:
			w.send(noSuchTable)
		}
	}
}

// A wire carries packets of under 64 KiB.
type wire struct {
	net.Conn
	sequence byte
}

// send reports whether the client is still there.
func (w *wire) send(packets ...string) bool {
	var out bytes.Buffer
	for _, packet := range packets {
		out.Write([]byte{byte(len(packet)), byte(len(packet) >> 8), 0, w.sequence})
		out.WriteString(packet)
		w.sequence++
	}
	_, err := out.WriteTo(w)
	return err == nil
}

func (w *wire) sendValue(text string) {
	w.send("\x01", columnPacket, endPacket, fmt.Sprintf("%c%s", len(text), text), endPacket)
}

// receive returns "" once the client has gone.
func (w *wire) receive() string {
	var header [4]byte
	if _, err := io.ReadFull(w, header[:]); err != nil {
		return ""
	}
	w.sequence = header[3] + 1
	packet, _ := io.ReadAll(io.LimitReader(w, int64(header[0])|int64(header[1])<<8))
	return string(packet)
}

func trigger(address, user, query string) keys {
	return keys{"connectionString": fmt.Sprintf("%s:hunter2@tcp(%s)/jobs", user, address), "query": query, "queryValue": "5"}
}

func TestConformance(t *testing.T) {
	f := startFake(t)
	scalertest.Run(t, scalertest.Harness{
		Scaler: scaler,
		NewQueue: func(*testing.T) scalertest.Queue {
			query, count := "SELECT "+rand.Text(), &atomic.Int64{}
			f.counts.Store(query, count)
			return scalertest.Queue{Keys: trigger(f.address, "app", query), Add: func(_ *testing.T, n int) { count.Add(int64(n)) }}
		},
		Missing:  func(*testing.T) keys { return trigger(f.address, "app", "SELECT missing") },
		At:       func(address string) keys { return trigger(address, "app", "SELECT 1") },
		BadLogin: func(*testing.T) keys { return trigger(f.address, "stranger", "SELECT 1") },
		Slow:     func(*testing.T) keys { return trigger(f.address, "app", "SELECT locked "+rand.Text()) },
		Flood:    func(*testing.T) keys { return trigger(f.address, "app", "SELECT endless") },
	})
}

func TestHugeResultsAreRefused(t *testing.T) {
	f := startFake(t)
	for query, want := range map[string]error{"SELECT endless": sqlquery.ErrTooLarge, "SELECT wide": errColumns, "SELECT wide later": errColumns} {
		_, err := scalertest.NewProbe(t, scaler, trigger(f.address, "app", query)).Read()
		require.ErrorIs(t, err, want, query)
	}
}

func TestServersWithoutAReadOnlyMode(t *testing.T) {
	for _, f := range []*fake{
		{version: "8.0.11-TiDB-v8.5.0", readOnly: okPacket}, {version: "8.0.30-Vitess", readOnly: okPacket}, {version: "8.0.11", readOnly: tidbRefusal},
	} {
		f.start(t)
		for query, admitted := range map[string]bool{
			"SELECT count(*) FROM jobs WHERE kind = 'update';":                         true,
			"WITH a AS (SELECT next_run, deleted_at FROM jobs) SELECT count(*) FROM a": true,
			"WITH a AS (SELECT 1) DELETE FROM jobs":                                    false,
			"WITH a AS (SELECT 1)/*!50000update*/ jobs SET n = 1":                      false,
			"SELECT 1; DROP TABLE jobs":                                                false,
			"SELECT NEXTVAL(ids)":                                                      false,
			"SELECT NEXT/**/VALUE FOR ids":                                             false,
		} {
			f.counts.Store(query, &atomic.Int64{})
			if _, err := scalertest.NewProbe(t, scaler, trigger(f.address, "app", query)).Read(); admitted {
				require.NoError(t, err, query)
			} else {
				require.ErrorIs(t, err, errMayWrite, query)
			}
		}
	}
	unknown := (&fake{version: "1.0", readOnly: noSuchTable}).start(t)
	_, err := scalertest.NewProbe(t, scaler, trigger(unknown.address, "app", "SELECT 1")).Client(t.Context())
	require.ErrorContains(t, err, "opening a read-only session")
}
