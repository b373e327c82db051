package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

// Values adds connections to a file of the chart's values, which may be empty. What is there stays, with its comments.
func Values(file []byte, connections []Connection) ([]byte, error) {
	roots, err := yamlx.Documents(file)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, yamlx.Hint(file, 0))
	}
	document := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	if roots = slices.DeleteFunc(roots, func(n *yaml.Node) bool { return n.Tag == "!!null" }); len(roots) > 1 || len(roots) == 1 && roots[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not one mapping of the chart's values")
	} else if len(roots) == 1 {
		if err := yaml.Unmarshal(file, document); err != nil { // this keeps the comments above and below the mapping
			return nil, err
		}
	}
	var v values
	root := document.Content[0]
	all := v.entry(root, "connections", yaml.MappingNode)
	for _, c := range connections {
		isNew := indexOf(all, c.Name) < 0
		body := v.entry(all, c.Name, yaml.MappingNode)
		addItem(v.entry(body, "scalerTypes", yaml.SequenceNode), c.ScalerType)
		if addItem(v.entry(body, "namespaces", yaml.SequenceNode), c.Namespace); !isNew {
			continue
		}
		all.Content[len(all.Content)-2].HeadComment = strings.Join(c.Todo, "\n")
		keys := v.entry(body, "keys", yaml.MappingNode)
		for _, key := range slices.Sorted(maps.Keys(c.Keys)) {
			keys.Content = append(keys.Content, textNode(key), textNode(c.Keys[key]))
		}
		for _, key := range slices.Sorted(maps.Keys(c.Files)) {
			keys.Content = append(keys.Content, textNode(key), &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{textNode("file"), textNode(c.Files[key])}})
		}
		if c.Secret {
			addItem(v.entry(root, "connectionSecrets", yaml.SequenceNode), c.Name)
		}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(v.err, encoder.Encode(document), encoder.Close())
	return out.Bytes(), err
}

// values keeps the first mistake that it meets in the file.
type values struct{ err error }

// entry returns a mapping's value for a key, which it adds if need be.
func (v *values) entry(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	if indexOf(mapping, key) < 0 {
		mapping.Content = append(mapping.Content, textNode(key), &yaml.Node{Tag: "!!null"})
	}
	node := at(mapping, key)
	switch {
	case node.Tag == "!!null", node.Kind == yaml.MappingNode && kind == node.Kind && len(node.Content) == 0:
		if node.Kind, node.Tag, node.Value, node.Style = kind, "", "", 0; kind == yaml.SequenceNode {
			node.Style = yaml.FlowStyle
		}
	case node.Kind != kind:
		v.err = fmt.Errorf("line %d: %s is not written as the chart's values have it", node.Line, key)
		return &yaml.Node{Kind: kind}
	}
	return node
}

func addItem(list *yaml.Node, item string) {
	if !slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return n.Value == item || n.Value == "*" }) {
		list.Content = append(list.Content, textNode(item))
	}
}

// textNode is quoted where Helm, which reads YAML 1.1, could take it for something else.
func textNode(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if scalar(value, false) != value {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
