package nats

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// maxLine bounds a protocol line. The longest is the greeting of a large cluster.
const maxLine = 64 << 10

var errProtocol = errors.New("the server does not speak the NATS protocol")

// A dialer makes one socket, and closes it if ctx ends before release. It does
// the TLS handshake itself, so that a frameGuard can sit above it.
type dialer struct {
	ctx      context.Context
	tls      *tls.Config // nil unless the trigger asks for TLS
	tlsFirst bool

	socket  net.Conn
	release func() bool
	err     error // the library may replace it with "no servers available"
}

// SkipTLSHandshake tells the library that Dial has done it.
func (*dialer) SkipTLSHandshake() bool { return true }

// Dial implements nats.CustomDialer.
func (d *dialer) Dial(network, address string) (conn net.Conn, err error) {
	if d.socket, d.err = scalers.Dial(d.ctx, network, address); d.err != nil {
		return nil, d.err
	}
	d.release = context.AfterFunc(d.ctx, func() { _ = d.socket.Close() })
	conn, d.err = d.greet(address)
	return conn, d.err
}

// greet reads the server's greeting, with the TLS handshake before or after it.
func (d *dialer) greet(address string) (net.Conn, error) {
	conn, config := d.socket, cmp.Or(d.tls, &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName, _, _ = net.SplitHostPort(address)
	if d.tlsFirst {
		conn = tls.Client(conn, config)
	}
	reader := bufio.NewReaderSize(conn, maxLine)
	line, err := reader.ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("reading the greeting: %w", err)
	}
	var offer struct {
		Required  bool `json:"tls_required"`
		Available bool `json:"tls_available"`
	}
	if text, ok := bytes.CutPrefix(line, []byte("INFO ")); !ok || json.Unmarshal(text, &offer) != nil {
		return nil, errProtocol
	}
	var rest io.Reader = reader
	if !d.tlsFirst && (d.tls != nil || offer.Required) {
		if !offer.Required && !offer.Available {
			return nil, errors.New("the server does not offer TLS")
		}
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(d.ctx); err != nil {
			return nil, err
		}
		conn, rest = secure, secure
	}
	return &frameGuard{Conn: conn, from: io.MultiReader(bytes.NewReader(bytes.Clone(line)), rest)}, nil
}

// A frameGuard fails a connection that announces more than we accept. The library
// allocates whatever size it is told, on a goroutine where a panic would end the
// whole process.
type frameGuard struct {
	net.Conn
	from io.Reader

	line          []byte
	size, payload int // of the last message, and its bytes still to come
	afterPayload  bool
	memory        scalers.Reply
}

func (g *frameGuard) Read(p []byte) (int, error) {
	n, err := g.from.Read(p)
	bad := g.scan(p[:n])
	// The library sets aside a whole message as soon as one outlasts a read.
	if g.memory.Release(); bad == nil && err == nil && g.payload > 0 {
		bad = g.memory.Grow(g.size)
	}
	if bad != nil {
		return 0, bad
	}
	return n, err
}

func (g *frameGuard) Close() error {
	defer g.memory.Release()
	return g.Conn.Close()
}

func (g *frameGuard) scan(data []byte) error {
	for len(data) > 0 {
		if skip := min(g.payload, len(data)); skip > 0 {
			g.payload, data = g.payload-skip, data[skip:]
			continue
		}
		part, rest, whole := bytes.Cut(data, []byte("\n"))
		if g.line, data = append(g.line, part...), rest; len(g.line) > maxLine {
			return errProtocol
		}
		if whole {
			if err := g.endLine(); err != nil {
				return err
			}
			g.line = g.line[:0]
		}
	}
	return nil
}

func (g *frameGuard) endLine() error {
	line, ok := bytes.CutSuffix(g.line, []byte("\r"))
	if !ok || bytes.ContainsRune(line, '\r') || g.afterPayload != (len(line) == 0) {
		return errProtocol
	}
	// Only MSG and HMSG start with these letters, and both end with a size.
	if g.afterPayload = len(line) > 0 && bytes.ContainsAny(line[:1], "MmHh"); !g.afterPayload {
		return nil
	}
	size, err := strconv.ParseUint(string(line[bytes.LastIndexAny(line, " \t")+1:]), 10, 64)
	if err != nil {
		return errProtocol
	}
	if size > scalers.MaxReplyBytes {
		return fmt.Errorf("the server announced a message of %d bytes, and the limit is %d", size, scalers.MaxReplyBytes)
	}
	g.size, g.payload = int(size), int(size)
	return nil
}
