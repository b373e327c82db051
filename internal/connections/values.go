package connections

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/internal/suggest"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// maxFileBytes bounds the config file and each file that it names.
const maxFileBytes = 4 << 20

// A connection is a declaration with its values read.
type connection struct {
	declaration
	values map[string]string
}

// A config is the file, with all that it refers to read. Its maps are by name and by scalerType.
type config struct {
	connections map[string]connection
	plugins     map[string]plugins.Endpoint
}

func readConfig(path string) (c config, err error) {
	text, err := readFile(path)
	if err != nil {
		return c, err
	}
	declarations, listed, err := parse(text)
	if err != nil {
		return c, err
	}
	c = config{map[string]connection{}, map[string]plugins.Endpoint{}}
	var errs []error
	for _, d := range declarations {
		c.connections[d.name], err = d.resolve(filepath.Dir(path))
		errs = append(errs, err)
	}
	for _, d := range listed {
		c.plugins[d.scalerType], err = d.resolve(filepath.Dir(path))
		errs = append(errs, err)
	}
	return c, errors.Join(errs...)
}

// resolve reads the declaration's values. Relative paths start from dir.
func (d declaration) resolve(dir string) (connection, error) {
	c := connection{d, map[string]string{}}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(d.keys)) {
		source := d.keys[key]
		value, err := source.read(dir)
		if err != nil {
			errs = append(errs, d.wrap(fmt.Errorf("%.64s: %w", key, err)))
		}
		if source.env != "" || source.file != "" {
			key += scalers.FromEnv // which keeps the value out of every message
		}
		c.values[key] = value
	}
	return c, errors.Join(errs...)
}

func (d declaration) wrap(err error) error {
	return fmt.Errorf("line %d: connection %q: %w", d.line, d.name, err)
}

// read refuses an empty value, which a scaler would take for an absent key.
func (s source) read(dir string) (string, error) {
	switch {
	case s.env != "":
		value := os.Getenv(s.env)
		if strings.TrimSpace(value) == "" {
			return "", fmt.Errorf("the environment variable %s is unset or empty", s.env)
		}
		return value, nil
	case s.file != "":
		path := s.file
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		value, err := readFile(path)
		if err == nil && strings.TrimSpace(string(value)) == "" {
			err = fmt.Errorf("the file %s is empty", path)
		}
		return string(value), err
	}
	return s.literal, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err == nil && len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}

func (s *Store) checkAll(c config) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.connections)) {
		errs = append(errs, s.check(c.connections[name], c.plugins))
	}
	for _, scalerType := range slices.Sorted(maps.Keys(c.plugins)) {
		if _, taken := s.scalers[scalerType]; taken {
			errs = append(errs, fmt.Errorf("plugin %s: the server has a scaler of that type already; choose another scalerType", scalerType))
		}
	}
	return errors.Join(errs...)
}

// check has each of the connection's scalers check its keys. A plugin may be down, so
// its keys are checked with each trigger that uses them.
func (s *Store) check(c connection, listed map[string]plugins.Endpoint) error {
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(c.keys)) {
		// A scaler would take the variable's name for its value.
		if plain, ok := strings.CutSuffix(key, scalers.FromEnv); ok {
			errs = append(errs, c.wrap(fmt.Errorf("%s is for triggers; here, write %s: {env: NAME}", key, plain)))
		}
	}
	for _, scalerType := range c.scalerTypes {
		if _, isPlugin := listed[scalerType]; isPlugin {
			continue
		}
		if scaler, ok := s.scalers[scalerType]; !ok {
			hint := suggest.Hint(scalerType, slices.AppendSeq(slices.Collect(maps.Keys(s.scalers)), maps.Keys(listed)))
			errs = append(errs, c.wrap(fmt.Errorf("unknown scaler type %.64q%s", scalerType, hint)))
		} else if err := scaler.CheckConnection(c.values); err != nil {
			for _, mistake := range scalers.Mistakes(err) {
				errs = append(errs, c.wrap(fmt.Errorf("as %s: %w", scalerType, mistake)))
			}
		}
	}
	return errors.Join(errs...)
}
