package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

const (
	// pageSize bounds how many whole objects are in memory while listing.
	pageSize = 250
	// trustFor is how long a mirror answers after it last heard from the API.
	trustFor = 30 * time.Second
	// watchFor is how long one watch lasts. A quiet watch looks the same as a dead one,
	// so only the API's answer to a new one shows that it is there.
	watchFor = 12 * time.Second
)

// A mirror keeps a small summary of every object of one resource, by one watch.
// An informer would hold whole objects, at least while it lists.
type mirror[T any] struct {
	resource  schema.GroupVersionResource
	client    dynamic.ResourceInterface
	summarize func(*unstructured.Unstructured) T

	// tried closes when the first listing has been stored or has failed.
	tried     chan struct{}
	markTried func()

	mu      sync.RWMutex
	objects map[objectName]T
	heardAt time.Time
	// failure is that of the last listing.
	failure error
}

// newMirror takes an empty namespace for all.
func newMirror[T any](client dynamic.Interface, namespace string, resource schema.GroupVersionResource, summarize func(*unstructured.Unstructured) T) *mirror[T] {
	m := &mirror[T]{resource: resource, client: client.Resource(resource).Namespace(namespace), summarize: summarize, tried: make(chan struct{})}
	m.markTried = sync.OnceFunc(func() { close(m.tried) })
	return m
}

// run lists and watches until ctx ends.
func (m *mirror[T]) run(ctx context.Context, log *slog.Logger) {
	defer m.markTried()
	logger := logr.FromSlogHandler(log.Handler())
	cache.NewReflectorWithOptions(m, nil, m, cache.ReflectorOptions{
		Name:            m.resource.Resource,
		TypeDescription: m.resource.GroupResource().String(),
		Logger:          &logger,
		Backoff:         &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 8 * time.Second},
	}).RunWithContext(logr.NewContext(ctx, logger))
}

func (m *mirror[T]) get(name objectName) (value T, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if time.Since(m.heardAt) > trustFor {
		return value, false
	}
	value, ok = m.objects[name]
	return value, ok
}

// each yields every object, unless the mirror is out of date.
func (m *mirror[T]) each(f func(T)) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if time.Since(m.heardAt) > trustFor {
		return fmt.Errorf("listing %s: %w", m.resource.Resource, cmp.Or(m.failure, errUnreachable))
	}
	for _, value := range m.objects {
		f(value)
	}
	return nil
}

// summaries is a whole listing, which passes through the reflector as one item.
type summaries[T any] struct {
	metav1.TypeMeta
	objects map[objectName]T
}

// DeepCopyObject implements runtime.Object. The reflector never changes a listing.
func (s *summaries[T]) DeepCopyObject() runtime.Object { return s }

// ListWithContext implements cache.ListerWithContext, a page at a time.
func (m *mirror[T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &summaries[T]{objects: map[objectName]T{}}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		listing, cancel := context.WithTimeout(ctx, trustFor)
		page, err := m.client.List(listing, options)
		cancel()
		m.mu.Lock()
		m.failure = err
		m.mu.Unlock()
		if err != nil {
			m.markTried()
			return nil, err
		}
		for i := range page.Items {
			all.objects[nameOf(&page.Items[i])] = m.summarize(&page.Items[i])
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return &metav1.List{
				ListMeta: metav1.ListMeta{ResourceVersion: page.GetResourceVersion()},
				Items:    []runtime.RawExtension{{Object: all}},
			}, nil
		}
	}
}

// WatchWithContext implements cache.WatcherWithContext.
func (m *mirror[T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.TimeoutSeconds = new(int64(watchFor.Seconds()))
	// This ends a watch that a frozen API would leave open.
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(2*watchFor, cancel)
	watcher, err := m.client.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	// After a timeout or a closed connection, client-go returns an empty watch and no error.
	if reflect.TypeOf(watcher) == reflect.TypeOf(watch.NewEmptyWatch()) {
		return nil, errors.New("the Kubernetes API did not answer")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heardAt = time.Now()
	return watcher, nil
}

// IsWatchListSemanticsUnSupported makes the reflector use ListWithContext.
func (m *mirror[T]) IsWatchListSemanticsUnSupported() bool { return true }

// List implements cache.Lister.
func (m *mirror[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return m.ListWithContext(context.Background(), options)
}

// Watch implements cache.Watcher.
func (m *mirror[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return m.WatchWithContext(context.Background(), options)
}

// Replace implements cache.ReflectorStore.
func (m *mirror[T]) Replace(items []any, _ string) error {
	defer m.markTried()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects, m.heardAt = items[0].(*summaries[T]).objects, time.Now()
	return nil
}

// Add implements cache.ReflectorStore.
func (m *mirror[T]) Add(item any) error {
	object := item.(*unstructured.Unstructured)
	summary := m.summarize(object)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[nameOf(object)] = summary
	return nil
}

// Update implements cache.ReflectorStore.
func (m *mirror[T]) Update(item any) error { return m.Add(item) }

// Delete implements cache.ReflectorStore.
func (m *mirror[T]) Delete(item any) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, nameOf(item.(*unstructured.Unstructured)))
	return nil
}

// Resync implements cache.ReflectorStore.
func (m *mirror[T]) Resync() error { return nil }

func nameOf(object *unstructured.Unstructured) objectName {
	return objectName{object.GetNamespace(), object.GetName()}
}
