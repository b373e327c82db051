package redis

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	maxLine  = 16 << 10
	maxDepth = 8
	// elementBytes is about what an element of an array costs once it is decoded.
	elementBytes = 48
)

var (
	errProtocol = errors.New("the server does not speak the Redis protocol")
	errTooLarge = errors.New("past the limit on replies")
)

func tooLarge(err error) bool { return errors.Is(err, errTooLarge) }

// A replyGuard fails a connection that announces more than we accept. The library
// allocates whatever size it is told, and running out of memory ends the process.
type replyGuard struct {
	net.Conn
	// grow pays for memory before the library allocates it.
	grow func(bytes int) error

	line   []byte
	text   int   // bytes of a string still to come
	open   []int // elements still to come, for each array being read
	unpaid int   // bytes announced since the last call of grow
}

func (g *replyGuard) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if refusal := g.follow(p[:n]); refusal != nil {
		return 0, refusal
	}
	cost := g.unpaid
	g.unpaid = 0
	if refusal := g.grow(cost); refusal != nil {
		return 0, fmt.Errorf("%w: %w", errTooLarge, refusal)
	}
	return n, err
}

// follow keeps its place in a stream of RESP2 values.
func (g *replyGuard) follow(data []byte) error {
	for g.text < len(data) {
		part, rest, ended := bytes.Cut(data[g.text:], []byte("\n"))
		g.text, g.line, data = 0, append(g.line, part...), rest
		if len(g.line) > maxLine {
			return errProtocol
		}
		if !ended {
			break
		}
		if err := g.value(g.line); err != nil {
			return err
		}
		g.line = g.line[:0]
	}
	g.text -= len(data)
	return nil
}

// value accounts for the value that starts with line.
func (g *replyGuard) value(line []byte) error {
	if len(line) < 2 || !bytes.ContainsAny(line[:1], "+-:$*") || line[len(line)-1] != '\r' || len(g.open) > maxDepth {
		return errProtocol
	}
	if len(g.open) > 0 {
		g.open[len(g.open)-1]--
	}
	cost := len(line)
	if kind := line[0]; kind == '$' || kind == '*' {
		announced, err := strconv.ParseInt(string(line[1:len(line)-1]), 10, 64)
		if err != nil || announced < -1 {
			return errProtocol
		}
		if size := int(min(announced, scalers.MaxReplyBytes)); size >= 0 && kind == '$' {
			cost, g.text = cost+size, size+len("\r\n")
		} else if size > 0 {
			cost, g.open = cost+size*elementBytes, append(g.open, size)
		}
	}
	for len(g.open) > 0 && g.open[len(g.open)-1] == 0 {
		g.open = g.open[:len(g.open)-1]
	}
	if g.unpaid += cost; g.unpaid > scalers.MaxReplyBytes {
		return fmt.Errorf("%w: the reply is over the limit of %d MiB", errTooLarge, scalers.MaxReplyBytes>>20)
	}
	return nil
}
