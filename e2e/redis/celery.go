package redis

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func cacheName(packages []string) string {
	return strings.NewReplacer("==", "-", "@", "-").Replace(strings.Join(packages, "_"))
}

// Celery returns a Python command that has Celery, runs in testdata, and finds the server in BROKER_URL.
func Celery(t testing.TB, server *Server, args ...string) harness.Command {
	t.Helper()
	packages := []string{"celery==5.7.0", "kombu==5.7.0", "redis==8.2.1", "packaging==26.3"}
	if harness.Oldest() {
		packages = []string{"celery==5.2.7", "kombu==5.2.4", "redis==4.6.0"}
	}
	bin := filepath.Join(harness.Install(t, "python-"+cacheName(packages), func(dir string) {
		harness.Run(t, harness.Command{Path: harness.Need(t, "python3", "run Celery"), Args: []string{"-m", "venv", dir}})
		harness.Run(t, harness.Command{Path: filepath.Join(dir, "bin", "pip"), Args: append([]string{"install", "--quiet"}, packages...)})
	}), "bin")
	return harness.Command{Name: "celery", Path: filepath.Join(bin, "python"), Args: args, Dir: "testdata", Env: []string{
		fmt.Sprintf("BROKER_URL=redis://:%s@%s", Password, server.Addr), "PYTHONDONTWRITEBYTECODE=1",
	}}
}
