package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// batchSources is the most sources in one batch, as each holds a stack until it ends.
	batchSources = 1000
	// batchGap is how long a batch may hold up the next one.
	batchGap = 100 * time.Millisecond
	// maxHops is the most servers that one command is sent to.
	maxHops = 4
	// silentNode is how long a server may owe replies before we ask whether it still holds their keys.
	silentNode = 1500 * time.Millisecond
)

var errNoMaster = errors.New("no master serves the key's slot")

// A source is a backlog that knows how to read itself.
type source interface {
	scalers.Source
	read(r *reader) (scalers.Sample, error)
}

type client struct {
	data      *nodes
	topology  topology
	listeners *listeners
	tracking  *tracking
	ledgers   ledgers
	// refusals has a *kit.Backoff for each cluster node that has refused the login.
	refusals sync.Map
	// life bounds the work that goes on between reads.
	life context.Context
	end  context.CancelFunc
}

func newClient(data *nodes, t topology) *client {
	c := &client{data: data, topology: t}
	c.life, c.end = context.WithCancel(context.Background())
	c.listeners, c.tracking = newListeners(c), newTracking(c)
	return c
}

// Close implements scalers.Client.
func (c *client) Close() error {
	c.end()
	c.topology.close()
	c.data.close()
	c.listeners.close()
	c.tracking.close()
	return nil
}

// Read implements scalers.Client.
func (c *client) Read(ctx context.Context, s scalers.Source) (scalers.Sample, error) {
	return scalers.ReadOne(ctx, c, s)
}

// ReadBatch implements scalers.Batcher. A source waits only for the servers that hold its keys.
func (c *client) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	if err := c.topology.refresh(ctx); err != nil {
		for i := range sources {
			deliver(i, scalers.Sample{}, err)
		}
		return
	}
	reads := make([]func(*reader), len(sources))
	for i, s := range sources {
		reads[i] = func(r *reader) {
			sample, err := scalers.Guarded(func() (scalers.Sample, error) { return s.(source).read(r) })
			sample.Outlook = cmp.Or(sample.Outlook, outlookOf(s, sample))
			deliver(i, sample, err)
		}
	}
	var batches sync.WaitGroup
	for chunk := range slices.Chunk(reads, batchSources) {
		done := make(chan struct{})
		batches.Go(func() {
			defer close(done)
			c.run(ctx, chunk...)
		})
		select {
		case <-done:
		case <-time.After(batchGap):
		}
	}
	batches.Wait()
}

// outlookOf has a list polled while it fills towards its activation threshold, as so many wakes make the server pause push.
func outlookOf(s scalers.Source, sample scalers.Sample) (outlook scalers.Outlook) {
	if _, isList := s.(tracked); sample.Empty() {
		return scalers.Settled
	} else if isList {
		return scalers.Unsettled
	}
	return outlook
}

// Push implements scalers.Pusher.
func (c *client) Push(s scalers.Source, wake func(), lost func(error)) (stop func(), err error) {
	if s, ok := s.(*stream); ok {
		return c.listeners.add(s, wake, lost)
	}
	return c.tracking.add(s.(tracked).probes(), wake, lost)
}

// HeardUntil implements scalers.Confirmer.
func (c *client) HeardUntil() time.Time {
	return slices.MinFunc([]time.Time{c.tracking.heardUntil(), c.listeners.heardUntil()}, time.Time.Compare)
}

// route sorts commands by the server that gets them next, or "" where there is none.
func (c *client) route(commands []*command) map[string][]*command {
	routes := map[string][]*command{}
	for _, cmd := range commands {
		if cmd.next == "" {
			cmd.next = c.topology.locate(cmd.key)
		}
		routes[cmd.next], cmd.next = append(routes[cmd.next], cmd), ""
	}
	return routes
}

// send is nodes.send, and also marks the commands that must go again: those that a
// cluster redirects, once those whose socket turns out to be dead, and those whose dead server has been replaced.
func (c *client) send(ctx context.Context, address string, commands []*command, replied func([]*command)) {
	// Each node of a cluster has its own users, so only the one that gave the slots can refuse the login for all.
	slots, clustered := c.topology.(*cluster)
	confined := clustered && slots.latest.Load().from != address
	var err error
	if address == "" {
		err = errNoMaster
	} else if refusal, ok := c.refusals.Load(address); ok && confined {
		err = refusal.(*kit.Backoff).Err()
	}
	if err != nil {
		c.topology.doubt() // the slots may move
		replied(fail(commands, err))
		return
	}
	attempt, stop := c.whileHolding(ctx, address, commands)
	defer stop()
	recheck := sync.OnceValue(func() error { return c.topology.recheck(ctx) })
	replaced := func(key string) bool { return recheck() == nil && c.topology.locate(key) != address }
	c.data.send(attempt, address, commands, func(commands []*command) {
		for _, cmd := range commands {
			cmd.hops++
			if !answered(cmd) {
				c.topology.doubt()
				if ctx.Err() == nil && (cmd.hops == 1 || cmd.hops < maxHops && replaced(cmd.key)) {
					cmd.next = c.topology.locate(cmd.key)
				}
			} else if to, ok := c.redirect(cmd, address); ok && cmd.hops < maxHops {
				cmd.next = to
			} else if confined && errors.Is(cmd.err, scalers.ErrLogin) {
				cmd.err = fmt.Errorf("node %s: %w", address, kit.Confine(cmd.err))
				refusal, _ := c.refusals.LoadOrStore(address, &kit.Backoff{First: kit.LongestPause})
				refusal.(*kit.Backoff).Refused(cmd.err)
			}
		}
		replied(commands)
	})
}

// whileHolding returns a context that ends early if the server stays silent and another has
// taken over some of the keys. A frozen master sends no redirection.
func (c *client) whileHolding(ctx context.Context, address string, commands []*command) (context.Context, func()) {
	attempt, cancel := context.WithCancel(ctx)
	var keys []string
	for _, cmd := range commands {
		if cmd.hops == 0 {
			keys = append(keys, cmd.key)
		}
	}
	check := time.AfterFunc(silentNode, func() {
		// The new map may come only after refresh has stopped waiting for it.
		for c.topology.doubt(); attempt.Err() == nil; kit.Sleep(attempt, leastAge) {
			if c.topology.refresh(attempt) == nil && slices.ContainsFunc(keys, func(key string) bool { return c.topology.locate(key) != address }) {
				cancel()
			}
		}
	})
	return attempt, func() { check.Stop(); cancel() }
}

// redirect returns the server that should get cmd next, if from has named one.
func (c *client) redirect(cmd *command, from string) (string, bool) {
	if cmd.err == nil {
		return "", false
	}
	to, ask, ok := redirection(cmd.err, from)
	if _, clustered := c.topology.(*cluster); ok && !clustered {
		cmd.err = fmt.Errorf("the server is a cluster node, so use redis-cluster or redis-cluster-streams: %w", cmd.err)
		return "", false
	}
	if ok && !ask || hasCode(cmd.err, "CLUSTERDOWN") {
		c.topology.doubt()
	}
	cmd.asking = ask
	return to, ok
}
