package triggers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type fixture struct {
	*memq.Broker
	*triggers.Registry
	t   *testing.T
	log *bytes.Buffer
}

type setup func(*triggers.Access, *triggers.Limits)

// run runs a test on a fake clock.
func run(t *testing.T, configure setup, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		var access triggers.Access
		var limits triggers.Limits
		require.NoError(t, kong.ApplyDefaults(&limits))
		if configure != nil {
			configure(&access, &limits)
		}
		f := fixture{Broker: memq.New(t), t: t, log: &bytes.Buffer{}}
		var err error
		f.Registry, err = triggers.New([]scalers.Scaler{memq.Scaler()}, access, limits, slog.New(slog.NewTextHandler(f.log, nil)), prometheus.NewRegistry())
		require.NoError(t, err)
		t.Cleanup(func() {
			synctest.Wait()
			f.Close()
			assert.Zero(t, f.Counts().Open, "clients left open")
		})
		test(t, f)
	})
}

func (f fixture) ref(namespace, queue string, more ...string) triggers.Ref {
	return triggers.Ref{Namespace: namespace, Name: "worker", Metadata: f.Keys(queue, more...)}
}

func (f fixture) value(ref triggers.Ref) int {
	f.t.Helper()
	metrics, err := f.Measure(f.t.Context(), ref)
	require.NoError(f.t, err)
	return int(metrics[0].Value)
}

func (f fixture) refused(ref triggers.Ref, fault triggers.Fault, words ...string) {
	f.t.Helper()
	_, err := f.Measure(f.t.Context(), ref)
	known, ok := errors.AsType[*triggers.Error](err)
	require.True(f.t, ok, "got %v", err)
	assert.Equal(f.t, fault, known.Fault, known.Error())
	for _, word := range words {
		assert.ErrorContains(f.t, err, word)
	}
}

// stream opens a stream, and returns a function that counts the wakes that it has sent.
func (f fixture) stream(ref triggers.Ref) func() int {
	var wakes atomic.Int32
	go func() {
		assert.NoError(f.t, f.StreamActivity(f.t.Context(), nil, ref, func() error {
			wakes.Add(1)
			return nil
		}))
	}()
	heard := func() int {
		synctest.Wait()
		return int(wakes.Load())
	}
	heard()
	return heard
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestSpecsDoNotTouchTheBroker(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		specs, err := f.Specs(t.Context(), f.ref("a", "missing", "target", "2.5"))
		require.NoError(t, err)
		assert.InDelta(t, 2.5, specs[0].Target, 0)
		sleep(time.Minute)
		assert.Zero(t, f.Counts())
	})
}

func TestMistakesComeInOneMessage(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.refused(f.ref("a", "", "targt", "5", "activation", "-1", "sampleInterval", "5"), triggers.Invalid,
			`did you mean "target"?`, "queue: required", "activation: is -1", "sampleInterval: is 5ms")
		f.refused(f.ref("a", "q", "scalerType", "memk"), triggers.Invalid, `did you mean "memq"?`)
		f.refused(f.ref("a", "q", "scalerType", "", "scalertype", "memq"), triggers.Invalid, `did you mean "scalerType"?`)
		f.refused(f.ref("a", "q", "connectionRef", "main"), triggers.Denied, "--config")
		f.refused(f.ref("a", "q", "triggerAuthentication", "main"), triggers.Denied, "--trigger-authentication")

		f.Set("q", 1)
		assert.Equal(t, 1, f.value(f.ref("a", "q", "scalerAddress", "x:1", "enableTLS", "true", "unsafeSsl", "true")))
	})
}

func TestCallsEndWithinThreeSeconds(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		start := time.Now()
		f.refused(f.ref("a", memq.Hangs), triggers.Unreadable)
		assert.Less(t, time.Since(start), 3*time.Second)
	})
}

func TestOneEvaluationUsesOneSample(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 4)
		ref := f.ref("a", "q")
		f.value(ref)
		sleep(4400 * time.Millisecond)
		f.Set("q", 0)
		assert.Equal(t, 4, f.value(ref))
		sleep(200 * time.Millisecond) // a new sample lands between the two calls
		for _, want := range []bool{true, false} {
			active, err := f.Active(t.Context(), ref)
			require.NoError(t, err)
			assert.Equal(t, want, active)
		}
	})
}

func TestAnEvaluationDoesNotOutliveItsSample(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		ref := f.ref("a", "q")
		f.value(ref)
		f.Set("q", 4)
		sleep(4400 * time.Millisecond)
		require.Zero(t, f.value(ref))
		sleep(700 * time.Millisecond)
		active, err := f.Active(t.Context(), ref)
		require.NoError(t, err)
		assert.True(t, active, "the work has waited for over 5 s")
	})
}

func TestAStreamTellsOfEachWakeAndOutlivesAnOutage(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		ref := f.ref("a", "q", "style", "push")
		heard := f.stream(ref)
		assert.Zero(t, heard())

		f.value(ref)
		f.Set("q", 1)
		assert.Equal(t, 1, heard())
		active, err := f.Active(t.Context(), ref)
		require.NoError(t, err)
		assert.True(t, active, "an older false must not follow a pushed true")
		assert.Equal(t, 1, f.stream(ref)())

		f.Set("q", 9)
		f.Fail(scalers.ErrDisconnected)
		late := f.stream(f.ref("b", "q", "style", "batch"))
		sleep(5 * time.Minute)
		assert.Equal(t, 1, heard())
		assert.Zero(t, late())
		f.Set("q", 0)
		f.Fail(nil)
		sleep(10 * time.Second)
		assert.Equal(t, 1, heard())
		assert.Zero(t, late())
		f.Set("q", 1)
		sleep(time.Second)
		assert.Equal(t, 2, heard())
		assert.Equal(t, 1, late())
	})
}

func TestWhatKEDAStopsAskingAboutIsDropped(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		for i := range 100 {
			f.value(f.ref("a", "q", "target", fmt.Sprint(i+1), "style", []string{"plain", "batch"}[i%2]))
		}
		assert.Equal(t, 2, f.Counts().Open)
		sleep(100 * time.Second)
		assert.Empty(t, f.Statuses())
		assert.Zero(t, f.Counts().Open)
	})
}

func TestSampleIntervalPollsAnOnDemandScaler(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		heard := f.stream(f.ref("a", "q", "onDemand", "true", "sampleInterval", "20s"))
		f.Set("q", 1)
		sleep(20 * time.Second)
		assert.Equal(t, 1, heard())
		assert.Equal(t, 2, f.Counts().Requests)
	})
}

func TestSomeTriggersTakeASampleForEachCallAndKeepPush(t *testing.T) {
	for _, keys := range [][]string{{"countInFlight", "false"}, {"sampleInterval", "0"}} {
		run(t, nil, func(t *testing.T, f fixture) {
			f.Set("q", 0)
			ref := f.ref("a", "q", append(keys, "style", "push")...)
			heard := f.stream(ref)
			sleep(time.Second)
			f.Set("q", 3)
			assert.Equal(t, 1, heard())
			for _, waiting := range []int{3, 2, 0} {
				f.Set("q", float64(waiting))
				sleep(time.Second)
				assert.Equal(t, waiting, f.value(ref))
			}
		})
	}
}

func TestLimitsSpareOtherNamespaces(t *testing.T) {
	cases := map[string]struct {
		limit setup
		nth   func(f fixture, namespace string, n int) triggers.Ref
	}{
		"--max-triggers": {
			func(_ *triggers.Access, l *triggers.Limits) { l.MaxTriggers = 4 },
			func(f fixture, namespace string, n int) triggers.Ref {
				return f.ref(namespace, "q", "target", fmt.Sprint(n))
			},
		},
		"--max-total-metadata-bytes": {
			func(_ *triggers.Access, l *triggers.Limits) { l.MaxTotalMetadataBytes = 50_000 },
			func(f fixture, namespace string, n int) triggers.Ref {
				return f.ref(namespace, "q", "scalerAddress", strings.Repeat("x", 10_000+n))
			},
		},
		"--max-connections": {
			func(_ *triggers.Access, l *triggers.Limits) { l.MaxConnections = 4 },
			func(f fixture, namespace string, n int) triggers.Ref {
				return f.ref(namespace, "q", "style", []string{"plain", "batch", "push"}[n-1])
			},
		},
	}
	for flag, c := range cases {
		t.Run(flag, func(t *testing.T) {
			run(t, c.limit, func(t *testing.T, f fixture) {
				f.Set("q", 1)
				f.value(c.nth(f, "greedy", 1))
				f.value(c.nth(f, "greedy", 2))
				f.refused(c.nth(f, "greedy", 3), triggers.OverLimit, flag, "greedy")
				assert.Equal(t, 1, f.value(c.nth(f, "greedy", 1)))
				assert.Equal(t, 1, f.value(c.nth(f, "other", 3)))
				sleep(100 * time.Second)
				assert.Equal(t, 1, f.value(c.nth(f, "greedy", 3)), "dropped triggers free their share")
			})
		})
	}
	run(t, func(_ *triggers.Access, l *triggers.Limits) { l.MaxStreams = 2 }, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		f.stream(f.ref("greedy", "q"))
		assert.ErrorContains(t, f.StreamActivity(t.Context(), nil, f.ref("greedy", "q"), nil), "--max-streams")
		assert.Equal(t, 1, f.stream(f.ref("other", "q"))())
		f.refused(f.ref("other", strings.Repeat("q", 1<<17)), triggers.OverLimit, "--max-metadata-bytes")
	})
}

// vault holds one namespace's credentials.
type vault struct {
	mu   sync.Mutex
	keys map[string]string
}

func (v *vault) set(keys map[string]string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.keys = keys
}

func (v *vault) Lookup(_ context.Context, namespace, _, _ string, _ bool) (map[string]string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if namespace != "owner" || v.keys == nil {
		return nil, errors.New("not found")
	}
	return v.keys, nil
}

type namedVault struct{ *vault }

