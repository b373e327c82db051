package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// maxAuthentications and maxPerNamespace bound how many are in use at once.
	maxAuthentications = 20_000
	maxPerNamespace    = 2_000
	// concurrentReads and refreshesPerSecond bound the load on the API server.
	concurrentReads    = 32
	refreshesPerSecond = 50

	readTimeout = 10 * time.Second
	// firstRetry is short because objects applied together arrive in any order.
	firstRetry = time.Second
	// An entry is dropped when it has gone unused for this long: sooner if it has no values.
	keepUnused       = 15 * time.Minute
	keepUnusedFailed = time.Minute
)

var errStopped = errors.New("the server is stopping")

// Grants is what the admin lets triggers read.
type Grants struct {
	// Namespaced allows a namespace's own TriggerAuthentications, and its workloads' environment.
	Namespaced bool
	// Cluster lists the ClusterTriggerAuthentications that any trigger may use. What they refer to is in KEDANamespace.
	Cluster       []string
	KEDANamespace string
	// Admits reports whether a client with this certificate, and those that follow it, could call the server.
	Admits func(chain []*x509.Certificate) bool
}

// Authentications holds the parameters of the TriggerAuthentications in use. It
// polls them, because a watch would need the right to list every Secret.
type Authentications struct {
	client  dynamic.Interface
	grants  Grants
	log     *slog.Logger
	refresh time.Duration
	slots   chan struct{}
	pace    *rate.Limiter

	ctx     context.Context
	cancel  context.CancelFunc
	pollers sync.WaitGroup

	mu           sync.Mutex
	entries      map[request]*authentication
	perNamespace map[string]int
}

// An authentication's fields are guarded by Authentications.mu.
type authentication struct {
	read       chan struct{} // closes after the first read
	usedAt     time.Time
	parameters map[string]string
	err        error
	// stale says that the last read failed, and parameters is from an earlier one.
	stale bool
}

// NewAuthentications returns an Authentications that reads each object again
// about every refresh, until Close.
func NewAuthentications(client dynamic.Interface, grants Grants, refresh time.Duration, log *slog.Logger) *Authentications {
	ctx, cancel := context.WithCancel(context.Background())
	return &Authentications{
		client: client, grants: grants, log: log, refresh: refresh,
		slots: make(chan struct{}, concurrentReads),
		pace:  rate.NewLimiter(refreshesPerSecond, refreshesPerSecond),
		ctx:   ctx, cancel: cancel,
		entries:      map[request]*authentication{},
		perNamespace: map[string]int{},
	}
}

// Close stops all polling and waits for it.
func (a *Authentications) Close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.pollers.Wait()
}

// Lookup returns the parameters that a TriggerAuthentication, or one of the cluster, gives an object's trigger.
// The caller must not change them. Only the first call for a name waits for the API. The last good values
// outlive an outage of the API, but not a deletion or the loss of permission.
func (a *Authentications) Lookup(ctx context.Context, namespace, object, name string, cluster bool) (map[string]string, error) {
	q := authenticationRequest(namespace, name, cluster)
	parameters, err := a.answer(ctx, q)
	if errors.Is(err, errPerObject) {
		q.namespace, q.object = namespace, object
		return a.answer(ctx, q)
	}
	return parameters, err
}

// Spec returns that of an authentication, as JSON.
func (a *Authentications) Spec(ctx context.Context, namespace, name string, cluster bool) (string, error) {
	q := authenticationRequest(namespace, name, cluster)
	q.spec = true
	found, err := a.answer(ctx, q)
	return found[""], err
}

// Variables returns those with the given names that KEDA would give an object's FromEnv keys.
func (a *Authentications) Variables(ctx context.Context, namespace, object string, names []string) (map[string]string, error) {
	return a.answer(ctx, request{namespace: namespace, object: object, variables: strings.Join(slices.Sorted(slices.Values(names)), "\x00")})
}

// authenticationRequest is the same for all who get the same parameters.
func authenticationRequest(namespace, name string, cluster bool) request {
	if cluster {
		return request{kind: clusterTriggerAuthentication, name: name}
	}
	return request{kind: triggerAuthentication, namespace: namespace, name: name}
}

