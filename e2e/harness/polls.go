package harness

import (
	"fmt"
	"sync"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/require"
)

// PollInterval is how often an HPA asks about a trigger.
const PollInterval = 15 * time.Second

// A Poll is the outcome of one evaluation.
type Poll struct {
	Took time.Duration
	Err  error
}

// Refs returns n triggers, each of an object of its own.
func Refs(prefix string, n int, metadata func(i int) map[string]string) (refs []*pb.ScaledObjectRef) {
	for i := range n {
		refs = append(refs, Ref(fmt.Sprint(prefix, "-", i), metadata(i)))
	}
	return refs
}

// PollAll evaluates each trigger once, starting them evenly over spread, and returns
// after interval. A value other than want is a failure.
func (c *Client) PollAll(t testing.TB, refs []*pb.ScaledObjectRef, want float64, spread, interval time.Duration) []Poll {
	polls, began := make([]Poll, len(refs)), time.Now()
	var callers sync.WaitGroup
	for i, ref := range refs {
		time.Sleep(time.Until(began.Add(spread * time.Duration(i) / time.Duration(len(refs)))))
		callers.Go(func() {
			asked := time.Now()
			answer, err := c.Evaluate(t.Context(), ref)
			if err == nil && answer.Value != want {
				err = fmt.Errorf("got %+v", answer)
			}
			polls[i] = Poll{Took: time.Since(asked), Err: err}
		})
	}
	callers.Wait()
	time.Sleep(time.Until(began.Add(interval)))
	return polls
}

// Failures logs the polls' figures, and returns an error if any failed.
func Failures(t testing.TB, what string, polls []Poll) (err error) {
	t.Helper()
	failed, slowest := 0, time.Duration(0)
	for _, poll := range polls {
		if slowest = max(slowest, poll.Took); poll.Err != nil {
			failed++
			err = fmt.Errorf("%d of %d polls failed, such as: %w", failed, len(polls), poll.Err)
		}
	}
	t.Logf("%s: %d of %d polls failed; the slowest took %v", what, failed, len(polls), slowest.Round(time.Millisecond))
	return err
}

// Settles polls the triggers each [PollInterval] until two rounds in a row have no failure.
func (c *Client) Settles(t testing.TB, refs []*pb.ScaledObjectRef, want float64, spread time.Duration) {
	t.Helper()
	Eventually(t, "rounds without a failure", func() error {
		if err := Failures(t, "a round", c.PollAll(t, refs, want, spread, PollInterval)); err != nil {
			return err
		}
		return Failures(t, "the next", c.PollAll(t, refs, want, spread, 0))
	})
}

// Neighbours is one quick trigger beside many that turn slow. All have the value 1.
type Neighbours struct {
	// Round returns new triggers, the quick one last, and the means to make all the
	// others slow until undo is called.
	Round func(attempt int) (refs []*pb.ScaledObjectRef, slow func() (undo func()))
	// Check runs all the while that they are slow.
	Check func() error
}

// AnswersBeside checks that no poll of the quick trigger fails: not when the others all
// turn slow in the moment before it, nor while they stay so. A call has a fixed time, which
// a stall of the machine can use up, so it tries again with new triggers.
func (c *Client) AnswersBeside(t testing.TB, n Neighbours) {
	t.Helper()
	const (
		moment   = 100 * time.Millisecond
		interval = 6 * time.Second // a sample has expired by then
	)
	attempt := 0
	Eventually(t, "the quick trigger to answer every poll", func() error {
		attempt++
		refs, slow := n.Round(attempt)
		if err := Failures(t, "all quick", c.PollAll(t, refs, 1, interval, 0)); err != nil {
			return err
		}
		time.Sleep(interval)
		defer slow()()
		quick, done := make([]Poll, 0, 4), make(chan struct{})
		go func() {
			defer close(done)
			for _, spread := range []time.Duration{moment, moment, interval, moment} {
				polls := c.PollAll(t, refs, 1, spread, spread+interval)
				if quick = append(quick, polls[len(refs)-1]); polls[0].Err == nil {
					t.Error("a slow trigger answered, so this shows nothing")
				}
			}
		}()
		defer func() { <-done }()
		for {
			select {
			case <-done:
				return Failures(t, fmt.Sprintf("the quick one beside %d", len(refs)-1), quick)
			case <-time.After(pollInterval):
				require.NoError(t, n.Check())
			}
		}
	})
}
