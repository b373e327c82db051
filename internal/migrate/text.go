package migrate

import (
	"bytes"
	"errors"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var errLayout = errors.New("its YAML is laid out in a way that cannot be edited safely; write it with one key a line, and with no tags")

// lineBreak matches what the YAML parser counts as the end of a line.
var lineBreak = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)

// A text finds the bytes of a document that its nodes came from.
type text struct {
	bytes      []byte
	lineStarts []int
	newline    string
	// last is the latest position found. Starting from it keeps one long line of JSON linear.
	last struct{ line, column, offset int }
}

func newText(source []byte) *text {
	t := &text{bytes: source, lineStarts: []int{0}, newline: "\n"}
	for _, match := range lineBreak.FindAllIndex(source, -1) {
		t.lineStarts = append(t.lineStarts, match[1])
	}
	if first := lineBreak.Find(source); bytes.HasPrefix(first, []byte("\r")) {
		t.newline = string(first)
	}
	return t
}

// start returns the offset of a node. The parser counts columns in characters.
func (t *text) start(node *yaml.Node) int {
	if node.Line > len(t.lineStarts) {
		return len(t.bytes)
	}
	at := &t.last
	if at.line != node.Line {
		at.line, at.column, at.offset = node.Line, 1, t.lineStarts[node.Line-1]
	}
	for ; at.column < node.Column; at.column++ {
		_, size := utf8.DecodeRune(t.bytes[at.offset:])
		at.offset += size
	}
	for ; at.column > node.Column; at.column-- {
		_, size := utf8.DecodeLastRune(t.bytes[:at.offset])
		at.offset -= size
	}
	return at.offset
}

var (
	doubleQuoted   = regexp.MustCompile(`^"(?s:[^"\\]|\\.)*"`)
	singleQuoted   = regexp.MustCompile(`^'(?:[^']|'')*'`)
	closingBracket = regexp.MustCompile(`^(?:[\s,]|#.*)*[}\]]`)
)

// end returns the offset after a quoted scalar, a plain scalar on one line, an
// alias, or a collection that is empty or ends in one of those.
func (t *text) end(node *yaml.Node) (int, error) {
	start := t.start(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return start + len("*"+node.Value), nil
	case isFlow(node) && len(node.Content) == 0:
		return t.match(closingBracket, start+1)
	case len(node.Content) > 0:
		end, err := t.end(node.Content[len(node.Content)-1])
		if err != nil || !isFlow(node) {
			return end, err
		}
		return t.match(closingBracket, end)
	case node.Kind != yaml.ScalarNode:
	case node.Style == yaml.DoubleQuotedStyle:
		return t.match(doubleQuoted, start)
	case node.Style == yaml.SingleQuotedStyle:
		return t.match(singleQuoted, start)
	case node.Style == 0 && bytes.HasPrefix(t.bytes[start:], []byte(node.Value)):
		return start + len(node.Value), nil
	}
	return 0, errLayout
}

// match returns the end of an anchored pattern that must match at offset.
func (t *text) match(pattern *regexp.Regexp, offset int) (int, error) {
	found := pattern.FindIndex(t.bytes[offset:])
	if found == nil {
		return 0, errLayout
	}
	return offset + found[1], nil
}

// lineEnd returns the offset of the first line break at or after offset.
func (t *text) lineEnd(offset int) int {
	if i := bytes.IndexAny(t.bytes[offset:], "\r\n"); i >= 0 {
		return offset + i
	}
	return len(t.bytes)
}

// indentBefore returns the line break and the spaces that lead up to offset, or
// "" if something else comes before it on its line.
func (t *text) indentBefore(offset int) string {
	before := bytes.TrimRight(t.bytes[:offset], " \t")
	for _, newline := range []string{"\r\n", "\n", "\r"} {
		if bytes.HasSuffix(before, []byte(newline)) {
			return string(t.bytes[len(before)-len(newline) : offset])
		}
	}
	return ""
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }
