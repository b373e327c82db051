package migrate

import (
	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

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
