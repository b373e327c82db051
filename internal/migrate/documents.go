package migrate

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

// A document is the bytes of a file from one "---" to the next, or of one item of a list. Each is
// parsed alone, so that one that is broken or a template does not hold up the rest.
type document struct {
	source []byte
	// linesBefore is how many lines of the file come before it.
	linesBefore int
	// roots and err are set by parsed.
	roots []*yaml.Node
	err   error
}

const kedaOne = "keda.k8s.io/"

var (
	separator = regexp.MustCompile(`(?m)^---(?:\s|$)`)
	scalable  = regexp.MustCompile(`Scaled(?:Object|Job)`)
	keda      = regexp.MustCompile(`TriggerAuthentication|apiVersion\W+keda\.sh`)
	// embedded is an object inside a text.
	embedded = regexp.MustCompile(`(?s)kind: *["']?Scaled(?:Object|Job).*triggers:|triggers:.*kind: *["']?Scaled(?:Object|Job)|path: */spec/triggers`)
)

// split cuts a file into documents.
func split(file []byte) (documents []document) {
	start, lines := 0, 0
	cutAt := func(end int) {
		documents = append(documents, document{source: file[start:end], linesBefore: lines})
		start, lines = end, lines+bytes.Count(file[start:end], []byte("\n"))
	}
	for _, match := range append(separator.FindAllIndex(file, -1), []int{len(file)}) {
		from := start
		for _, offset := range itemBounds(file[from:match[0]]) {
			cutAt(from + offset)
		}
		cutAt(match[0])
	}
	return documents
}

// largeList is the size from which a list is parsed item by item.
const largeList = 1 << 20

// itemBounds returns where to cut a large list as kubectl writes it, so that each item stands alone.
func itemBounds(source []byte) (bounds []int) {
	if len(source) < largeList {
		return nil
	}
	if json.Valid(source) {
		decoder := json.NewDecoder(bytes.NewReader(source))
		var skipped json.RawMessage
		for token, err := decoder.Token(); err == nil && token != "items"; token, err = decoder.Token() {
			if token != json.Delim('{') {
				_ = decoder.Decode(&skipped) // the text is valid
			}
		}
		for token, _ := decoder.Token(); token == json.Delim('[') && decoder.More() && decoder.Decode(&skipped) == nil; {
			bounds = append(bounds, int(decoder.InputOffset())-len(skipped), int(decoder.InputOffset()))
		}
		return bounds
	}
	offset, inItems := 0, false
	for line := range bytes.Lines(source) {
		switch rest := bytes.TrimSpace(line); {
		case bytes.Contains(line, []byte(" &")) && anchor.Match(line): // one item may then refer to another
			return nil
		case len(rest) == 0, line[0] == ' ', line[0] == '#':
		case inItems:
			bounds, inItems = append(bounds, offset), line[0] == '-'
		default:
			inItems = line[0] == 'i' && string(rest) == "items:"
		}
		offset += len(line)
	}
	if len(bounds) == 1 && !inItems { // the items are indented
		return nil
	}
	return bounds
}

var anchor = regexp.MustCompile(`[:-] &\w`)

func (d document) parsed() document {
	d.roots, d.err = parse(d.source)
	return d
}

func parse(source []byte) ([]*yaml.Node, error) {
	return yamlx.Documents(manifest.AsYAML(source))
}

// An object is one of KEDA's objects in a document, or something else that may hold triggers.
type object struct {
	node                  *yaml.Node
	kind, namespace, name string
	// shared says that it is, or is inside, something with an anchor.
	shared bool
}

func (o object) String() string {
	return strings.TrimSpace(o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/"))
}

// objects yields what may be KEDA's objects in the document, at any depth, as in a list or a Flux
// ResourceSet. It also yields the triggers outside them, and the texts that hold an object.
func (d document) objects() iter.Seq[object] {
	return func(yield func(object) bool) {
		var visit func(node *yaml.Node, shared, top bool) bool
		visit = func(node *yaml.Node, shared, top bool) bool {
			shared = shared || node.Anchor != ""
			kind, version := textAt(node, "kind"), textAt(node, "apiVersion")
			isList := strings.HasSuffix(kind, "List") || node.Kind == yaml.SequenceNode
			o := object{node, kind, textAt(node, "metadata", "namespace"), textAt(node, "metadata", "name"), shared}
			switch {
			case node.Kind == yaml.AliasNode:
				return true
			case node.Kind == yaml.ScalarNode:
				return !strings.Contains(node.Value, "triggers") || !embedded.MatchString(node.Value) || yield(o)
			case isList:
			case strings.HasPrefix(version, "keda.sh/"), strings.HasPrefix(version, kedaOne), version == "" && top && kind != "":
				return yield(o)
			case kind == "" && at(node, "type") != nil && at(node, "metadata") != nil:
				return yield(object{node: node})
			}
			return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool {
				return !visit(child, shared, top && isList)
			})
		}
		for _, root := range d.roots {
			if !visit(root, false, true) {
				return
			}
		}
	}
}
