package cluster

import (
	"encoding/binary"
	"errors"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A few bytes of a reply can decode to hundreds, and kmsg cannot be stopped once it
// has begun. So a reply is first walked, with no allocation, to find what it will take.

const (
	// textBytes is what a string takes beyond its bytes.
	textBytes = 24
	// tagBytes is the map that holds a tagged field. Its value may hold lists, of up to tagGrowth times its size.
	tagBytes, tagGrowth = 400, 64
)

// A layout is a reply's fields, in the versions up to the newest that we send.
type layout struct {
	newest int16
	walk   field
}

// A field moves a cursor past itself.
type field func(*cursor)

// A cursor is a place in a reply, and the memory that what came before it decodes to.
type cursor struct {
	rest     []byte
	version  int16
	flexible bool
	size     int
	broken   bool
}

var errMalformed = errors.New("the reply is malformed")

// decodedSize returns the memory that reply.ReadFrom(body) would allocate. It stops counting past scalers.MaxReplyBytes.
func decodedSize(reply kmsg.Response, body []byte) (int, error) {
	c := &cursor{rest: body, version: reply.GetVersion(), flexible: reply.IsFlexible()}
	if layouts[kmsg.Key(reply.Key())].walk(c); c.broken && c.size <= scalers.MaxReplyBytes {
		return 0, errMalformed
	}
	return c.size, nil
}

func (c *cursor) done() bool { return c.broken || c.size > scalers.MaxReplyBytes }

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.broken, c.rest = true, nil
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) varint() int {
	value, n := binary.Uvarint(c.rest)
	if n <= 0 || value > 1<<31-1 {
		c.broken, c.rest = true, nil
		return 0
	}
	c.rest = c.rest[n:]
	return int(value)
}

// length reads one that takes width bytes unless the version is flexible. That of a null is 0.
func (c *cursor) length(width int) int {
	if c.flexible {
		return max(c.varint()-1, 0)
	}
	switch b := c.take(width); len(b) {
	case 2:
		return max(int(int16(binary.BigEndian.Uint16(b))), 0)
	case 4:
		return max(int(int32(binary.BigEndian.Uint32(b))), 0)
	}
	return 0
}

func (c *cursor) text() []byte { return c.take(c.length(2)) }

// each calls f for each item of a list. An item takes at least a byte, so the reply's end stops it.
func (c *cursor) each(f func()) {
	for n := c.length(4); n > 0 && !c.done(); n-- {
		f()
	}
}

func fixed(bytes int) field { return func(c *cursor) { c.take(bytes) } }

func text(c *cursor) { c.size += len(c.text()) + textBytes }

// blob is bytes, which kmsg leaves in the reply.
func blob(c *cursor) { c.take(c.length(4)) }

// between is fields that only those versions have.
func between(first, last int16, fields ...field) field {
	return func(c *cursor) {
		if first <= c.version && c.version <= last {
			for _, f := range fields {
				f(c)
			}
		}
	}
}

func since(version int16, fields ...field) field { return between(version, 1<<15-1, fields...) }

// record is fields, and then in a flexible version any tagged ones.
func record(fields ...field) field {
	all := since(0, fields...)
	return func(c *cursor) {
		if all(c); !c.flexible {
			return
		}
		for n := c.varint(); n > 0 && !c.done(); n-- {
			c.varint()
			c.size += tagBytes + tagGrowth*len(c.take(c.varint()))
		}
	}
}

// nullable is a record that decodes to a pointer to T.
func nullable[T any](fields ...field) field {
	item, size := record(fields...), int(reflect.TypeFor[T]().Size())
	return func(c *cursor) {
		if present := c.take(1); len(present) == 1 && int8(present[0]) != -1 {
			c.size += size
			item(c)
		}
	}
}

// values is a list whose items each decode to a T.
func values[T any](item field) field {
	size := int(reflect.TypeFor[T]().Size())
	return func(c *cursor) {
		c.each(func() {
			c.size += size
			item(c)
		})
	}
}

// list is values of records.
func list[T any](fields ...field) field { return values[T](record(fields...)) }
