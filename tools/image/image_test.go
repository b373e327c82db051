package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The program is a small one, so that the test is quick. e2e/admin runs the real image.
func TestPushesBothArchitectures(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	source := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(source, "go.mod"), []byte("module small\n"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(source, "main.go"), []byte("package main\nfunc main() {}\n"), 0o644))
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o := options{source: source, program: ".", version: "1", architectures: "amd64,arm64", push: strings.TrimPrefix(server.URL, "http://") + "/scaler:1"}
	require.NoError(t, o.run(t.Context()))

	tag, err := name.NewTag(o.push)
	require.NoError(t, err)
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, "65532:65532", config.Config.User)

		files, archive := map[string][]byte{}, tar.NewReader(mutate.Extract(image))
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			files["/"+header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
		program, err := elf.NewFile(bytes.NewReader(files[config.Config.Entrypoint[0]]))
		require.NoError(t, err)
		assert.Equal(t, machine, program.Machine)
		assert.Nil(t, program.Section(".interp"), "it is static")
		assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files["/etc/ssl/certs/ca-certificates.crt"]))
	}

	o.push = "scaler:1"
	assert.ErrorContains(t, o.run(t.Context()), "REGISTRY/NAME:TAG")
}
