package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Debian unpacks Debian packages, without installing them, where [Command].Unprivileged
// can reach them. The first is pinned as name=version, and may end in * since Debian
// withdraws a release when it mends it; the others are its libraries. It returns their
// root, and the environment that their programs need.
func Debian(t testing.TB, pinned string, libraries ...string) (root string, env []string) {
	t.Helper()
	require.Contains(t, pinned, "=", "pin the package as name=version")
	name := strings.NewReplacer("=", "-", ":", "-", "*", "x").Replace(pinned)
	root = installAt(t, filepath.Join(unprivilegedCacheDir(t), name), func(dir string) {
		// Lists of its own need no root, and leave the machine's alone.
		apt, work := Need(t, "apt-get", "download "+pinned), t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755))
		options := []string{"-qq", "-o", "Dir::State::lists=" + work + "/lists", "-o", "Dir::Cache=" + work}
		Run(t, Command{Path: apt, Args: append(options, "update")})
		Run(t, Command{Path: apt, Dir: work, Args: append(append(options, "download", pinned), libraries...)})
		archives, err := filepath.Glob(filepath.Join(work, "*.deb"))
		require.NoError(t, err)
		for _, archive := range archives {
			Run(t, Command{Path: Need(t, "dpkg-deb", "unpack "+pinned), Args: []string{"--extract", archive, dir}})
		}
	})
	folders, err := filepath.Glob(filepath.Join(root, "usr", "lib", "*-linux-gnu"))
	require.NoError(t, err)
	return root, []string{"LD_LIBRARY_PATH=" + strings.Join(folders, ":")}
}

// unprivilegedCacheDir is not in root's home, which is closed to other users.
func unprivilegedCacheDir(t testing.TB) string {
	t.Helper()
	if os.Geteuid() == 0 {
		return "/var/cache/backlog-scaler"
	}
	return cacheDir(t)
}
