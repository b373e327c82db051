package redis

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxPushBytes bounds one value on a tracker's connection, which carries only keys and counts.
const maxPushBytes = 1 << 20

// A pushMessage is one that the server sends unasked. The library hands those
// on only while a command is waiting, so a tracker reads its connection itself.
type pushMessage []any

type errorReply string

func (e errorReply) code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

func appendCommand(text []byte, args []any) []byte {
	text = fmt.Appendf(text, "*%d\r\n", len(args))
	for _, arg := range args {
		word := fmt.Sprint(arg)
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
	}
	return text
}

// readRESP3 returns nil, a string, an errorReply, a pushMessage or a []any. Numbers stay text.
func readRESP3(r *bufio.Reader) (any, error) {
	budget := maxPushBytes
	return readValue(r, &budget, 0)
}

func readValue(r *bufio.Reader, budget *int, depth int) (any, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	if *budget -= len(line) + elementBytes; len(line) < len("_\r\n") || depth > maxDepth {
		return nil, errProtocol
	}
	kind, text := line[0], string(line[1:len(line)-2])
	switch kind {
	case '+', ':', ',', '#', '(':
		return text, nil
	case '-':
		return errorReply(text), nil
	}
	size, err := strconv.Atoi(text)
	switch {
	case kind == '_' || size == -1:
		return nil, nil
	case err != nil || size < 0 || size > *budget || !strings.Contains("$=*~%>", string(kind)):
		return nil, errProtocol
	case kind == '$' || kind == '=':
		*budget -= size
		word := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(r, word)
		return string(word[:size]), err
	case kind == '%':
		size *= 2
	}
	var elements []any
	for range size {
		element, err := readValue(r, budget, depth+1)
		if err != nil || *budget < 0 {
			return nil, fmt.Errorf("reading a value's elements: %w", cmp.Or(err, errProtocol))
		}
		elements = append(elements, element)
	}
	if kind == '>' {
		return pushMessage(elements), nil
	}
	return elements, nil
}
