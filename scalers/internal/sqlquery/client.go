package sqlquery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// queueLength is the most reads that run or wait in one client.
	queueLength = 1024
	// deadlineMargin is how much sooner the database's deadline falls than ours, so
	// that its answer can say why the read failed.
	deadlineMargin = 200 * time.Millisecond
	// limitStep rounds a limit, so that a session seldom has to be told a new one.
	limitStep = 100 * time.Millisecond
	// silenceTimeout is how long after its queries' limits a session counts as lost.
	silenceTimeout = scalers.DefaultTimeout
)

var errClosed = errors.New("the client is closed")

// A client runs reads on a pool of sessions. Runs and logins belong to the client and
// not to a read, so a read that times out closes no socket.
type client struct {
	database Database
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu    sync.Mutex
	queue queue
	pool
}

// Open logs in and returns a client.
func Open(ctx context.Context, database Database) (scalers.Client, error) {
	first, err := connect(ctx, database)
	if err != nil {
		return nil, err
	}
	c := &client{database: database, pool: pool{open: 1}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(first)
	c.workers.Go(c.sweep)
	return c, nil
}

func (c *client) Close() error {
	c.mu.Lock()
	c.cancel()
	c.failWaiting(errClosed)
	c.discardIdle()
	c.dispatch()
	c.mu.Unlock()
	c.workers.Wait()
	return nil
}

// MaxReads implements scalers.Limited. The reads wait here and not in the server,
// which could only cancel a slow one. That costs PostgreSQL a new connection, and
// MySQL's KILL can reach the wrong server through a load balancer. A time slice has
// the database stop the query by itself.
func (*client) MaxReads() int { return queueLength }

func (c *client) Read(ctx context.Context, from scalers.Source) (scalers.Sample, error) {
	s := from.(*source)
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	j := &job{ctx: ctx, source: s, done: make(chan Result, 1), plan: s.plan()}
	c.mu.Lock()
	c.enqueue(j)
	c.dispatch()
	c.mu.Unlock()

	select {
	case result := <-j.done:
		return result.sample()
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch waited := c.queue.remove(j); {
	case waited && j.overruns > 0:
		return scalers.Sample{}, fmt.Errorf("the query is slow or waits for a lock, and others like it hold their share of the connections: %w", ctx.Err())
	case waited:
		return scalers.Sample{}, fmt.Errorf("waiting for a connection: %w", ctx.Err())
	}
	return scalers.Sample{}, ctx.Err()
}

// enqueue, like each method below but limit and run, needs c.mu.
func (c *client) enqueue(j *job) {
	if c.ctx.Err() != nil {
		j.done <- Result{Err: errClosed}
	} else if j.ctx.Err() == nil {
		c.queue.add(j)
	}
}

func (c *client) failWaiting(err error) {
	for _, j := range c.queue.waiting {
		j.done <- Result{Err: err}
	}
	c.queue.waiting = nil
}

// dispatch follows every change to the queue or the pool.
func (c *client) dispatch() {
	c.shrink()
	for len(c.idle) > 0 {
		jobs, l := c.queue.take(c.capacity())
		if jobs == nil {
			break
		}
		conn := c.acquire()
		c.workers.Go(func() { c.run(conn, jobs, l) })
	}
	c.replenish()
}

// limit returns the time after which the database is to stop the job's query.
func (c *client) limit(j *job, l lane, roundTrip time.Duration) time.Duration {
	switch deadline, _ := j.ctx.Deadline(); {
	case !l.sliced():
		left := time.Until(deadline)
		return max(left-deadlineMargin-roundTrip, left/2, limitStep).Round(limitStep)
	case !c.database.Pipelines && roundTrip > timeSlices[0]:
		return max(j.slice, timeSlices[1]) // the shortest would save less than changing to it costs
	}
	return j.slice
}

func (c *client) run(conn *connection, jobs []*job, l lane) {
	queries, allowed := make([]Query, len(jobs)), silenceTimeout
	for i, j := range jobs {
		queries[i] = Query{Text: j.source.query, Limit: c.limit(j, l, conn.RoundTrip())}
		allowed += queries[i].Limit
	}
	ctx, cancel := context.WithTimeout(c.ctx, allowed)
	defer cancel()
	if !l.sliced() {
		// Only the end of its session stops a long query before its limit.
		defer context.AfterFunc(jobs[0].ctx, func() {
			if errors.Is(jobs[0].ctx.Err(), context.Canceled) {
				cancel()
			}
		})()
	}
	// A reply that is overdue may mean that every socket is dead, as after a firewall has lost its
	// table. Each idle one would cost another read its whole time, so they go before that is sure.
	// The database has stopped the query by then, so its place in the lane is free too.
	leaveLane := sync.OnceFunc(func() { c.queue.running[l]-- })
	overdue := time.AfterFunc(max(allowed-silenceTimeout+2*(conn.RoundTrip()+deadlineMargin), silenceTimeout), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		leaveLane()
		c.discardIdle()
		c.dispatch()
	})
	results, err := conn.run(ctx, queries)
	overdue.Stop()

	c.mu.Lock()
	defer c.mu.Unlock()
	leaveLane()
	for i, j := range jobs {
		switch {
		case i < len(results):
			c.finish(j, l, queries[i].Limit, results[i])
		case i == len(results) && !conn.mayBeStale(err):
			j.done <- Result{Err: err}
		default:
			c.enqueue(j)
		}
	}
	if err == nil {
		c.release(conn)
	} else if c.discard(conn); errors.Is(ctx.Err(), context.DeadlineExceeded) && len(results) < len(jobs) {
		jobs[len(results)].source.record(Result{Stopped: true}, allowed)
		c.discardIdle()
	}
	c.dispatch()
}

// finish hands over a result, or queues the job again if its time slice was too short.
func (c *client) finish(j *job, l lane, limit time.Duration, result Result) {
	j.source.record(result, limit)
	if result.Stopped {
		c.queue.recoveries = 0
	} else if j.overruns > 0 {
		c.queue.recoveries++
	}
	switch {
	case !result.Stopped:
		j.done <- result
	case !l.sliced():
		j.done <- Result{Err: fmt.Errorf("the query was stopped at its deadline, after %v; make it faster or raise timeout", limit)}
	default:
		if j.plan = j.source.plan(); j.slice < limit {
			j.slice = 0 // this read has had the longest
		}
		c.enqueue(j)
	}
}
