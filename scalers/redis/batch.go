package redis

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var errAbandoned = errors.New("the batch ended before the reply came")

// A batch shares pipelines among readers. Each reader is a coroutine that pauses when
// it asks for replies. What they have asked goes to all servers side by side, and each
// goes on as soon as its own commands have replies.
type batch struct {
	client *client
	ctx    context.Context
	began  time.Time
	// flights are the goroutines that will resume a reader.
	flights sync.WaitGroup

	mu    sync.Mutex // held while a reader runs
	fault error
}

// A reader is one source's part in a batch.
type reader struct {
	*batch
	pause  func(need) bool
	resume func() (need, bool)
	// missing is the replies that it still waits for.
	missing int
}

// A need is what a reader pauses for: replies, or a channel to close.
type need struct {
	commands []*command
	signal   <-chan struct{}
}

// ask returns when each command has its reply or its error.
func (r *reader) ask(commands ...*command) {
	if len(commands) > 0 && !r.pause(need{commands: commands}) {
		fail(commands, errors.Join(errAbandoned, r.fault))
	}
}

// await lets the other readers go on until signal closes or the read's time is up, and
// reports whether it has closed.
func (r *reader) await(signal <-chan struct{}) bool {
	r.pause(need{signal: signal})
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// hurried reports whether half of the read's time has passed. Work that only refines
// a result then stops, as each further round trip could cost the whole result.
func (r *reader) hurried() bool {
	deadline, ok := r.ctx.Deadline()
	return ok && time.Since(r.began) > time.Until(deadline)
}

// run runs reads as one batch, and returns when all have.
func (c *client) run(ctx context.Context, reads ...func(*reader)) {
	b := &batch{client: c, ctx: ctx, began: time.Now()}
	readers := make([]*reader, len(reads))
	for i, read := range reads {
		r := &reader{batch: b}
		var stop func()
		r.resume, stop = iter.Pull(func(pause func(need) bool) {
			r.pause = pause
			read(r)
		})
		defer stop()
		readers[i] = r
	}
	b.advance(readers, nil)
	b.flights.Wait()
}

// advance resumes the readers that are ready, and those whose last reply is among
// replied. Then it sends what they ask for.
func (b *batch) advance(ready []*reader, replied []*command) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var outgoing []*command
	for _, c := range replied {
		if c.next != "" {
			outgoing = append(outgoing, c)
		} else if c.reader.missing--; c.reader.missing == 0 {
			ready = append(ready, c.reader)
		}
	}
	for _, r := range ready {
		n, _ := r.resume()
		r.missing, outgoing = len(n.commands), append(outgoing, n.commands...)
		for _, c := range n.commands {
			c.reader, c.hops = r, 0
		}
		if n.signal != nil {
			b.launch(func() {
				select {
				case <-n.signal:
				case <-b.ctx.Done():
				}
				b.advance([]*reader{r}, nil)
			})
		}
	}
	for address, commands := range b.client.route(outgoing) {
		b.launch(func() { b.client.send(b.ctx, address, commands, func(replied []*command) { b.advance(nil, replied) }) })
	}
}

func (b *batch) launch(flight func()) {
	b.flights.Go(func() {
		if err := scalers.Guard(func() error { flight(); return nil }); err != nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.fault = err
		}
	})
}
