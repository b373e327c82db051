package redis

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A topology knows which server holds a key.
type topology interface {
	// refresh comes before each use of locate. It does I/O only when that is due.
	refresh(ctx context.Context) error
	// recheck is refresh for a read that has no use for what is known, and so waits for the answer.
	recheck(ctx context.Context) error
	// locate returns the address of the key's master, or "" if it has none.
	locate(key string) string
	// doubt says that locate was wrong, or led to a server that is down.
	doubt()
	close()
}

// single is the address of a server that holds every key.
type single string

func (single) refresh(context.Context) error { return nil }
func (single) recheck(context.Context) error { return nil }
func (s single) locate(string) string        { return string(s) }
func (single) doubt()                        {}
func (single) close()                        {}

// A directory keeps the latest answer to a question that any of several servers
// can answer: where the master is, or who holds which slots.
type directory[T any] struct {
	servers *nodes
	args    []any
	parse   func(reply *command, from string) (T, error)

	asking  kit.Shared[*listing[T]]
	latest  atomic.Pointer[listing[T]]
	doubted atomic.Bool
}

type listing[T any] struct {
	value T
	from  string
	at    time.Time
}

// leastAge spaces out the questions that doubts cause.
const leastAge = 200 * time.Millisecond

func (d *directory[T]) doubt() { d.doubted.Store(true) }

func (d *directory[T]) due(maxAge time.Duration) bool {
	if d.doubted.Load() {
		maxAge = leastAge
	}
	latest := d.latest.Load()
	return latest == nil || time.Since(latest.at) > maxAge
}

// update asks again, or joins a search that is under way. The search goes on if ctx
// ends, so that a slow one serves a later read.
func (d *directory[T]) update(ctx context.Context, addresses []string) error {
	search := d.asking.Refresh(0, func() (*listing[T], error) { return d.search(addresses) })
	_, err := search.Wait(ctx)
	if !search.Finished() && errors.Is(search.PreviousErr, scalers.ErrLogin) {
		return search.PreviousErr
	}
	return err
}

// search asks the servers, starting with the one that answered last time.
func (d *directory[T]) search(addresses []string) (*listing[T], error) {
	ctx, cancel := context.WithTimeout(context.Background(), scalers.LoginTimeout)
	defer cancel()
	if latest := d.latest.Load(); latest != nil {
		others := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == latest.from })
		addresses = append([]string{latest.from}, others...)
	}
	answer, err := kit.FirstAddress(ctx, addresses, d.ask, nil)
	if err == nil {
		d.doubted.Store(false)
		d.latest.Store(answer)
	}
	return answer, err
}

func (d *directory[T]) ask(ctx context.Context, address string) (answer *listing[T], err error) {
	question := &command{args: d.args}
	// The first try may meet a socket that closed while idle.
	for try := 0; try == 0 || try == 1 && !answered(question) && ctx.Err() == nil; try++ {
		d.servers.send(ctx, address, []*command{question}, func([]*command) {
			if err = question.err; err == nil {
				answer = &listing[T]{from: address, at: question.at}
				answer.value, err = d.parse(question, address)
			}
		})
	}
	return answer, err
}
