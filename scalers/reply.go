package scalers

import (
	"encoding/json"
	"fmt"
	"io"
	"sync/atomic"
)

// replyBudget is the bytes that all replies being read may take together.
const replyBudget = 2 * MaxReplyBytes

// itemBytes is what an item of a JSON array is taken to cost once decoded: "{},"
// becomes a whole struct, in a slice that is copied as it grows.
const itemBytes = 256

var budgetUsed atomic.Int64

// A Reply is one reply's share of the memory that the server allows all replies
// together. The zero value holds none.
type Reply struct{ held atomic.Int64 }

// Grow accounts for n more bytes, before they are allocated. It fails past
// MaxReplyBytes, or if the reply would then hold more than is left for all others.
// So the largest replies are refused first, and a small one always finds room.
func (r *Reply) Grow(n int) error {
	if n < 0 || int64(n) > MaxReplyBytes-r.held.Load() {
		return fmt.Errorf("the reply is over the limit of %d MiB", MaxReplyBytes>>20)
	}
	if r.held.Add(int64(n)) > replyBudget-budgetUsed.Add(int64(n)) {
		r.held.Add(-int64(n))
		budgetUsed.Add(-int64(n))
		return fmt.Errorf("the reply is too large beside the others being read, which share a limit of %d MiB", replyBudget>>20)
	}
	return nil
}

// Release gives the reply's share back. The Reply may then be used again.
func (r *Reply) Release() { budgetUsed.Add(-r.held.Swap(0)) }

// DecodeJSON decodes a broker's reply into target. It stops reading at
// MaxReplyItems, as a few bytes of an array can decode into hundreds.
func DecodeJSON(body io.Reader, target any) error {
	counter := &itemCounter{body: body}
	defer counter.decoded.Release()
	if err := json.NewDecoder(counter).Decode(target); err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	return nil
}

// An itemCounter counts the commas of JSON arrays as the text passes through.
type itemCounter struct {
	body    io.Reader
	decoded Reply
	items   int

	open              []byte // the brackets around the current byte
	inString, escaped bool
}

func (c *itemCounter) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	before := c.items
	for _, b := range p[:n] {
		c.scan(b)
	}
	if c.items >= MaxReplyItems {
		return 0, fmt.Errorf("it lists more than the limit of %d items", MaxReplyItems)
	}
	if err := c.decoded.Grow((c.items - before) * itemBytes); err != nil {
		return 0, err
	}
	return n, err
}

func (c *itemCounter) scan(b byte) {
	switch last := len(c.open) - 1; {
	case c.escaped:
		c.escaped = false
	case c.inString:
		c.inString, c.escaped = b != '"', b == '\\'
	case b == '"':
		c.inString = true
	case b == '[', b == '{':
		c.open = append(c.open, b)
	case last < 0:
	case b == ']', b == '}':
		c.open = c.open[:last]
	case b == ',' && c.open[last] == '[':
		c.items++
	}
}