func (a *Authentications) answer(ctx context.Context, q request) (map[string]string, error) {
	entry, err := a.use(q)
	if err != nil {
		return nil, err
	}
	select {
	case <-entry.read:
	default:
		select {
		case <-entry.read:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w in time for %s %q: %w", errUnreachable, cmp.Or(q.kind.name, "the environment of"), cmp.Or(q.name, q.object), context.Cause(ctx))
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return entry.parameters, entry.err
}

// use returns the entry for name, and starts polling if it is new.
func (a *Authentications) use(name request) (*authentication, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	entry, ok := a.entries[name]
	if !ok {
		if err := a.admit(name); err != nil {
			return nil, err
		}
		entry = &authentication{read: make(chan struct{})}
		a.entries[name] = entry
		a.perNamespace[name.namespace]++
		a.pollers.Go(func() { a.poll(name, entry) })
	}
	entry.usedAt = time.Now()
	return entry, nil
}

func (a *Authentications) admit(name request) error {
	switch {
	case a.ctx.Err() != nil:
		return errStopped
	case name.kind == clusterTriggerAuthentication && !slices.Contains(a.grants.Cluster, name.name):
		return fmt.Errorf("%.64q is not among the ClusterTriggerAuthentications that an admin has listed in the chart's triggerAuthentication.cluster, or in --cluster-trigger-authentications", name.name)
	case name.kind == clusterTriggerAuthentication && name.object == "":
		return nil
	case !a.grants.Namespaced:
		return errors.New("needs a server that runs with --trigger-authentication")
	case len(validation.IsDNS1123Label(name.namespace)) > 0:
		return fmt.Errorf("%.64q is not the name of a namespace", name.namespace)
	case a.perNamespace[name.namespace] >= maxPerNamespace:
		return fmt.Errorf("this namespace already uses %d TriggerAuthentications, which is the limit", maxPerNamespace)
	case len(a.entries) >= maxAuthentications:
		return fmt.Errorf("the server already uses %d TriggerAuthentications, which is the limit", maxAuthentications)
	case name.variables != "":
		return nil
	}
	return checkName(name.kind, name.name)
}

func (a *Authentications) poll(name request, entry *authentication) {
	err := a.update(name, entry)
	close(entry.read)
	for retry := firstRetry; ; err = a.update(name, entry) {
		delay := a.refresh
		if err != nil && !errors.Is(err, errPerObject) {
			delay, retry = min(retry, a.refresh), min(2*retry, a.refresh)
		} else {
			retry = firstRetry
		}
		// The jitter spreads out entries that began together after a restart.
		if !kit.Sleep(a.ctx, delay-rand.N(delay/4+1)) || a.dropIfUnused(name, entry) || a.pace.Wait(a.ctx) != nil {
			return
		}
	}
}

// update reads the parameters and stores the outcome.
func (a *Authentications) update(name request, entry *authentication) error {
	a.slots <- struct{}{}
	ctx, cancel := context.WithTimeout(a.ctx, readTimeout)
	parameters, err := reader{a.client, a.grants, map[[3]string]map[string]any{}}.read(ctx, name)
	cancel()
	<-a.slots

	a.mu.Lock()
	defer a.mu.Unlock()
	stale := errors.Is(err, errUnreachable) && entry.parameters != nil
	if !stale {
		entry.parameters, entry.err = parameters, err
	} else if !entry.stale && a.ctx.Err() == nil {
		a.log.Warn("keeping a TriggerAuthentication's last values", "namespace", name.namespace, "name", name.name, "error", err)
	}
	entry.stale = stale
	return err
}

func (a *Authentications) dropIfUnused(name request, entry *authentication) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	keep := keepUnused
	if entry.err != nil {
		keep = keepUnusedFailed
	}
	if time.Since(entry.usedAt) < keep {
		return false
	}
	delete(a.entries, name)
	if a.perNamespace[name.namespace]--; a.perNamespace[name.namespace] == 0 {
		delete(a.perNamespace, name.namespace)
	}
	return true
}
