package migrate

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errShared = errors.New("it uses a YAML anchor, alias or merge, so an edit could change something else; write it out in full")

// A splice puts new text in place of the bytes from start to end.
type splice struct {
	start, end int
	text       string
}

// An editor gathers changes to a document's text, each with the change to the
// parsed tree that it is meant to have. The two are compared afterwards.
type editor struct {
	text      *text
	splices   []splice
	mutations []func()
	err       error // the first failure
}

// A pair is a new entry of a mapping. Its value is nested, if that is set.
type pair struct {
	key, value string
	nested     []pair
}

func (e *editor) end(node *yaml.Node) int {
	end, err := e.text.end(node)
	if err != nil {
		e.err = cmp.Or(e.err, err)
		return e.text.start(node)
	}
	return end
}

// own records a failure if any of the nodes is also part of something else.
func (e *editor) own(nodes ...*yaml.Node) {
	for _, node := range nodes {
		if isShared(node) {
			e.err = cmp.Or(e.err, errShared)
		}
	}
}

func isShared(node *yaml.Node) bool {
	return node.Anchor != "" || node.Kind == yaml.AliasNode || node.Kind == yaml.MappingNode && indexOf(node, "<<") >= 0
}

// set replaces a scalar, in the same kind of quotes.
func (e *editor) set(node *yaml.Node, value string) {
	e.own(node)
	written := scalar(value, node.Style == yaml.DoubleQuotedStyle)
	if node.Style == yaml.SingleQuotedStyle {
		written = "'" + value + "'"
	}
	e.splices = append(e.splices, splice{e.text.start(node), e.end(node), written})
	e.mutations = append(e.mutations, func() { node.Value, node.Tag = value, "!!str" })
}

// insert adds entries to a mapping that has some. In a block they go below the
// line where after ends: a value in the mapping, or the key that holds the mapping.
func (e *editor) insert(mapping, after *yaml.Node, pairs ...pair) {
	first := mapping.Content[0]
	if isFlow(mapping) {
		at := e.text.start(first)
		separator := "," + cmp.Or(e.text.indentBefore(at), " ")
		e.splices = append(e.splices, splice{at, at, flow(pairs, first.Style == yaml.DoubleQuotedStyle, separator) + separator})
		after = nil
	} else {
		at := e.text.lineEnd(e.end(after))
		e.splices = append(e.splices, splice{at, at, block(pairs, e.lineStart(first))})
	}
	e.mutations = append(e.mutations, func() {
		mapping.Content = slices.Insert(mapping.Content, slices.Index(mapping.Content, after)+1, nodes(pairs)...)
	})
}

// merge takes over the changes that another editor of the same text has gathered.
func (e *editor) merge(other editor) {
	e.splices = append(e.splices, other.splices...)
	e.mutations = append(e.mutations, other.mutations...)
}

// lineStart returns what starts a new line in the column of key.
func (e *editor) lineStart(key *yaml.Node) string {
	return e.text.newline + strings.Repeat(" ", key.Column-1)
}

var (
	comment       = regexp.MustCompile(`(?:^|[ \t])(#[^\r\n]*)`)
	commaAndSpace = regexp.MustCompile(`^\s*,\s*`)
	space         = regexp.MustCompile(`^\s*`)
)

// remove takes the entries with those keys out of a mapping, and keeps their comments.
func (e *editor) remove(mapping *yaml.Node, names ...string) {
	last := true // no entry that stays comes after this one
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if key := mapping.Content[i]; slices.Contains(names, key.Value) {
			e.removeEntry(mapping, key, mapping.Content[i+1], last)
		} else {
			last = false
		}
	}
}

