package redis

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

const (
	patience = 30 * time.Second
	tick     = 5 * time.Millisecond
)

// A fake is just enough of Redis to try the client's plumbing. What the commands
// mean is tested on real servers, in e2e/redis.
type fake struct {
	address string

	mu sync.Mutex
	// data holds a fakeList, fakeItems, fakeSortedSet, fakeHash, fakeStream or string.
	data     map[string]any
	password string
	// hook may answer a command in the fake's place. It runs under mu.
	hook                              func(args []string) (reply any, handled bool)
	seen                              map[string]int
	roundTrips, sockets, blocks, sent int
}

type (
	fakeList      int
	fakeItems     []string // a list or a set, where the items matter
	fakeSortedSet []float64
	fakeHash      map[string]string
	// A fakeStream holds the entries 1-0 to length-0, and the group "workers".
	fakeStream struct {
		length, delivered, pending int
		drift                      int // entries that were trimmed unread, and still count as lag
		noLag                      bool
		payload                    string
	}
	// A failure is an error reply, verbatim is sent as it is, and silence ends all replies on its socket.
	failure  string
	verbatim string
	silence  struct{}
)

func startFake(t *testing.T) *fake { return startTLSFake(t, nil) }

func startTLSFake(t *testing.T, config *tls.Config) *fake {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	f := &fake{address: listener.Addr().String(), data: map[string]any{}, seen: map[string]int{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serve(t.Context(), conn)
		}
	}()
	return f
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) set(key string, value any) { f.with(func() { f.data[key] = value }) }

func (f *fake) count(counter func() int) (n int) {
	f.with(func() { n = counter() })
	return n
}

func (f *fake) calls(name string) int { return f.count(func() int { return f.seen[name] }) }

// answer makes the fake give reply to every command that starts with prefix.
func (f *fake) answer(prefix string, reply any) {
	f.with(func() {
		earlier := f.hook
		f.hook = func(args []string) (any, bool) {
			if strings.HasPrefix(strings.Join(args, " "), prefix) {
				return reply, true
			} else if earlier != nil {
				return earlier(args)
			}
			return nil, false
		}
	})
}

func (f *fake) serve(ctx context.Context, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	f.with(func() { f.sockets++ })
	defer f.with(func() { f.sockets-- })
	pipelines := make(chan [][]string, 1000)
	go func() {
		defer close(pipelines)
		defer hangUp()
		var pipeline [][]string
		for in := bufio.NewReaderSize(conn, 1<<20); ; {
			args, err := readCommand(in)
			if err != nil {
				return
			}
			if pipeline = append(pipeline, args); in.Buffered() == 0 {
				pipelines <- pipeline
				pipeline = nil
			}
		}
	}()
	loggedIn := false
	for pipeline := range pipelines {
		f.with(func() { f.roundTrips++ })
		var out []byte
		for _, args := range pipeline {
			var reply any
			f.with(func() { reply = f.dispatch(args, &loggedIn) })
			if args[0] == "XREAD" && reply == nil {
				f.with(func() { f.blocks++ })
				for end := time.Now().Add(blockTime); reply == nil && ctx.Err() == nil && time.Now().Before(end); time.Sleep(tick) {
					f.with(func() { reply = f.xread(args) })
				}
				f.with(func() { f.blocks-- })
			}
			if reply == (silence{}) {
				_, _ = conn.Write(out)
				<-ctx.Done()
				return
			}
			out = appendReply(out, reply)
		}
		f.with(func() { f.sent += len(out) })
		_, _ = conn.Write(out)
	}
}

func readCommand(in *bufio.Reader) (args []string, err error) {
	var n, size int
	_, err = fmt.Fscanf(in, "*%d\n", &n)
	for ; n > 0 && err == nil; n-- {
		if _, err = fmt.Fscanf(in, "$%d\n", &size); err == nil {
			text := make([]byte, size+2)
			_, err = io.ReadFull(in, text)
			args = append(args, string(text[:size]))
		}
	}
	return args, err
}

func appendReply(out []byte, reply any) []byte {
	switch reply := reply.(type) {
	case nil:
		return append(out, "$-1\r\n"...)
	case failure:
		return fmt.Appendf(out, "-%s\r\n", reply)
	case verbatim:
		return append(out, reply...)
	case int:
		return fmt.Appendf(out, ":%d\r\n", reply)
	case string:
		return fmt.Appendf(out, "$%d\r\n%s\r\n", len(reply), reply)
	case []any:
		out = fmt.Appendf(out, "*%d\r\n", len(reply))
		for _, element := range reply {
			out = appendReply(out, element)
		}
	}
	return out
}

