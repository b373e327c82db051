package nats

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// The scaler's own tests embed a real server, so building them with another release runs them on it.
func TestTheScalersCasesOnTheOldestServer(t *testing.T) {
	if !harness.Oldest() {
		t.Skip("make compat runs this; make test runs the same cases on the newest server")
	}
	root, dir := harness.Root(t), t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	modfile := "-modfile=" + filepath.Join(dir, "go.mod")
	for _, args := range [][]string{{"get", modfile, harness.OldestNATS}, {"test", modfile, "-count=1", "./scalers/nats"}} {
		t.Log(harness.Run(t, harness.Command{Path: "go", Dir: root, Args: args}))
	}
}