func (e *editor) removeEntry(mapping, key, value *yaml.Node, last bool) {
	e.own(key, value)
	e.mutations = append(e.mutations, func() {
		at := slices.Index(mapping.Content, key)
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	})
	cut := splice{start: e.text.start(key), end: e.end(value)}
	switch {
	case e.err != nil:
		return
	case !isFlow(mapping):
		cut = e.blockEntry(cut, key, value)
	case last:
		before := bytes.TrimRight(e.text.bytes[:cut.start], " \t\r\n")
		cut.start = len(bytes.TrimSuffix(before, []byte(",")))
	default:
		cut.end, e.err = e.text.match(commaAndSpace, cut.end)
	}
	e.splices = append(e.splices, cut)
}

// blockEntry widens the cut of an entry to its lines, and puts their comments back.
func (e *editor) blockEntry(cut splice, key, value *yaml.Node) splice {
	from := cut.end
	if value.Kind == yaml.MappingNode {
		from = cut.start
	}
	cut.end = e.text.lineEnd(cut.end)
	var comments []string
	for _, match := range comment.FindAllSubmatch(e.text.bytes[from:cut.end], -1) {
		comments = append(comments, string(match[1]))
	}
	switch indent := e.text.indentBefore(cut.start); {
	case comments != nil:
		cut.text = strings.Join(comments, e.lineStart(key))
	case indent != "":
		cut.start -= len(indent)
	default: // the entry follows a list's dash, so the next one moves up
		cut.end, _ = e.text.match(space, cut.end)
	}
	return cut
}

// finish sorts the splices, and returns the first failure.
func (e *editor) finish() error {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	for i := 1; i < len(e.splices); i++ {
		if e.splices[i].start < e.splices[i-1].end {
			return cmp.Or(e.err, errLayout)
		}
	}
	return e.err
}

// apply makes the changes to both the text and the tree, and returns the text.
func (e *editor) apply() ([]byte, error) {
	if err := e.finish(); err != nil {
		return nil, err
	}
	var out []byte
	done := 0
	for _, s := range e.splices {
		out = append(append(out, e.text.bytes[done:s.start]...), s.text...)
		done = s.end
	}
	for _, mutate := range e.mutations {
		mutate()
	}
	return append(out, e.text.bytes[done:]...), nil
}

// sameTree reports whether two nodes say the same, whatever their layout.
func sameTree(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && content(a) == content(b) && a.Tag == b.Tag && a.Anchor == b.Anchor &&
		slices.EqualFunc(a.Content, b.Content, sameTree)
}

// content is a node's value, less the line breaks that end a block of text. Those
// change with the lines that follow it, and KEDA and the server both drop them.
func content(node *yaml.Node) string {
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return strings.TrimRight(node.Value, "\n")
	}
	return node.Value
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*(:[0-9]+)?$`)
	// notText is what Kubernetes, which reads YAML 1.1, takes for something else.
	notText = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

func scalar(value string, quoted bool) string {
	if quoted || !plainScalar.MatchString(value) || notText.MatchString(value) {
		return strconv.Quote(value)
	}
	return value
}

func block(pairs []pair, lineStart string) string {
	var out strings.Builder
	for _, p := range pairs {
		out.WriteString(lineStart + p.key + ":")
		if p.nested != nil {
			out.WriteString(block(p.nested, lineStart+"  "))
		} else {
			out.WriteString(" " + scalar(p.value, false))
		}
	}
	return out.String()
}

// flow writes entries for a mapping in braces. With quoted, they are JSON.
func flow(pairs []pair, quoted bool, separator string) string {
	entries := make([]string, len(pairs))
	for i, p := range pairs {
		value := scalar(p.value, quoted || strings.Contains(p.value, ":"))
		if p.nested != nil {
			value = "{" + flow(p.nested, quoted, ", ") + "}"
		}
		entries[i] = scalar(p.key, quoted) + ": " + value
	}
	return strings.Join(entries, separator)
}

func nodes(pairs []pair) []*yaml.Node {
	var content []*yaml.Node
	for _, p := range pairs {
		value := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: p.value}
		if p.nested != nil {
			value = &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: nodes(p.nested)}
		}
		content = append(content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: p.key}, value)
	}
	return content
}
