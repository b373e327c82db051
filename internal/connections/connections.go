// Package connections serves the named connections and the list of plugins in the admin's config file,
// and follows changes to that file and to the files that it names.
package connections

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Store holds the last good config.
type Store struct {
	path    string
	scalers map[string]scalers.Scaler
	log     *slog.Logger
	// plugins gets each good list.
	plugins func(map[string]plugins.Endpoint)

	current atomic.Pointer[config]
	valid   atomic.Bool
}

// Load reads and checks the config file at path. It passes the plugins, then and after each change, to setPlugins.
func Load(path string, list []scalers.Scaler, setPlugins func(map[string]plugins.Endpoint), log *slog.Logger) (*Store, error) {
	s := &Store{path: path, plugins: setPlugins, scalers: map[string]scalers.Scaler{}, log: log.With("config", path)}
	for _, scaler := range list {
		s.scalers[scaler.Type()] = scaler
	}
	c, err := readConfig(path)
	if err == nil {
		err = s.checkAll(c)
	}
	if err != nil {
		return nil, fmt.Errorf("config file %s: %w", path, err)
	}
	s.adopt(c)
	return s, nil
}

func (s *Store) adopt(c config) {
	s.plugins(c.plugins)
	s.current.Store(&c)
	s.valid.Store(true)
}

// Lookup returns a connection's keys, which the caller must not change. A
// namespace cannot tell a connection that it may not use from a missing one.
func (s *Store) Lookup(namespace, name, scalerType string) (map[string]string, error) {
	c, ok := s.current.Load().connections[name]
	if !ok || !slices.Contains(c.namespaces, namespace) && !slices.Contains(c.namespaces, anyNamespace) {
		return nil, fmt.Errorf("there is no connection %.64q that namespace %.64q may use", name, namespace)
	}
	if !slices.Contains(c.scalerTypes, scalerType) {
		return nil, fmt.Errorf("connection %q is for %s, not for %.64s", name, strings.Join(c.scalerTypes, ", "), scalerType)
	}
	return c.values, nil
}

// Valid reports whether the files as they now are make up the config in use.
func (s *Store) Valid() bool { return s.valid.Load() }
