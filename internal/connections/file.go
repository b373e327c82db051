package connections

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

// anyNamespace in a connection's namespaces opens it to all.
const anyNamespace = "*"

// A declaration is one connection as the config file writes it.
type declaration struct {
	name        string
	line        int
	scalerTypes []string
	namespaces  []string
	keys        map[string]source
}

// A source says where a key's value is. Exactly one field is set.
type source struct{ literal, file, env string }

var (
	connectionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
	namespaceName  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	// unknownAnchor is the one syntax error that quotes the file: a password that starts with *.
	unknownAnchor = regexp.MustCompile(`unknown anchor .*`)
)

// A parser walks the file's nodes, since decoding into structs would quote values,
// which may be secrets, in its errors. It gathers all mistakes.
type parser struct{ errs []error }

func (p *parser) fail(at *yaml.Node, format string, args ...any) {
	p.errs = append(p.errs, fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...)))
}

// parse reads the text of a config file.
func parse(text []byte) ([]declaration, []pluginDeclaration, error) {
	root, err := onlyDocument(text)
	if err != nil {
		return nil, nil, err
	}
	var p parser
	var declarations []declaration
	top := p.fields(root, "the file", "connections", "plugins")
	if len(top) == 0 && len(p.errs) == 0 {
		p.fail(root, "the file has no connections field, and no plugins field")
	}
	for name, body := range p.entries(top["connections"], "connections") {
		declarations = append(declarations, p.declaration(name, body))
	}
	listed := p.plugins(top["plugins"])
	return declarations, listed, errors.Join(p.errs...)
}

func onlyDocument(text []byte) (*yaml.Node, error) {
	roots, err := yamlx.Documents(text)
	switch roots = slices.DeleteFunc(roots, isNull); {
	case err != nil:
		return nil, errors.New(unknownAnchor.ReplaceAllString(err.Error(), "unknown anchor; quote a value that starts with *") + yamlx.Hint(text, 0))
	case len(roots) == 0:
		return nil, errors.New(`the file is empty; for no connections, write "connections: {}"`)
	case len(roots) > 1:
		return nil, fmt.Errorf("line %d: a second YAML document; put all connections in one", roots[1].Line)
	}
	return roots[0], nil
}

func (p *parser) declaration(name, body *yaml.Node) declaration {
	d := declaration{name: name.Value, line: name.Line, keys: map[string]source{}}
	what := fmt.Sprintf("connection %.64q", d.name)
	if !connectionName.MatchString(d.name) {
		p.fail(name, "%s: a name is letters, digits, '.', '_' and '-'", what)
	}
	required := []string{"scalerTypes", "namespaces", "keys"}
	fields := p.fields(body, what, required...)
	for _, field := range required {
		if fields[field] == nil {
			p.fail(name, "%s: %s is missing", what, field)
		}
	}
	d.scalerTypes = p.list(fields["scalerTypes"], what+": scalerTypes")
	d.namespaces = p.list(fields["namespaces"], what+": namespaces")
	for _, namespace := range d.namespaces {
		if namespace != anyNamespace && !namespaceName.MatchString(namespace) {
			p.fail(fields["namespaces"], `%s: %.64q is neither a namespace's name nor "*"`, what, namespace)
		}
	}
	for key, value := range p.entries(fields["keys"], what+": keys") {
		d.keys[key.Value] = p.source(value, fmt.Sprintf("%s: %.64s", what, key.Value))
	}
	return d
}

func (p *parser) source(node *yaml.Node, what string) source {
	switch node.Kind {
	case yaml.SequenceNode:
		return source{literal: strings.Join(p.list(node, what), ",")}
	case yaml.MappingNode:
		if len(node.Content) == 2 {
			switch value := yamlx.Resolve(node.Content[1]); node.Content[0].Value {
			case "file":
				return source{file: strings.TrimSpace(p.text(value, what+": file"))}
			case "env":
				return source{env: strings.TrimSpace(p.text(value, what+": env"))}
			}
		}
		p.fail(node, "%s must be text, {file: PATH} or {env: NAME}; quote text that starts with {", what)
		return source{}
	}
	return source{literal: p.text(node, what)}
}

// text returns a scalar as it is written, so that 0123 and 1e3 stay as they are.
func (p *parser) text(node *yaml.Node, what string) string {
	switch {
	case node.Kind != yaml.ScalarNode:
		p.fail(node, "%s must be text", what)
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		p.fail(node, "%s has a YAML tag; quote a value that starts with !", what)
	case isNull(node) || strings.TrimSpace(node.Value) == "":
		p.fail(node, "%s is empty; quote a value that starts with # or &", what)
	default:
		return node.Value
	}
	return ""
}

// list reads a YAML list, or items separated by commas.
func (p *parser) list(node *yaml.Node, what string) []string {
	if node == nil {
		return nil
	}
	nodes := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	before := len(p.errs)
	var items []string
	for _, each := range nodes {
		for item := range strings.SplitSeq(p.text(yamlx.Resolve(each), what), ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	if len(items) == 0 && len(p.errs) == before {
		p.fail(node, "%s is empty", what)
	}
	return items
}

// fields reads a mapping that may hold only the known names.
func (p *parser) fields(node *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for name, value := range p.entries(node, what) {
		if !slices.Contains(known, name.Value) {
			p.fail(name, "%s: unknown field %.64q%s", what, name.Value, suggest.Hint(name.Value, known))
		}
		fields[name.Value] = value
	}
	return fields
}

// entries yields a mapping's names and values, then those that it merges in with <<.
func (p *parser) entries(node *yaml.Node, what string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(name, value *yaml.Node) bool) {
		if node == nil || isNull(node) {
			return
		}
		definedIn, visited := map[string]*yaml.Node{}, map[*yaml.Node]bool{}
		for stack := []*yaml.Node{node}; len(stack) > 0; {
			mapping := yamlx.Resolve(stack[0])
			if stack = stack[1:]; visited[mapping] {
				continue
			}
			visited[mapping] = true
			if mapping.Kind != yaml.MappingNode {
				p.fail(mapping, "%s must be a mapping of names to values", what)
				continue
			}
			for pair := range slices.Chunk(mapping.Content, 2) {
				name, value := yamlx.Resolve(pair[0]), yamlx.Resolve(pair[1])
				switch {
				case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
					stack = slices.Concat(value.Content, stack)
				case name.Tag == "!!merge":
					stack = slices.Insert(stack, 0, value)
				case definedIn[name.Value] == mapping:
					p.fail(name, "%s: %.64q appears twice", what, name.Value)
				case definedIn[name.Value] == nil:
					if definedIn[name.Value] = mapping; !yield(name, value) {
						return
					}
				}
			}
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
