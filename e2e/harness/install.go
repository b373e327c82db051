package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Need returns the path of a program, or fails the test by naming it and what it is for.
func Need(t testing.TB, program, purpose string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("missing prerequisite: put %s on PATH; it is needed to %s", program, purpose)
	}
	return path
}

// Install returns the cache folder called name, which should include a version.
// If no earlier run completed it, fill is first called with the empty folder.
func Install(t testing.TB, name string, fill func(dir string)) string {
	t.Helper()
	return installAt(t, filepath.Join(cacheDir(t), name), fill)
}

// Conda installs conda-forge packages, each given as name=version, and returns
// their prefix. The programs are in its bin folder.
func Conda(t testing.TB, packages ...string) string {
	t.Helper()
	return condaUnder(t, cacheDir(t), packages)
}

// CondaUnprivileged is [Conda] for programs run with [Command].Unprivileged.
// Root's home is closed to other users, so root's copy goes under /var/cache.
func CondaUnprivileged(t testing.TB, packages ...string) string {
	t.Helper()
	return condaUnder(t, unprivilegedCacheDir(t), packages)
}

func condaUnder(t testing.TB, parent string, packages []string) string {
	t.Helper()
	for _, spec := range packages {
		require.Contains(t, spec, "=", "pin the package as name=version")
	}
	name := strings.ReplaceAll(strings.Join(packages, "_"), "=", "-")
	dir := installAt(t, filepath.Join(parent, name), func(dir string) {
		// Installs share micromamba's download cache.
		defer lock(t, filepath.Join(cacheDir(t), "micromamba"))()
		Run(t, Command{
			Path: Need(t, "micromamba", "install "+strings.Join(packages, ", ")),
			Args: append([]string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
				"--override-channels", "--channel", "conda-forge"}, packages...),
		})
	})
	return filepath.Join(dir, "env")
}

// installAt fills dir in place, since conda packages record their own path.
func installAt(t testing.TB, dir string, fill func(dir string)) string {
	t.Helper()
	defer lock(t, dir)()
	complete := filepath.Join(dir, ".complete")
	if exists(complete) {
		return dir
	}
	t.Logf("installing %s", dir)
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.MkdirAll(dir, 0o755))
	fill(dir)
	require.NoError(t, os.WriteFile(complete, nil, 0o644))
	return dir
}

// lock keeps other tests, in any process, away from path until unlock is called.
func lock(t testing.TB, path string) (unlock func()) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o644)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { _ = file.Close() }
}

func cacheDir(t testing.TB) string {
	t.Helper()
	dir, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(dir, "backlog-scaler")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
