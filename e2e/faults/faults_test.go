package faults

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

var (
	soak                        = flag.Duration("soak", 0, "repeat the faults for this long")
	chosenBrokers, chosenFaults = regexp.MustCompile(""), regexp.MustCompile("")
)

func init() {
	flag.TextVar(chosenBrokers, "brokers", chosenBrokers, "run only the brokers whose names match this regular expression")
	flag.TextVar(chosenFaults, "faults", chosenFaults, "inject only the faults whose names match this regular expression")
}

var starters = map[string]func(*testing.T) *broker{
	"kafka":          startKafka,
	"nats":           startNATS,
	"postgresql":     startPostgreSQL,
	"rabbitmq":       startRabbitMQ,
	"redis-cluster":  startRedisCluster,
	"redis-sentinel": startRedisSentinel,
}

// holds is how long faults last, round by round. The longest takes every backoff to its limit.
var holds = []time.Duration{6 * time.Second, 20 * time.Second, 65 * time.Second}

// A run is the servers under test and the triggers that call them.
type run struct {
	*checker
	// The veteran lives through the whole run, so that its leaks add up. The
	// replicas stand behind pair, and are killed and restarted.
	veteran  *harness.Server
	replicas []*harness.Server
	pair     *front
}

func TestFaults(t *testing.T) {
	brokers := startBrokers(t)
	serve := func() *harness.Server { return harness.Serve(t, "--idle-timeout=5s", "--forget-after=5s") }
	r := &run{checker: newChecker(t), veteran: serve(), replicas: []*harness.Server{serve(), serve()}}
	r.pair = &front{name: "pair", client: harness.DialReplicas(t, []string{r.replicas[0].Addr, r.replicas[1].Addr})}
	fronts := []*front{r.pair, {name: "veteran", client: harness.Dial(t, r.veteran.Addr), steady: true}}

	var triggers []*trigger
	var traffic, calls, visits []func(context.Context)
	for _, b := range brokers {
		for _, f := range fronts {
			b.addTriggers(f)
		}
		triggers, traffic = append(triggers, b.triggers...), append(traffic, b.traffic...)
		visits = append(visits, func(ctx context.Context) { churn(ctx, r.checker, b) })
	}
	for _, tr := range triggers {
		calls = append(calls, func(ctx context.Context) { tr.run(ctx, r.checker) })
	}
	r.printf("%d triggers", len(triggers))
	background(t, r.keepJudging, r.watchCPU)
	background(t, traffic...)

	// A first visit starts whatever a server starts only once. It may meet
	// errors, as a JVM is slow at its first logins.
	pairWarm, veteranWarm := fronts[0].disturbed.begin(recovery), fronts[1].disturbed.begin(recovery)
	stopCalls := background(t, calls...)
	awaitAnswers(t, triggers)
	pairWarm()
	veteranWarm()
	stopCalls()
	before := restingFootprint(t, r.veteran)
	r.printf("at rest: %s", before)

	stopCalls = background(t, slices.Concat(calls, visits)...)
	awaitAnswers(t, triggers)
	r.injectAll(t, brokers)
	stopCalls()

	var after footprint
	harness.Eventually(t, "the footprint to return to "+before.String(), func() error {
		if after = restingFootprint(t, r.veteran); !after.within(before) {
			return fmt.Errorf("it is %s", after)
		}
		return nil
	})
	r.printf("at rest again: %s", after)
}

// startBrokers starts the chosen brokers side by side.
func startBrokers(t *testing.T) (brokers []*broker) {
	var mu sync.Mutex
	var starting sync.WaitGroup
	for name, start := range starters {
		if chosenBrokers.MatchString(name) {
			starting.Go(func() {
				b := start(t)
				b.name = name
				mu.Lock()
				defer mu.Unlock()
				brokers = append(brokers, b)
			})
		}
	}
	starting.Wait()
	require.False(t, t.Failed(), "a broker did not start")
	require.NotEmpty(t, brokers, "-brokers matches none of %v", slices.Sorted(maps.Keys(starters)))
	return brokers
}

// injectAll runs a sequence of faults for each broker, and one for our servers, side by side.
func (r *run) injectAll(t *testing.T, brokers []*broker) {
	end := time.Now().Add(*soak)
	var sequences sync.WaitGroup
	defer sequences.Wait()
	started := false
	start := func(name string, faults []fault, affected []*trigger) {
		if faults = slices.DeleteFunc(faults, func(f fault) bool { return !chosenFaults.MatchString(f.name) }); len(faults) == 0 {
			return
		}
		started = true
		sequences.Go(func() {
			t.Run(name, func(t *testing.T) {
				for i := 0; i < len(faults) || time.Now().Before(end); i++ {
					f, hold := faults[i%len(faults)], holds[i/len(faults)%len(holds)]
					r.printf("%s: %s", name, f.name)
					f.inject(t, hold)
					mended := time.Now()
					if len(affected) > 0 {
						awaitAnswers(t, affected)
						r.printf("%s: %s: mended, and all answered within %.1f s", name, f.name, time.Since(mended).Seconds())
					}
				}
			})
		})
	}
	for _, b := range brokers {
		start(b.name, append(b.faults, b.commonFaults()...), b.triggers)
	}
	start("servers", r.serverFaults(), nil)
	require.True(t, started, "-faults matches no fault")
}

// awaitAnswers waits until each trigger's latest call is a new one that worked.
// It sets no bar: the checker objects to errors that go on for too long.
func awaitAnswers(t *testing.T, triggers []*trigger) {
	since := time.Now()
	harness.Eventually(t, "every trigger to be answered", func() error {
		for _, tr := range triggers {
			switch last := tr.last.Load(); {
			case last == nil || last.start.Before(since):
				return fmt.Errorf("%s has had no new sample", tr.name)
			case last.err != nil:
				return fmt.Errorf("%s: %w", tr.name, last.err)
			}
		}
		return nil
	})
}
