package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const ownModule = "github.com/backlog-scaler/backlog-scaler"

// Root returns the repository's top folder.
func Root(t testing.TB) string {
	t.Helper()
	return moduleField(t, ownModule, "Dir")
}

// binaryBuilt holds the paths that this process has brought up to date.
var binaryBuilt sync.Map

// Binary returns the path of backlog-scaler: $BACKLOG_SCALER_BINARY if that is
// set, or else a build of this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("BACKLOG_SCALER_BINARY"); path != "" {
		return path
	}
	root := Root(t)
	checkout := sha256.Sum256([]byte(root))
	path := filepath.Join(cacheDir(t), fmt.Sprintf("checkout-%x", checkout[:6]), "backlog-scaler")
	defer lock(t, path)()
	if _, done := binaryBuilt.Load(path); !done {
		goBuild(t, root, "./cmd/backlog-scaler", path)
		binaryBuilt.Store(path, true)
	}
	return path
}

func goBuild(t testing.TB, dir, source, output string) {
	t.Helper()
	Run(t, Command{Path: "go", Dir: dir, Args: []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", output, source}})
}

func moduleField(t testing.TB, module, field string) string {
	t.Helper()
	return strings.TrimSpace(Run(t, Command{Path: "go", Args: []string{"list", "-m", "-f", "{{." + field + "}}", module}}))
}
