package observe

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// listEvery is how often the objects are looked through for those that are due.
	listEvery = time.Second
	// looksAtOnce lets first reads share batches, and leaves the server's time to the live triggers.
	looksAtOnce = 64
)

// Secrets is the credentials that the admin has granted. Each call answers from memory after its first.
type Secrets interface {
	Spec(ctx context.Context, namespace, name string, cluster bool) (string, error)
	Variables(ctx context.Context, namespace, object string, names []string) (map[string]string, error)
}

// Config is what an Observer works with.
type Config struct {
	Scalers []scalers.Scaler
	List    func() ([]kube.Scalable, error)
	Secrets Secrets
	// Registry is the observer's own, so that it shares no client or limit with the live triggers.
	Registry  *triggers.Registry
	DrainTime time.Duration
	Log       *slog.Logger
}

// An Observer follows the objects.
type Observer struct {
	Config
	mu      sync.Mutex
	objects map[[3]string]*followed
	err     error
}

// followed is one object. While it is busy, only its look touches the conversion and the tally.
type followed struct {
	conversion conversion
	tally      tally

	busy  bool
	dueAt time.Time
	// latest is nil until the first look, and for an object with no trigger of our types.
	latest *Object
}

// New returns an Observer that knows nothing until Run is called.
func New(config Config) *Observer {
	return &Observer{Config: config, objects: map[[3]string]*followed{}}
}

// Run looks at each object as often as KEDA does, until ctx ends.
func (o *Observer) Run(ctx context.Context) {
	var looks sync.WaitGroup
	defer looks.Wait()
	room := semaphore.NewWeighted(looksAtOnce)
	for ok := true; ok; ok = kit.Sleep(ctx, listEvery) {
		for f, scalable := range o.due() {
			if room.Acquire(ctx, 1) != nil {
				return
			}
			looks.Go(func() {
				defer room.Release(1)
				began := time.Now()
				latest, err := scalers.Guarded(func() (*Object, error) { return o.look(ctx, f, scalable), nil })
				if err != nil {
					o.Log.Error("observing an object failed", "namespace", scalable.Namespace, "name", scalable.Name, "error", err)
				}
				o.mu.Lock()
				defer o.mu.Unlock()
				f.latest, f.busy, f.dueAt = latest, false, began.Add(f.conversion.interval())
			})
		}
	}
}

// due takes in the objects as they now are, and returns those to look at.
func (o *Observer) due() map[*followed]kube.Scalable {
	listed, err := o.List()
	o.mu.Lock()
	defer o.mu.Unlock()
	due, kept := map[*followed]kube.Scalable{}, o.objects
	if o.err = err; err == nil { // otherwise an object that is missing may still exist
		kept = make(map[[3]string]*followed, len(listed))
	}
	for _, scalable := range listed {
		id := [3]string{scalable.Namespace, scalable.Name, scalable.Kind}
		f := o.objects[id]
		if f == nil {
			f = &followed{}
		}
		if kept[id] = f; !f.busy && !time.Now().Before(f.dueAt) {
			due[f], f.busy = scalable, true
		}
	}
	o.objects = kept
	return due
}

// Report returns the objects by namespace and name.
func (o *Observer) Report() Report {
	r := Report{DrainSeconds: o.DrainTime.Seconds(), Objects: []Object{}}
	o.mu.Lock()
	if o.err != nil {
		r.Error = o.err.Error()
	}
	for _, f := range o.objects {
		if f.latest != nil {
			r.Objects = append(r.Objects, *f.latest)
		}
	}
	o.mu.Unlock()
	slices.SortFunc(r.Objects, func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return r
}