func (v namedVault) Lookup(namespace, name, _ string) (map[string]string, error) {
	return v.vault.Lookup(context.Background(), namespace, "", name, false)
}

func TestCredentialsRotateAndCanBeWithdrawn(t *testing.T) {
	v := &vault{keys: map[string]string{"password": memq.Password, "forAnotherScaler": "x"}}
	run(t, func(a *triggers.Access, _ *triggers.Limits) { a.Authentications = v }, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		ref := func(namespace string) triggers.Ref {
			return f.ref(namespace, "q", "password", "", "triggerAuthentication", "login", "style", "push")
		}
		heard := f.stream(ref("owner"))
		f.refused(ref("stranger"), triggers.Denied, "not found")

		f.SetPassword("rotated")
		v.set(map[string]string{"password": "rotated\n"})
		sleep(10 * time.Second) // with no call meanwhile
		f.Set("q", 2)
		assert.Equal(t, 1, heard())
		assert.Equal(t, 1, f.Counts().Open)

		v.set(nil)
		f.refused(ref("owner"), triggers.Denied)
		synctest.Wait()
		assert.Zero(t, f.Counts().Open)
		v.set(map[string]string{"password": "rotated\n"})
		assert.Equal(t, 2, f.value(ref("owner")))
		assert.NotContains(t, f.log.String(), memq.Password)
	})
}

func TestNamedConnections(t *testing.T) {
	v := &vault{}
	run(t, func(a *triggers.Access, _ *triggers.Limits) { a.Connections, a.NamedOnly = namedVault{v}, true }, func(t *testing.T, f fixture) {
		f.Set("q", 3)
		v.set(map[string]string{"address": f.Keys("q")["address"], "password": memq.Password})
		ref := func(namespace string, more ...string) triggers.Ref {
			return f.ref(namespace, "q", append([]string{"address", "", "password", "", "connectionRef", "main"}, more...)...)
		}
		assert.Equal(t, 3, f.value(ref("owner")))
		f.refused(ref("stranger"), triggers.Denied)
		f.refused(ref("owner", "addressFromEnv", "elsewhere"), triggers.Invalid, "address: belongs to the named connection")
		f.refused(ref("owner", "style", "batch"), triggers.Invalid, "style: belongs to the named connection")
		f.refused(f.ref("owner", "q"), triggers.Denied, "only named connections")
	})
}

func TestHistoryKeepsPeaksAndGaps(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 50)
		f.stream(f.ref("a", "q"))
		f.Set("q", 20)
		sleep(2*triggers.HistoryStep - time.Millisecond)
		f.Fail(errors.New("down"))
		sleep(triggers.HistoryStep)
		status := f.Statuses()[0]
		assert.Equal(t, triggers.Failing, status.State)
		assert.Equal(t, []triggers.Point{{}, {Backlog: 50, Replicas: 5, Known: true}, {Backlog: 20, Replicas: 2, Known: true}, {}},
			status.History()[triggers.HistoryPoints-4:])
		sleep(triggers.HistoryPoints * triggers.HistoryStep)
		assert.Equal(t, make([]triggers.Point, triggers.HistoryPoints), status.History())
	})
}

func TestASlowSourceIsPolledEarlyEnoughForEveryCall(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 1)
		f.OnRequest(func() { time.Sleep(3900 * time.Millisecond) })
		ref := f.ref("a", "q", "onDemand", "true", "sampleInterval", "10s")
		f.refused(ref, triggers.Unreadable)
		for range 600 {
			sleep(100 * time.Millisecond)
			require.Equal(t, 1, f.value(ref))
		}
		assert.Less(t, f.Counts().Requests, 15)
		f.OnRequest(nil)
		sleep(5 * time.Second)
	})
}

func TestResolveDoesNotGuessBetweenTriggersThatDifferOnlyByEnvironment(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("first", 1)
		f.Set("second", 2)
		ref := func(queue string) triggers.Ref { return f.ref("a", "", "queueFromEnv", queue) }
		f.value(ref("first"))
		sleep(time.Second)
		f.value(ref("second"))
		found, err := f.Resolve(ref("VARIABLE"))
		require.NoError(t, err)
		assert.Equal(t, ref("second"), found, "the variable has changed")

		sleep(time.Second)
		f.value(ref("first"))
		_, err = f.Resolve(ref("VARIABLE"))
		assert.ErrorContains(t, err, "differ only in their FromEnv keys")
	})
}

func TestAReadThatFailsInPartWakesOnlyAboveTheActivationThreshold(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		ref := f.ref("a", "q", "activation", "5")
		wakes := f.stream(ref)
		f.Fail(&scalers.PartialError{Backlog: 5, Err: errors.New("one queue is down")})
		sleep(10 * time.Second)
		assert.Zero(t, wakes())

		f.Fail(&scalers.PartialError{Backlog: 6, Err: errors.New("one queue is down")})
		sleep(10 * time.Second)
		assert.Equal(t, 1, wakes())
		f.refused(ref, triggers.Unreadable, "one queue is down")
	})
}
