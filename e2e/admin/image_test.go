package admin

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// An image is the one that "make image" builds for amd64, unpacked.
type image struct {
	root       string
	User       string
	Entrypoint []string
}

// unpackImage reads the archive as a runtime would, with none of the code that wrote it.
func unpackImage(t *testing.T) image {
	layout, unpacked := t.TempDir(), image{root: t.TempDir()}
	archive := filepath.Join(t.TempDir(), "image.tar")
	harness.Run(t, harness.Command{Path: "make", Dir: harness.Root(t), Args: []string{"image", "ARCH=amd64", "ARCHIVE=" + archive, "IMAGE="}})
	untar := func(file, dir string) {
		harness.Run(t, harness.Command{Path: "tar", Args: []string{"--extract", "--file", file, "--directory", dir}})
	}
	untar(archive, layout)

	type descriptor struct{ Digest string }
	path := func(d descriptor) string {
		return filepath.Join(layout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
	}
	read := func(file string, into any) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, into))
	}
	var names, platforms struct{ Manifests []descriptor }
	var manifest struct {
		Config descriptor
		Layers []descriptor
	}
	read(filepath.Join(layout, "index.json"), &names)
	read(path(names.Manifests[0]), &platforms)
	read(path(platforms.Manifests[0]), &manifest)
	read(path(manifest.Config), &struct{ Config *image }{&unpacked})
	for _, layer := range manifest.Layers {
		untar(path(layer), unpacked.root)
	}
	return unpacked
}

// command runs the image as its user, with its file system read-only and no other in sight.
func (i image) command(t *testing.T, args ...string) harness.Command {
	user, group, _ := strings.Cut(i.User, ":")
	require.NotContains(t, []string{"", "0", "root"}, user)
	return harness.Command{
		Name: "image", Path: filepath.Join(harness.Conda(t, "bubblewrap=0.11.1"), "bin", "bwrap"),
		Args: slices.Concat([]string{
			"--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL", "--ro-bind", i.root, "/", "--chdir", "/", "--clearenv", "--die-with-parent", "--",
		}, i.Entrypoint, args),
	}
}
