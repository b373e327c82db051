package migrate

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// appendItems adds mappings to the end of a list that has some, in the list's own layout.
func (e *editor) appendItems(list *yaml.Node, items [][]pair) {
	if isFlow(list) {
		e.appendToFlow(list.Content[len(list.Content)-1], items)
	} else {
		e.appendToBlock(list, items)
	}
	e.mutations = append(e.mutations, func() {
		for _, pairs := range items {
			list.Content = append(list.Content, &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: nodes(pairs)})
		}
	})
}

// restOfLine matches an item's comma, if it has one, up to a comment on its line.
var restOfLine = regexp.MustCompile(`^[ \t]*(,?)[ \t]*#`)

func (e *editor) appendToFlow(last *yaml.Node, items [][]pair) {
	end := e.end(last)
	quoted := len(last.Content) > 0 && last.Content[0].Style == yaml.DoubleQuotedStyle
	indent := e.text.indentBefore(e.text.start(last))
	var added string
	for _, pairs := range items {
		added += "," + cmp.Or(indent, " ") + "{" + flow(pairs, quoted, ", ") + "}"
	}
	rest := restOfLine.FindSubmatch(e.text.bytes[end:])
	if rest == nil || indent == "" {
		e.splices = append(e.splices, splice{end, end, added})
		return
	}
	// The comment stays on the line of the item that it is about.
	if len(rest[1]) == 0 {
		e.splices = append(e.splices, splice{end, end, ","})
	}
	at := e.text.lineEnd(end)
	e.splices = append(e.splices, splice{at, at, added[1:] + string(rest[1])})
}

func (e *editor) appendToBlock(list *yaml.Node, items [][]pair) {
	last := list.Content[len(list.Content)-1]
	dash := strings.Repeat(" ", list.Column-1)
	lead := "-" + strings.Repeat(" ", max(last.Column-list.Column-1, 1))
	lineStart := e.text.newline + dash + strings.Repeat(" ", len(lead))
	at := e.text.blockEnd(last, list.Column)
	for _, pairs := range items {
		e.splices = append(e.splices, splice{at, at, e.text.newline + dash + lead + strings.TrimPrefix(block(pairs, lineStart), lineStart)})
	}
}

// blockEnd returns the end of the last line of a list's last item, whose dash is in
// that column. Below the item's last value, each line that is further in belongs to it.
func (t *text) blockEnd(item *yaml.Node, dashColumn int) int {
	for len(item.Content) > 0 {
		item = item.Content[len(item.Content)-1]
	}
	line := min(item.Line, len(t.lineStarts))
	end := t.lineEnd(t.lineStarts[line-1])
	for _, start := range t.lineStarts[line:] {
		whole := t.bytes[start:t.lineEnd(start)]
		switch rest := bytes.TrimLeft(whole, " \t"); {
		case len(rest) == 0:
		case len(whole)-len(rest) >= dashColumn, rest[0] == '}':
			end = start + len(whole)
		default:
			return end
		}
	}
	return end
}
