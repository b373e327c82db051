package learned

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Dir is a Medium with a file for each shard, in a folder that is made if need be.
type Dir string

// Update implements Medium. A file is replaced whole, so a crash leaves the old one or the new.
func (d Dir) Update(_ context.Context, shard int, change func([]byte) []byte) error {
	path := filepath.Join(string(d), fmt.Sprintf("learned-%d.json", shard))
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if data = change(data); data == nil {
		return nil
	}
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return err
	}
	next := fmt.Sprintf("%s.%s.tmp", path, rand.Text())
	if err = os.WriteFile(next, data, 0o600); err == nil {
		err = os.Rename(next, path)
	}
	if err != nil {
		_ = os.Remove(next) // it may not have been made
		return fmt.Errorf("writing %s: %w", path, errors.Unwrap(err))
	}
	return nil
}
