package rabbitmq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

const (
	frameHeader                 = 7
	methodFrame, heartbeatFrame = 1, 8
	// largestFrame is well above any reply to what we send, as no message is delivered.
	largestFrame = 8192
)

var errNotAMQP = errors.New("the reply is not what an AMQP 0-9-1 broker sends")

// replyLayouts gives the arguments of the methods that a broker sends us, by class and
// method. A digit is that many bytes, s a short string, S a long one, and F a table.
var replyLayouts = map[[2]uint16]string{
	{10, 10}: "2FSS", // connection.start
	{10, 30}: "8",    // connection.tune
	{10, 41}: "s",    // connection.open-ok
	{10, 50}: "2s4",  // connection.close
	{10, 51}: "",     // connection.close-ok
	{10, 60}: "s",    // connection.blocked
	{10, 61}: "",     // connection.unblocked
	{20, 11}: "S",    // channel.open-ok
	{20, 20}: "1",    // channel.flow
	{20, 40}: "2s4",  // channel.close
	{20, 41}: "",     // channel.close-ok
	{50, 11}: "s8",   // queue.declare-ok
	{60, 11}: "",     // basic.qos-ok
}

// valueLayouts does the same for the types of a table's values. A is an array.
var valueLayouts = map[byte]string{
	'V': "", 't': "1", 'b': "1", 'B': "1", 's': "2", 'u': "2", 'I': "4", 'i': "4", 'f': "4", 'D': "5",
	'l': "8", 'd': "8", 'T': "8", 'S': "S", 'x': "S", 'F': "F", 'A': "A",
}

// A checkedConn passes on only small frames whose lengths add up. The library
// allocates whatever a length claims, so a few bytes could otherwise cost gigabytes.
type checkedConn struct {
	net.Conn
	from *bufio.Reader
	// checked is how much of from's buffer has passed.
	checked int
}

func newCheckedConn(conn net.Conn) *checkedConn {
	return &checkedConn{Conn: conn, from: bufio.NewReaderSize(conn, largestFrame)}
}

func (c *checkedConn) Read(p []byte) (int, error) {
	if c.checked == 0 {
		if err := c.checkFrame(); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadFull(c.from, p[:min(len(p), c.checked)])
	c.checked -= n
	return n, err
}

func (c *checkedConn) checkFrame() error {
	header, err := c.from.Peek(frameHeader)
	if err != nil {
		return err
	}
	kind, size := header[0], binary.BigEndian.Uint32(header[3:])
	if size >= largestFrame-frameHeader {
		return errNotAMQP
	}
	frame, err := c.from.Peek(frameHeader + int(size) + 1)
	if err != nil {
		return err
	}
	payload := frame[frameHeader : len(frame)-1]
	if (kind != heartbeatFrame || size != 0) && (kind != methodFrame || !isReply(payload)) {
		return errNotAMQP
	}
	c.checked = len(frame)
	return nil
}

func isReply(payload []byte) bool {
	if len(payload) < 4 {
		return false
	}
	layout, known := replyLayouts[[2]uint16{binary.BigEndian.Uint16(payload), binary.BigEndian.Uint16(payload[2:])}]
	rest, fits := skipFields(payload[4:], layout)
	return known && fits && len(rest) == 0
}

// skipFields returns what follows the fields of a layout, and whether they fit in data.
func skipFields(data []byte, layout string) (rest []byte, fits bool) {
	for _, field := range []byte(layout) {
		var size uint64
		switch {
		case field <= '9':
			size = uint64(field - '0')
		case field == 's' && len(data) >= 1:
			size, data = uint64(data[0]), data[1:]
		case field != 's' && len(data) >= 4:
			size, data = uint64(binary.BigEndian.Uint32(data)), data[4:]
		default:
			return nil, false
		}
		if size > uint64(len(data)) || field == 'F' && !holdsValues(data[:size], "s") || field == 'A' && !holdsValues(data[:size], "") {
			return nil, false
		}
		data = data[size:]
	}
	return data, true
}

// holdsValues reports whether data is whole typed values, each after a name of the given layout.
func holdsValues(data []byte, name string) bool {
	for len(data) > 0 {
		var fits bool
		if data, fits = skipFields(data, name); !fits || len(data) == 0 {
			return false
		}
		layout, known := valueLayouts[data[0]]
		if data, fits = skipFields(data[1:], layout); !known || !fits {
			return false
		}
	}
	return true
}
