package triggers_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// flow makes ten messages a second pass through the queue, for d.
func (f fixture) flow(total *float64, d time.Duration) {
	for range int(d.Seconds()) {
		*total += 10
		f.SetSample("q", scalers.Sample{Arrived: scalers.Known(*total)})
		sleep(time.Second)
	}
}

func (f fixture) arrivalRate(ref triggers.Ref) float64 {
	f.t.Helper()
	f.value(ref)
	status, err := f.Explain(f.t.Context(), ref)
	require.NoError(f.t, err)
	return status.Decision.ArrivalRate.Value
}

func TestRarePollsSeeArrivals(t *testing.T) {
	for _, keys := range [][]string{{}, {"rates", "true", "targetDrainTime", "60s"}} {
		for _, interval := range []time.Duration{2 * time.Minute, 20 * time.Minute} {
			run(t, nil, func(t *testing.T, f fixture) {
				ref, total := f.ref("a", "q", keys...), 0.0
				f.flow(&total, time.Second)
				f.value(ref)
				for range 3 {
					f.flow(&total, interval)
					assert.InDelta(t, 10, f.arrivalRate(ref), 0.5, "%v every %v", keys, interval)
				}
				assert.LessOrEqual(t, f.Counts().Connects, 2, "once its interval is known, the trigger stays live")
				sleep(2*interval + 15*time.Minute)
				assert.Zero(t, f.Counts().Open)
			})
		}
	}
}

func TestRarePollsOfASlowSourceAreAnswered(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		f.OnRequest(func() { time.Sleep(3900 * time.Millisecond) })
		ref := f.ref("a", "q", "onDemand", "true", "sampleInterval", "12s")
		f.refused(ref, triggers.Unreadable)
		for range 5 {
			sleep(5 * time.Minute)
			assert.Equal(t, 1, f.value(ref))
		}
		f.OnRequest(nil)
		sleep(5 * time.Second)
	})
}

func TestDormantTriggersAreForgottenOrMakeRoom(t *testing.T) {
	run(t, func(_ *triggers.Access, l *triggers.Limits) { l.MaxTriggers = 4 }, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		for round := range 5 {
			for i := range 4 {
				assert.Equal(t, 1, f.value(f.ref(fmt.Sprint("team-", round, i/2), "q", "target", fmt.Sprint(i+1))))
			}
			f.refused(f.ref("late", "q"), triggers.OverLimit)
			sleep(100 * time.Second)
		}
	})
	run(t, func(_ *triggers.Access, l *triggers.Limits) { l.ForgetAfter = time.Minute }, func(t *testing.T, f fixture) {
		ref, total := f.ref("a", "q"), 0.0
		f.flow(&total, time.Second)
		f.value(ref)
		f.flow(&total, 3*time.Minute)
		assert.Zero(t, f.arrivalRate(ref))
	})
}

func TestWhatWasLearnedOutlastsNewCredentialsAndTheirAbsence(t *testing.T) {
	v := &vault{keys: map[string]string{"password": memq.Password}}
	run(t, func(a *triggers.Access, _ *triggers.Limits) { a.Authentications = v }, func(t *testing.T, f fixture) {
		ref, total := f.ref("owner", "q", "password", "", "triggerAuthentication", "login"), 0.0
		f.flow(&total, time.Second)
		f.value(ref)
		f.flow(&total, time.Minute)

		// style is part of the connection and is no secret, like a client's certificate.
		v.set(map[string]string{"password": memq.Password, "style": "batch"})
		total += 1e6 // a new client may count from elsewhere
		f.SetSample("q", scalers.Sample{Arrived: scalers.Known(total)})
		assert.InDelta(t, 10, f.arrivalRate(ref), 0.5)

		v.set(nil)
		f.refused(ref, triggers.Denied)
		v.set(map[string]string{"password": memq.Password})
		assert.InDelta(t, 10, f.arrivalRate(ref), 0.5)
	})
}

func TestASlowParseHoldsUpNoSample(t *testing.T) {
	v := &vault{keys: map[string]string{"password": memq.Password}}
	run(t, func(a *triggers.Access, _ *triggers.Limits) { a.Authentications = v }, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		rotating, other := f.ref("owner", "q", "password", "", "triggerAuthentication", "login"), f.ref("other", "q")
		f.value(rotating)
		f.value(other)

		parsed := make(chan struct{})
		defer close(parsed)
		f.OnParse(func() { <-parsed })
		v.set(map[string]string{"password": memq.Password + "\n"})
		go func() { _, _ = f.Specs(t.Context(), rotating) }()
		f.Set("q", 2)
		sleep(4900 * time.Millisecond)
		assert.EqualValues(t, 2, f.Statuses()[1].Sample.Waiting)
	})
}
