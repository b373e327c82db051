package faults

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A checker judges every observation of a run, and fails the test on violations.
type checker struct {
	t     *testing.T
	began time.Time
	machine

	mu          sync.Mutex
	waiting     []observation
	counts      [verdicts]int
	slowest     time.Duration
	lastPrinted map[string]time.Time // by subject
}

func newChecker(t *testing.T) *checker {
	return &checker{t: t, began: time.Now(), lastPrinted: map[string]time.Time{}}
}

// printf prints at once, which t.Log does only with -v.
func (c *checker) printf(format string, args ...any) {
	fmt.Printf("%s  %s\n", c.clock(time.Now()), fmt.Sprintf(format, args...))
}

func (c *checker) clock(at time.Time) string {
	return fmt.Sprintf("%7.1fs", at.Sub(c.began).Seconds())
}

func (c *checker) record(o observation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, o)
}

// keepJudging judges observations once the witnesses have had time to report on them.
func (c *checker) keepJudging(ctx context.Context) {
	for nextSummary := time.Now().Add(time.Minute); kit.Sleep(ctx, time.Second); {
		c.judgeBefore(time.Now().Add(-5 * time.Second))
		if time.Now().After(nextSummary) {
			c.summarize()
			nextSummary = time.Now().Add(time.Minute)
		}
	}
	c.judgeBefore(time.Now())
	c.summarize()
}

func (c *checker) judgeBefore(limit time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; len(c.waiting) > 0 && c.waiting[0].end.Before(limit); c.waiting = c.waiting[1:] {
		o := c.waiting[0]
		verdict, complaint := judge(o, &c.starved)
		c.counts[verdict]++
		c.slowest = max(c.slowest, o.end.Sub(o.start))
		if verdict == violation && o.start.Sub(c.lastPrinted[o.name]) > recovery {
			c.lastPrinted[o.name] = o.start
			c.printf("VIOLATION at%s: %s: %s %s", c.clock(o.start), o.name, o.call, complaint)
			c.t.Fail()
		}
	}
}

func (c *checker) summarize() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.printf("%d right, %d violations; errors or delays: %d in faults, %d over a doubtful zero, %d with the broker unwell, %d with the machine starved (%.0f%% of the time); slowest call %s",
		c.counts[right], c.counts[violation], c.counts[duringFault], c.counts[zeroDoubted], c.counts[brokerUnwell], c.counts[machineStarved],
		c.percentStarved(), c.slowest.Round(time.Millisecond))
}

// background runs work until the returned function is called or the test ends.
func background(t *testing.T, work ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, f := range work {
		running.Go(func() { f(ctx) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