func (f *fake) dispatch(args []string, loggedIn *bool) any {
	args[0] = strings.ToUpper(args[0])
	f.seen[args[0]]++
	switch {
	case args[0] == "HELLO":
		return failure("ERR unknown command")
	case args[0] == "AUTH":
		if *loggedIn = args[len(args)-1] == f.password; !*loggedIn {
			return failure("WRONGPASS invalid username-password pair")
		}
		return "OK"
	case f.password != "" && !*loggedIn:
		return failure("NOAUTH Authentication required.")
	case f.hook != nil:
		if reply, handled := f.hook(args); handled {
			return reply
		}
	}
	switch args[0] {
	case "ASKING", "SELECT":
		return "OK"
	case "XREAD":
		return f.xread(args)
	case "MEMORY":
		s, _ := f.data[args[2]].(fakeStream)
		return s.length * len(s.payload)
	case "XINFO":
		if s, ok := f.data[args[2]].(fakeStream); ok {
			return s.info(args[1])
		}
		return failure("ERR no such key")
	}
	return query(f.data[args[1]], args[0], args[2:])
}

func query(value any, name string, args []string) any {
	is := func(kind string) bool { return value == nil || typeOf(value) == kind }
	length, _ := value.(fakeList)
	scores, _ := value.(fakeSortedSet)
	hash, _ := value.(fakeHash)
	items, _ := value.(fakeItems)
	s, _ := value.(fakeStream)
	reply := []any{}
	switch {
	case name == "TYPE":
		return typeOf(value)
	case name == "GET":
		return value
	case name == "LLEN" && is("list"):
		return int(length) + len(items)
	case name == "LRANGE", name == "SMEMBERS":
		for _, text := range append(slices.Repeat([]string{"1"}, min(int(length), markerDepth)), items...) {
			reply = append(reply, text)
		}
	case name == "XLEN":
		return s.length
	case name == "XPENDING":
	case name == "ZCARD" && is("zset"):
		return len(scores)
	case name == "ZCOUNT" && is("zset"):
		low, _ := strconv.ParseFloat(args[0], 64)
		high, _ := strconv.ParseFloat(strings.TrimPrefix(args[1], "("), 64)
		return len(slices.DeleteFunc(slices.Clone(scores), func(score float64) bool { return score < low || score >= high }))
	case name == "HLEN" && is("hash"):
		return len(hash)
	case name == "HKEYS":
		for key := range hash {
			reply = append(reply, key)
		}
	case name == "HMGET":
		for _, key := range args {
			if reply = append(reply, nil); hash[key] != "" {
				reply[len(reply)-1] = hash[key]
			}
		}
	case name == "XRANGE":
		most, _ := strconv.Atoi(args[3])
		for n := entryNumber(args[0]) + 1; n <= s.length && len(reply) < most; n++ {
			reply = append(reply, s.entry(n))
		}
	default:
		return failure("WRONGTYPE Operation against a key holding the wrong kind of value")
	}
	return reply
}

func typeOf(value any) string {
	return map[string]string{
		"<nil>": "none", "string": "string", "redis.fakeList": "list", "redis.fakeItems": "list", "redis.fakeSortedSet": "zset", "redis.fakeHash": "hash", "redis.fakeStream": "stream",
	}[fmt.Sprintf("%T", value)]
}

func entryNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(id, "("), "-0"))
	return n
}

func (s fakeStream) entry(n int) any {
	if s.length == 0 {
		return nil
	}
	return []any{fmt.Sprint(n, "-0"), []any{"job", s.payload}}
}

func (s fakeStream) info(what string) any {
	if what == "STREAM" {
		return []any{
			"length", s.length, "last-generated-id", fmt.Sprint(s.length, "-0"), "entries-added", s.length + s.drift,
			"groups", 1, "first-entry", s.entry(1), "last-entry", s.entry(s.length),
		}
	}
	var lag any = s.length - s.delivered + s.drift
	if s.noLag {
		lag = nil
	}
	return []any{[]any{"name", "workers", "pending", s.pending, "last-delivered-id", fmt.Sprint(s.delivered, "-0"), "entries-read", s.delivered, "lag", lag}}
}

func (f *fake) xread(args []string) any {
	args = args[slices.Index(args, "STREAMS")+1:]
	var news []any
	for i, key := range args[:len(args)/2] {
		if s, _ := f.data[key].(fakeStream); entryNumber(args[len(args)/2+i]) < s.length {
			news = append(news, []any{key, []any{s.entry(entryNumber(args[len(args)/2+i]) + 1)}})
		}
	}
	if news == nil {
		return nil
	}
	return news
}

// slots is a row of CLUSTER SLOTS that gives the fake these slots.
func (f *fake) slots(first, last int) any { return slotsAt(f.address, first, last) }

func slotsAt(address string, first, last int) any {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return []any{first, last, []any{host, number}}
}

// pointTo makes the fake a sentinel that names master.
func (f *fake) pointTo(master string) {
	host, port, _ := net.SplitHostPort(master)
	f.answer("SENTINEL", nil)
	f.answer("SENTINEL get-master-addr-by-name main", []any{host, port})
}

type keys = map[string]string

func (f *fake) probe(t *testing.T, scalerType string, more keys) *scalertest.Probe {
	t.Helper()
	all := keys{"address": f.address}
	maps.Copy(all, more)
	return scalertest.NewProbe(t, scalerOf(scalerType), all)
}
