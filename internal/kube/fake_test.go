package kube

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

// A fakeAPI is an API server in memory, so that tests can use a fake clock.
// e2e/admin runs the same code against a real one.
type fakeAPI struct {
	t        *testing.T
	mu       sync.Mutex
	objects  map[string]map[string]*unstructured.Unstructured // by resource, then namespace/name
	watchers map[string]*watch.RaceFreeFakeWatcher
	requests map[string]int
	err      error
}

func newFakeAPI(t *testing.T) *fakeAPI {
	return &fakeAPI{
		t: t, objects: map[string]map[string]*unstructured.Unstructured{},
		watchers: map[string]*watch.RaceFreeFakeWatcher{}, requests: map[string]int{},
	}
}

func (f *fakeAPI) put(resource, namespace, name, body string) {
	object := &unstructured.Unstructured{}
	require.NoError(f.t, yaml.Unmarshal([]byte(body), &object.Object))
	object.SetNamespace(namespace)
	object.SetName(name)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.objects[resource] == nil {
		f.objects[resource] = map[string]*unstructured.Unstructured{}
	}
	f.objects[resource][namespace+"/"+name] = object
	if watcher := f.watchers[resource]; watcher != nil {
		watcher.Modify(object)
	}
}

func (f *fakeAPI) remove(resource, namespace, name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if watcher := f.watchers[resource]; watcher != nil {
		watcher.Delete(f.objects[resource][namespace+"/"+name])
	}
	delete(f.objects[resource], namespace+"/"+name)
}

// fail ends all watches, and makes every request return err.
func (f *fakeAPI) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
	for _, watcher := range f.watchers {
		watcher.Stop()
	}
}

func (f *fakeAPI) count(request string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests[request]
}

func (f *fakeAPI) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return fakeResource{api: f, resource: resource.Resource}
}

// A fakeResource panics on any request but get, list and watch.
type fakeResource struct {
	dynamic.ResourceInterface
	api                 *fakeAPI
	resource, namespace string
}

func (r fakeResource) Namespace(namespace string) dynamic.ResourceInterface {
	r.namespace = namespace
	return r
}

func (r fakeResource) begin(verb string) (unlock func()) {
	r.api.mu.Lock()
	r.api.requests[verb+" "+r.resource]++
	return r.api.mu.Unlock
}

func (r fakeResource) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	defer r.begin("get")()
	object := r.api.objects[r.resource][r.namespace+"/"+name]
	if object == nil && r.api.err == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: r.resource}, name)
	}
	return object, r.api.err
}

func (r fakeResource) List(_ context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	defer r.begin("list")()
	objects, list := r.api.objects[r.resource], &unstructured.UnstructuredList{}
	from, _ := strconv.Atoi(options.Continue)
	names := slices.Sorted(maps.Keys(objects))[from:]
	if limit := int(options.Limit); len(names) > limit {
		names = names[:limit]
		list.SetContinue(strconv.Itoa(from + limit))
	}
	for _, name := range names {
		list.Items = append(list.Items, *objects[name])
	}
	return list, r.api.err
}

func (r fakeResource) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	defer r.begin("watch")()
	if r.api.err != nil {
		return nil, r.api.err
	}
	r.api.watchers[r.resource] = watch.NewRaceFreeFake()
	time.AfterFunc(time.Duration(*options.TimeoutSeconds)*time.Second, r.api.watchers[r.resource].Stop)
	return r.api.watchers[r.resource], nil
}
