package mysql

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"reflect"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

const (
	headerBytes = 4
	// mostColumns is MySQL's own limit.
	mostColumns = 4096
)

var errColumns = fmt.Errorf("the reply announces more than %d columns", mostColumns)

// A guard checks the sizes that a reply announces. The driver allocates for them
// unchecked, so a false count of columns would end the process for every tenant.
type guard struct {
	net.Conn
	reader *bufio.Reader
	// left is the unread part of the current packet.
	left int
	// inResult says that the reply to the last command has given its count of columns.
	inResult bool
	err      error
}

// guardReplies puts a guard on a connection that has logged in. The driver offers no
// hook above its TLS, so its private field is replaced.
func guardReplies(conn driverConn) *guard {
	field := reflect.ValueOf(conn).Elem().FieldByName("netConn")
	socket := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(*net.Conn)
	g := &guard{Conn: *socket, reader: bufio.NewReader(*socket)}
	*socket = g
	return g
}

func (g *guard) Write(p []byte) (int, error) {
	g.inResult = false
	return g.Conn.Write(p)
}

func (g *guard) Read(p []byte) (int, error) {
	if g.left == 0 {
		if err := g.nextPacket(); err != nil {
			return 0, err
		}
	}
	n, err := g.reader.Read(p[:min(len(p), g.left)])
	g.left -= n
	return n, err
}

func (g *guard) nextPacket() error {
	header, err := g.reader.Peek(headerBytes)
	if err != nil {
		return err
	}
	length := int(binary.LittleEndian.Uint32(header) & 0xffffff)
	if length > sqlquery.MaxReplyBytes {
		g.err = sqlquery.ErrTooLarge
	} else if !g.inResult {
		start, err := g.reader.Peek(headerBytes + min(length, 3))
		if err != nil {
			return err
		}
		g.inResult, g.err = startsResult(start[headerBytes:])
	}
	g.left = headerBytes + length
	return g.err
}

// startsResult reads the length-encoded count of columns at the start of a packet.
func startsResult(start []byte) (bool, error) {
	if len(start) == 0 {
		return false, io.ErrUnexpectedEOF
	}
	switch first := start[0]; {
	case first == 0x00, first == 0xfb, first == 0xff: // OK, a request for a file, an error
		return false, nil
	case first < 0xfb:
		return true, nil
	case first == 0xfc && len(start) == 3:
		if count := binary.LittleEndian.Uint16(start[1:]); count <= mostColumns {
			return count > 0, nil
		}
	}
	return false, errColumns
}
