package plugins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// confirmWithin is how long a plugin has for the first message of a Watch.
	confirmWithin = 2 * time.Second
	// linger keeps a stream open after its last waiter, as a queue that has drained is soon idle again.
	linger = 30 * time.Second
	// mostRecent bounds the messages that are kept for sources that were being read when they came.
	mostRecent = 256
)

// A waiter is one call of Push.
type waiter struct {
	*source
	wake func()
	lost func(error)
}

// waiters lists each waiter under anyKey, and under the name and value of each of its keys,
// so that a busy queue's messages cost no pass over all the idle ones.
type waiters map[[2]string]map[*waiter]bool

var anyKey [2]string

func (w *waiter) places() [][2]string {
	places := [][2]string{anyKey}
	for name, value := range w.keys {
		places = append(places, [2]string{name, value})
	}
	return places
}

func (all waiters) add(w *waiter) {
	for _, place := range w.places() {
		if all[place] == nil {
			all[place] = map[*waiter]bool{}
		}
		all[place][w] = true
	}
}

func (all waiters) remove(w *waiter) {
	for _, place := range w.places() {
		if delete(all[place], w); len(all[place]) == 0 {
			delete(all, place)
		}
	}
}

// candidates returns the shortest list that holds all who match.
func (all waiters) candidates(up wakeUp) map[*waiter]bool {
	shortest := all[anyKey]
	for name, value := range up.keys {
		if listed := all[[2]string{name, value}]; len(listed) < len(shortest) {
			shortest = listed
		}
	}
	return shortest
}

// A watch is the one stream that serves all idle sources of a connection. Its client's mutex guards it.
type watch struct {
	cancel context.CancelFunc
	unused *time.Timer
	// recent is the last messages, oldest first.
	recent []wakeUp
}

type wakeUp struct {
	keys map[string]string
	at   time.Time
}

func (w wakeUp) matches(s *source) bool {
	for name, value := range w.keys {
		if s.keys[name] != value {
			return false
		}
	}
	return true
}

// Push implements scalers.Pusher.
func (c *client) Push(from scalers.Source, wake func(), lost func(error)) (stop func(), err error) {
	if err := c.unwatchable.Err(); err != nil {
		return nil, err
	}
	w := &waiter{from.(*source), wake, lost}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watch == nil {
		c.startWatch()
	}
	// Work that arrived since the source's last read began may have been announced before it waited.
	if slices.ContainsFunc(c.watch.recent, func(up wakeUp) bool { return up.at.UnixNano() > w.readAt.Load() && up.matches(w.source) }) {
		go wake()
	}
	c.waiters.add(w)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.waiters.remove(w); len(c.waiters) == 0 && c.watch != nil {
			c.watch.unused.Reset(linger)
		}
	}, nil
}

func (c *client) startWatch() {
	ctx, cancel := context.WithCancel(context.Background())
	w := &watch{cancel: cancel}
	w.unused = time.AfterFunc(linger, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.watch == w && len(c.waiters) == 0 {
			c.endWatch()
		}
	})
	c.watch = w
	go func() {
		err := c.listen(ctx, c.keys, func(keys map[string]string) {
			for _, woken := range c.announce(w, wakeUp{keys, time.Now()}) {
				woken.wake()
			}
		})
		if errors.Is(err, scalers.ErrNoPush) {
			c.unwatchable.Refused(err)
		}
		for _, left := range c.abandon(w) {
			left.lost(err)
		}
	}()
}

// announce returns the waiters that a message is for.
func (c *client) announce(w *watch, up wakeUp) (woken []*waiter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.recent = append(w.recent[max(len(w.recent)-mostRecent, 0):], up)
	for waiter := range c.waiters.candidates(up) {
		if up.matches(waiter.source) {
			woken = append(woken, waiter)
		}
	}
	return woken
}

// abandon ends a stream that has failed, and returns those who relied on it.
func (c *client) abandon(w *watch) []*waiter {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watch != w {
		return nil
	}
	c.endWatch()
	defer clear(c.waiters)
	return slices.Collect(maps.Keys(c.waiters[anyKey]))
}

func (c *client) endWatch() {
	if c.watch != nil {
		c.watch.cancel()
		c.watch.unused.Stop()
		c.watch = nil
	}
}

var errNoWatch = errors.New("has no Watch")

// listen passes on the keys of each message of a Watch, and returns why there are no more.
func (p *plugin) listen(ctx context.Context, connection map[string]string, announce func(map[string]string)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silent := time.AfterFunc(confirmWithin, func() { cancel(p.errorf("sent no first message on Watch within %v", confirmWithin)) })
	defer silent.Stop()
	p.calls.Add(1)
	stream, err := p.api.Watch(ctx, &pb.WatchRequest{Connection: connection})
	confirmed := false
	for err == nil {
		var message *pb.WatchResponse
		if message, err = stream.Recv(); err == nil {
			confirmed = true
			silent.Stop()
			announce(message.GetKeys())
		}
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case status.Code(err) == codes.Unimplemented:
		err = p.errorf("%w", errNoWatch)
	case errors.Is(err, io.EOF):
		err = p.errorf("ended its Watch")
	case status.Code(err) == codes.Unavailable:
		return p.callError(err)
	default:
		err = p.callError(err)
	}
	if !confirmed { // the broker may have refused the plugin, and would again
		return fmt.Errorf("%w: %w", scalers.ErrNoPush, err)
	}
	return err
}
