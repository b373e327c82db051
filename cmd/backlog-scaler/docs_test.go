package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	checkout  = os.DirFS("../..")
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	diffBlock = regexp.MustCompile("(?s)```diff\n(.*?)```")
	localLink = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

func readFiles(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		names, err := fs.Glob(checkout, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		for _, name := range names {
			text, err := fs.ReadFile(checkout, name)
			require.NoError(t, err)
			files[name] = string(text)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string {
	return readFiles(t, "*.md", "docs/*.md", "scalers/*/README.md", "examples/*/README.md", "e2e/README.md")
}

func TestLinksLeadSomewhere(t *testing.T) {
	for name, page := range manual(t) {
		for _, link := range localLink.FindAllStringSubmatch(page, -1) {
			_, err := fs.Stat(checkout, path.Join(path.Dir(name), link[1]))
			assert.NoError(t, err, name)
		}
	}
}
