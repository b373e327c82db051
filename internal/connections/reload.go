package connections

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"time"
)

// pollInterval is how often the files are read. Polling sees what change
// notifications miss, such as Kubernetes swapping a volume's symbolic link.
const pollInterval = time.Second

// A snapshot is the state of all files at one moment.
type snapshot struct {
	// next is the config file as it now is, unless err is set.
	next config
	err  error
	// inUse is the connections in use, with their files read again. It keeps
	// their credentials rotating while the config file is bad.
	inUse map[string]connection
}

// Run follows the files until ctx ends. It acts on a change once two snapshots
// agree, so that it takes up neither half a file nor a new certificate with the old key.
func (s *Store) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var previous, applied snapshot
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := s.read()
		if now.equal(previous) && !now.equal(applied) {
			s.apply(now)
			applied = now
		}
		previous = now
	}
}

func (r snapshot) equal(other snapshot) bool {
	if (r.err == nil) != (other.err == nil) || r.err != nil && r.err.Error() != other.err.Error() {
		return false
	}
	return reflect.DeepEqual(r.next, other.next) && reflect.DeepEqual(r.inUse, other.inUse)
}

func (s *Store) read() snapshot {
	r := snapshot{inUse: map[string]connection{}}
	r.next, r.err = readConfig(s.path)
	for name, old := range s.current.Load().connections {
		if fresh, err := old.resolve(filepath.Dir(s.path)); err == nil {
			r.inUse[name] = fresh
		}
	}
	return r
}

func (s *Store) apply(r snapshot) {
	old := *s.current.Load()
	err := r.err
	if err == nil {
		err = s.checkAll(r.next)
	}
	if err == nil {
		if !s.valid.Load() || !reflect.DeepEqual(old, r.next) {
			s.adopt(r.next)
			s.log.Info("loaded the config", "connections", len(r.next.connections), "plugins", len(r.next.plugins))
		}
		return
	}
	rotated := config{maps.Clone(old.connections), old.plugins}
	for name, fresh := range r.inUse {
		if s.check(fresh, old.plugins) == nil {
			rotated.connections[name] = fresh
		}
	}
	s.current.Store(&rotated)
	s.valid.Store(false)
	s.log.Error("the new config is bad, so the old one stays", "error", err)
}
