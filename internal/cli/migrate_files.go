package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/migrate"
)

const standardInput = "-"

// readManifest returns a file as UTF-8. PowerShell saves kubectl's output as UTF-16.
func readManifest(name string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if name != standardInput {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	text, err := manifest.ReadAll(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if utf8.Valid(text) { // keeps a byte order mark, which decoding drops
		return text, nil
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// addValues adds connections to a file of chart values, which it makes if need be. Only its owner may read a new one, as it can hold a password.
func addValues(name string, connections []migrate.Connection) error {
	old, err := readManifest(name, nil)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	text, err := migrate.Values(old, connections)
	switch {
	case err != nil:
		return err
	case isNew:
		return os.WriteFile(name, text, 0o600)
	case len(connections) == 0:
		return nil
	}
	return replaceFile(name, text)
}

// replaceFile gives a file new content, all at once or not at all. It follows
// symbolic links, and keeps the mode and the owner.
func replaceFile(name string, content []byte) error {
	path, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	keepOwner(temporary, info)
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Chmod(info.Mode().Perm()), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
