// Package yamlx adds to the YAML library what the config file and manifests both need.
package yamlx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

var causes = []struct {
	pattern *regexp.Regexp
	what    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab"},
	{regexp.MustCompile(`(?m)(^ *|[:-])\x{a0}`), "has a no-break space in place of a space"},
}

// Hint returns "; line N ..." for text that did not parse, if it has one of the usual causes
// that are hard to see in an editor, or "". linesBefore is how many lines of the file come before text.
func Hint(text []byte, linesBefore int) string {
	for _, cause := range causes {
		if at := cause.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf("; line %d %s", linesBefore+1+bytes.Count(text[:at[0]], []byte("\n")), cause.what)
		}
	}
	return ""
}

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Documents returns the root of each document in text.
func Documents(text []byte) (roots []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}
