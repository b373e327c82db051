package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	kedaModule = "github.com/kedacore/keda/v2"
	oldestKEDA = "v2.17.0"
)

// A kedaBuild is the paths of one version's source and programs.
type kedaBuild struct{ source, operator, adapter string }

// buildKEDA builds the version in go.mod, or the [Oldest], unless the cache has it.
func buildKEDA(t testing.TB) kedaBuild {
	t.Helper()
	version := moduleField(t, kedaModule, "Version")
	if Oldest() {
		version = oldestKEDA
	}
	var module struct{ Dir string }
	download := Command{Path: "go", Dir: t.TempDir(), Args: []string{"mod", "download", "-json", kedaModule + "@" + version}}
	require.NoError(t, json.Unmarshal([]byte(Run(t, download)), &module))

	dir := filepath.Join(cacheDir(t), "keda-"+version)
	keda := kedaBuild{module.Dir, filepath.Join(dir, "operator"), filepath.Join(dir, "adapter-loopback")}
	defer lock(t, dir)()
	if exists(keda.operator) && exists(keda.adapter) {
		return keda
	}
	t.Logf("building %s; the first build of KEDA takes several minutes", dir)
	// Our own module gives its version the packages that the tests have already compiled.
	within := ""
	if Oldest() {
		within = t.TempDir()
		require.NoError(t, os.CopyFS(within, os.DirFS(keda.source)))
		require.NoError(t, os.RemoveAll(filepath.Join(within, "vendor"))) // a module's archive leaves it empty
	}
	for path, source := range map[string]string{keda.operator: kedaModule + "/cmd/operator", keda.adapter: loopbackAdapter(t, keda.source)} {
		goBuild(t, within, source, path+".partial")
		require.NoError(t, os.Rename(path+".partial", path))
	}
	return keda
}

// loopbackAdapter returns a copy of the adapter's main.go whose Prometheus port
// binds to loopback. KEDA binds it to every interface and has no flag for that.
func loopbackAdapter(t testing.TB, kedaSource string) string {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(kedaSource, "cmd", "adapter", "main.go"))
	require.NoError(t, err)
	before, after, found := strings.Cut(string(source), `":%v", metricsAPIServerPort`)
	require.True(t, found, "KEDA's adapter no longer sets its Prometheus address as expected")
	return WriteFile(t, "main.go", before+`"127.0.0.1:%v", metricsAPIServerPort`+after)
}
