package watch_test

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// resting returns an idle subscription whose source has come to rest.
func (f fixture) resting() feed {
	f.SetSample("q", scalers.Sample{Outlook: scalers.Settled})
	s := f.subscribe("q")
	s.Fresh(f.t.Context())
	s.SetIdle(true)
	sleep(time.Minute)
	return s
}

func TestARestingSourceIsReadTwiceAMinuteAndAlwaysAnswers(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		s, before := f.resting(), f.Counts().Requests
		for range 6000 {
			sleep(100 * time.Millisecond)
			r := s.Latest()
			require.NotNil(t, r)
			require.Less(t, time.Since(r.At), 35*time.Second)
		}
		assert.InDelta(t, 19, f.Counts().Requests-before, 1, "in ten minutes")
		f.Set("q", 1)
		synctest.Wait()
		assert.Equal(t, 1, waiting(t, s.Latest()))
	})
}

func TestWhatEndsARest(t *testing.T) {
	for name, end := range map[string]func(fixture, feed){
		"push is lost":            func(f fixture, _ feed) { f.LosePush(io.EOF) },
		"push falls silent":       func(f fixture, _ feed) { f.SilencePush() },
		"KEDA stops streaming":    func(_ fixture, s feed) { s.SetIdle(false) },
		"a polled trigger shares": func(f fixture, _ feed) { f.subscribe("q") },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, pushed, func(t *testing.T, f fixture) {
				s := f.resting()
				sleep(10 * time.Second)
				end(f, s)
				f.SetUnannounced("q", 7)
				sleep(scalers.DefaultMaxAge + 400*time.Millisecond)
				assert.Equal(t, 7, waiting(t, s.heard.Load()))
			})
		})
	}
}

func TestAWakeWhoseReadHangsLeavesNoAnswer(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		s := f.resting()
		sleep(10 * time.Second)
		f.Stall("q")
		f.Set("q", 1)
		synctest.Wait()
		assert.Nil(t, s.Latest(), "the empty sample no longer holds")
	})
}

func TestScheduledWorkIsPolledForBesidePush(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		f.resting()
		f.SetSample("q", scalers.Sample{Outlook: scalers.Unsettled})
		assert.InDelta(t, 66, f.requestsIn(time.Minute), 2)
	})
}

func TestASampleCanSlowTheIdlePoll(t *testing.T) {
	each(t, pushed, func(t *testing.T, f fixture) {
		f.resting()
		f.SetSample("q", scalers.Sample{Outlook: scalers.Unsettled, IdlePoll: 1700 * time.Millisecond})
		assert.InDelta(t, 40, f.requestsIn(time.Minute), 2)
	})
}
