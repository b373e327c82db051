// Package plugins makes scalers of the gRPC services that an admin lists, and checks
// such a service for its author.
package plugins

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Set is the plugins in the config file. It changes while the server runs.
type Set struct {
	log *slog.Logger
	// reserved are the keys that the server itself reads from every trigger.
	reserved []scalers.Key
	current  atomic.Pointer[map[string]*plugin]
}

// NewSet returns an empty Set. No plugin may declare one of the reserved keys.
func NewSet(reserved []scalers.Key, log *slog.Logger) *Set {
	s := &Set{log: log, reserved: reserved}
	s.current.Store(&map[string]*plugin{})
	return s
}

// Update makes the endpoints, by scalerType, the whole Set. A plugin whose endpoint is
// unchanged keeps its connection. Calls of Update do not overlap, and Update(nil) releases all.
func (s *Set) Update(endpoints map[string]Endpoint) {
	old, next := *s.current.Load(), map[string]*plugin{}
	for scalerType, endpoint := range endpoints {
		if next[scalerType] = old[scalerType]; old[scalerType] == nil || old[scalerType].endpoint != endpoint {
			next[scalerType] = s.start(scalerType, endpoint)
		}
	}
	s.current.Store(&next)
	for scalerType, p := range old {
		if next[scalerType] != p {
			p.stop()
		}
	}
}

// Types lists the scalerTypes.
func (s *Set) Types() []string { return slices.Sorted(maps.Keys(*s.current.Load())) }

// Has reports whether a scalerType is a plugin's.
func (s *Set) Has(scalerType string) bool { return (*s.current.Load())[scalerType] != nil }

// Scaler returns a plugin's scaler, which is the same pointer until its description or
// endpoint changes, or nil for a type that is no plugin's. It waits, until the deadline,
// only for a plugin that has not been tried yet.
func (s *Set) Scaler(ctx context.Context, deadline time.Time, scalerType string) (*scalers.Scaler, error) {
	p := (*s.current.Load())[scalerType]
	if p == nil {
		return nil, nil
	}
	if p.described.Load() == nil {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		select {
		case <-p.tried:
		case <-ctx.Done():
			return nil, p.errorf("has not described its keys yet")
		}
	}
	d := p.described.Load()
	return d.scaler, d.err
}
