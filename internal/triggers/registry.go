// Package triggers keeps the triggers that KEDA is asking about. It joins each
// one's keys, credentials, samples and policy, and retires it when KEDA stops asking.
package triggers

import (
	"container/list"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/learned"
	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Connections gives an admin's named connections. It answers from memory.
type Connections interface {
	Lookup(namespace, name, scalerType string) (map[string]string, error)
}

// Authentications gives the parameters of KEDA's TriggerAuthentications and ClusterTriggerAuthentications.
// It answers from memory after the first time.
type Authentications interface {
	Lookup(ctx context.Context, namespace, object, name string, cluster bool) (map[string]string, error)
}

// Workloads gives the replicas of a ScaledObject's target. It does not block.
type Workloads interface {
	Replicas(namespace, name string) (estimate.Replicas, bool)
}

// Plugins gives the scalers that come and go while the server runs.
type Plugins interface {
	Types() []string
	Has(scalerType string) bool
	// Scaler returns nil for a type that is no plugin's, and the same pointer while a plugin is unchanged.
	Scaler(ctx context.Context, deadline time.Time, scalerType string) (*scalers.Scaler, error)
}

// Access is what the admin has granted. A nil field is a feature that is off.
type Access struct {
	Connections     Connections
	Authentications Authentications
	Workloads       Workloads
	Plugins         Plugins
	// Learned keeps what the policies learn.
	Learned *learned.Store
	// Uncounted says what would let drain-time mode count replicas, where Workloads is nil.
	Uncounted string
	// NamedOnly refuses triggers that do not use a named connection.
	NamedOnly bool
}

// A Registry holds the live triggers.
type Registry struct {
	parser  parser
	limits  Limits
	quotas  quotas
	watcher *watch.Watcher
	log     *slog.Logger

	stopSweeping context.CancelFunc
	sweeping     sync.WaitGroup

	mu         sync.RWMutex
	entries    map[refID]*entry // the live ones
	byLiterals map[refID][]*entry
	dormant    dormantSet
	created    uint64
}

// New returns a Registry for the given scalers, and registers its metrics.
func New(builtIn []scalers.Scaler, access Access, limits Limits, log *slog.Logger, metrics prometheus.Registerer) (*Registry, error) {
	p, err := newParser(builtIn, access)
	if err != nil {
		return nil, err
	}
	if err := limits.check(); err != nil {
		return nil, err
	}
	r := &Registry{
		parser: p, limits: limits, quotas: newQuotas(limits, metrics), log: log,
		watcher: watch.New(log, metrics), entries: map[refID]*entry{}, byLiterals: map[refID][]*entry{},
		dormant: dormantSet{byID: map[refID]*list.Element{}, byNamespace: map[string]*list.List{}},
	}
	var ctx context.Context
	ctx, r.stopSweeping = context.WithCancel(context.Background())
	r.sweeping.Go(func() { r.sweep(ctx) })
	return r, nil
}

// Close drops every trigger, and returns once their clients are closed. No call
// may be under way.
func (r *Registry) Close() {
	r.stopSweeping()
	r.sweeping.Wait()
	for _, e := range r.all() {
		e.close()
	}
	r.watcher.Wait()
}

// acquire returns the trigger's entry, made if need be, which stays until release.
func (r *Registry) acquire(ref Ref) (*entry, error) {
	size := ref.size()
	if size > r.limits.MaxMetadataBytes {
		return nil, r.quotas.tooLarge(size)
	}
	id := ref.id()
	r.mu.RLock()
	e := r.entries[id]
	if e != nil {
		e.users.Add(1)
	}
	r.mu.RUnlock()
	if e != nil {
		return e, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if e = r.entries[id]; e == nil {
		if e = r.dormant.take(id); e == nil {
			r.makeRoom(ref.Namespace, size)
			if err := r.quotas.admitTrigger(ref.Namespace, size); err != nil {
				return nil, err
			}
			r.created++
			e = &entry{registry: r, id: id, literals: ref.literals().id(), ref: ref, order: r.created}
		}
		e.liveSince = time.Now()
		r.entries[id], r.byLiterals[e.literals] = e, append(r.byLiterals[e.literals], e)
	}
	e.users.Add(1)
	return e, nil
}

func (r *Registry) removeLive(e *entry) {
	delete(r.entries, e.id)
	r.byLiterals[e.literals] = slices.DeleteFunc(r.byLiterals[e.literals], func(other *entry) bool { return other == e })
	if len(r.byLiterals[e.literals]) == 0 {
		delete(r.byLiterals, e.literals)
	}
}

func (r *Registry) all() []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.entries))
}
