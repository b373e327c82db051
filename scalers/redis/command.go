package redis

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

var errShape = errors.New("the reply is not in the form that Redis gives")

// A command is one request, and then its reply: nil, a string, an int64 or a []any.
type command struct {
	key    string // which chooses the server
	args   []any
	reader *reader

	// next is the server that must get it again, and asking says that an ASK named it.
	next   string
	asking bool
	hops   int

	value any
	err   error
	at    time.Time // when the reply came
}

// fail gives each command the error, and returns them.
func fail(commands []*command, err error) []*command {
	for _, c := range commands {
		c.value, c.err = nil, err
	}
	return commands
}

// on returns the command `name key args...`.
func on(name, key string, args ...any) *command {
	return &command{key: key, args: append([]any{name, key}, args...)}
}

func xinfo(what, key string) *command { return &command{key: key, args: []any{"XINFO", what, key}} }

// replyAs returns the command's reply, which must be a T.
func replyAs[T any](c *command) (T, error) {
	value, ok := c.value.(T)
	if c.err != nil || !ok {
		return value, fmt.Errorf("%s: %w", c.args[0], cmp.Or(c.err, errShape))
	}
	return value, nil
}

// counts returns the reply of each command, or the first failure.
func counts(commands ...*command) ([]float64, error) {
	numbers := make([]float64, len(commands))
	for i, c := range commands {
		n, err := replyAs[int64](c)
		if err == nil && n < 0 {
			err = errShape
		}
		if err != nil {
			return nil, err
		}
		numbers[i] = float64(n)
	}
	return numbers, nil
}

// item returns value[i] if value is an array and that element is a T.
func item[T any](value any, i int) (element T, ok bool) {
	if array, _ := value.([]any); i < len(array) {
		element, ok = array[i].(T)
	}
	return element, ok
}

// field returns a T from an array of names and values.
func field[T any](value any, name string) (element T, ok bool) {
	array, _ := value.([]any)
	for pair := range slices.Chunk(array, 2) {
		if found, _ := pair[0].(string); found == name {
			return item[T](pair, 1)
		}
	}
	return element, false
}

// weight is about the bytes that a reply took.
func weight(value any) int {
	text, _ := value.(string)
	array, _ := value.([]any)
	total := len(text) + 8
	for _, element := range array {
		total += weight(element)
	}
	return total
}

// pageBytes is about the most that one command fetches of payloads.
const pageBytes = 4 << 20

// pageSize returns how many payloads of about itemBytes to fetch at once, or a few
// to go by if their size is not known.
func pageSize(itemBytes, most int) int {
	if itemBytes == 0 {
		return min(10, most)
	}
	return min(max(1, pageBytes/itemBytes), most)
}
