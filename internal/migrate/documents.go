package migrate

import (
	"bytes"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

// A document is the bytes of a file from one "---" to the next. Each is parsed
// alone, so that one that is broken or a template does not hold up the rest.
type document struct {
	source []byte
	// linesBefore is how many lines of the file come before it.
	linesBefore int
	roots       []*yaml.Node
	err         error
}

var (
	separator = regexp.MustCompile(`(?m)^---(?:\s|$)`)
	scalable  = regexp.MustCompile(`Scaled(?:Object|Job)`)
	relevant  = regexp.MustCompile(scalable.String() + `|TriggerAuthentication|apiVersion\W+keda\.sh`)
)

// split cuts a file into documents, and parses those that may matter.
func split(file []byte) []document {
	var documents []document
	start, lines := 0, 0
	for _, match := range append(separator.FindAllIndex(file, -1), []int{len(file)}) {
		d := document{source: file[start:match[0]], linesBefore: lines}
		if relevant.Match(d.source) {
			d.roots, d.err = parse(d.source)
		}
		documents = append(documents, d)
		start, lines = match[0], lines+bytes.Count(d.source, []byte("\n"))
	}
	return documents
}

func parse(source []byte) ([]*yaml.Node, error) {
	return yamlx.Documents(manifest.AsYAML(source))
}

// An object is one of KEDA's objects in a document.
type object struct {
	node                  *yaml.Node
	kind, namespace, name string
	// shared says that it is, or is inside, something with an anchor.
	shared bool
}

func (o object) String() string {
	return strings.TrimSpace(o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/"))
}

// objects yields what may be KEDA's objects in the document, those in lists too.
func (d document) objects() iter.Seq[object] {
	return func(yield func(object) bool) {
		var visit func(node *yaml.Node, shared bool) bool
		visit = func(node *yaml.Node, shared bool) bool {
			shared = shared || node.Anchor != ""
			kind := textAt(node, "kind")
			if items := at(node, "items"); strings.HasSuffix(kind, "List") && items != nil {
				node, shared = items, shared || items.Anchor != ""
			}
			if node.Kind == yaml.SequenceNode {
				for _, item := range node.Content {
					if !visit(item, shared) {
						return false
					}
				}
			}
			version := textAt(node, "apiVersion")
			return version != "" && !strings.HasPrefix(version, "keda.sh/") ||
				yield(object{node, kind, textAt(node, "metadata", "namespace"), textAt(node, "metadata", "name"), shared})
		}
		for _, root := range d.roots {
			if !visit(root, false) {
				return
			}
		}
	}
}

// indexOf returns the index of a key in a mapping's Content, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if name := mapping.Content[i]; name.Kind == yaml.ScalarNode && name.Value == key {
			return i
		}
	}
	return -1
}

// at returns the node at a path of keys, or nil. It follows no alias.
func at(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		i := indexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

// follow is at for reading: it sees through aliases and merges, as Kubernetes does.
func follow(node *yaml.Node, path ...string) *yaml.Node {
	node = yamlx.Resolve(node)
	for _, key := range path {
		next := at(node, key)
		if next == nil && indexOf(node, "<<") >= 0 {
			var merged map[string]yaml.Node
			_ = node.Decode(&merged) // it keeps the entries that it can read
			if value, ok := merged[key]; ok {
				next = &value
			}
		}
		if next == nil {
			return nil
		}
		node = yamlx.Resolve(next)
	}
	return node
}

// textAt returns the text of the scalar that follow finds, or "".
func textAt(node *yaml.Node, path ...string) string {
	if node = follow(node, path...); node == nil {
		return ""
	}
	return node.Value
}
