package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/rabbitmq"
)

const (
	rabbitTriggers = 1000
	// rabbitRound is how often each trigger is evaluated: KEDA's poll of 30 s and the HPA's 15 s together.
	rabbitRound = 10 * time.Second
	// rabbitWakes first messages are spread over one 5 s interval of the broker's statistics.
	rabbitWakes = 21
)

// A rabbitMeter stands before the management API and counts what passes.
type rabbitMeter struct {
	host     string
	requests atomic.Int64
	// mostOpen is the most connections that were open at once.
	opened, mostOpen atomic.Int64
}

func newRabbitMeter(b *testing.B, broker *rabbitmq.Broker, vhost string) *rabbitMeter {
	m := &rabbitMeter{}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: broker.HTTP})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	var open atomic.Int64
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew: // these come one at a time
			m.opened.Add(1)
			m.mostOpen.Store(max(m.mostOpen.Load(), open.Add(1)))
		case http.StateClosed:
			open.Add(-1)
		}
	}
	server.Start()
	b.Cleanup(server.Close)
	m.host = rabbitmq.URL("http", server.Listener.Addr().String(), vhost)
	return m
}

// cost evaluates every trigger for some rounds, and returns the requests and the
// broker's CPU seconds in a minute of that. Every second queue holds one message.
func (m *rabbitMeter) cost(b *testing.B, broker *rabbitmq.Broker, rounds int, evaluate func(i int) (harness.Answer, error)) (requests, cpu float64) {
	began, before, used := time.Now(), m.requests.Load(), broker.Usage(b)
	for n := range rounds * rabbitTriggers {
		time.Sleep(time.Until(began.Add(time.Duration(n) * rabbitRound / rabbitTriggers)))
		answer, err := evaluate(n % rabbitTriggers)
		require.NoError(b, err)
		require.InDelta(b, n%2, answer.Value, 0)
	}
	minutes := time.Since(began).Minutes()
	return float64(m.requests.Load()-before) / minutes, broker.Usage(b).Since(used).CPU.Seconds() / minutes
}

// BenchmarkRabbitMQFleet runs 1,000 triggers on one virtual host's classic queues,
// through the management API. Half are idle, so ours keeps listing them.
func BenchmarkRabbitMQFleet(b *testing.B) {
	broker := rabbitmq.Start(b, rabbitmq.Options{})
	v := broker.NewVhost(b)
	name := func(i int) string { return fmt.Sprint("queue-", i) }
	for i := range rabbitTriggers {
		v.Declare(b, name(i), rabbitmq.Classic)
		v.Publish(b, name(i), i%2)
	}

	progress("the built-in")
	theirs := newRabbitMeter(b, broker, v.Name)
	builtins := make([]scalers.Scaler, rabbitTriggers)
	for i := range builtins {
		var err error
		builtins[i], err = scalers.NewRabbitMQScaler(builtinConfig(name(i), map[string]string{"host": theirs.host, "queueName": name(i)}, nil))
		require.NoError(b, err)
	}
	harness.Eventually(b, "the statistics to show the last message", func() error {
		answer, err := evaluateBuiltin(b.Context(), builtins[rabbitTriggers-1])
		if err == nil && !answer.Active {
			err = fmt.Errorf("got %+v", answer)
		}
		return err
	})
	theirRequests, theirCPU := theirs.cost(b, broker, 1, func(i int) (harness.Answer, error) { return evaluateBuiltin(b.Context(), builtins[i]) })
	for _, builtin := range builtins {
		require.NoError(b, builtin.Close(b.Context()))
	}

	progress("ours")
	ours := newRabbitMeter(b, broker, v.Name)
	client := harness.Dial(b, harness.Serve(b).Addr)
	metadata := func(i int) map[string]string {
		return map[string]string{"scalerType": "rabbitmq", "host": ours.host, "queueName": name(i)}
	}
	streams := make([]<-chan harness.Activity, rabbitTriggers)
	for i := range streams {
		streams[i] = client.Stream(b.Context(), harness.Ref(name(i), metadata(i)))
	}
	for i, stream := range streams {
		if i%2 == 1 {
			harness.AwaitWake(b, stream)
		} else {
			client.AwaitValue(b, harness.Ref(name(i), metadata(i)), 0)
		}
	}
	ourRequests, ourCPU := ours.cost(b, broker, 3, func(i int) (harness.Answer, error) {
		return client.Evaluate(b.Context(), harness.Ref(name(i), metadata(i)))
	})
	wakes := rabbitWakeTimes(b, v, func(i int) (string, <-chan harness.Activity) { return name(2 * i), streams[2*i] })

	report(b,
		figure{what: "most connections open at once", builtin: float64(theirs.mostOpen.Load()), ours: float64(ours.mostOpen.Load()), atMost: 10},
		figure{what: "connections opened in all", builtin: float64(theirs.opened.Load()), ours: float64(ours.opened.Load())},
		figure{what: "requests a minute", builtin: theirRequests, ours: ourRequests, timesBetter: 20},
		figure{what: "broker's CPU a minute, its own upkeep included", unit: "s", builtin: theirCPU, ours: ourCPU, timesBetter: 2},
		figure{what: "first message to push, median", unit: "ms", ours: milliseconds(percentile(wakes, 50)), atMost: 1000},
		figure{what: "first message to push, longest", unit: "ms", ours: milliseconds(percentile(wakes, 100))},
	)
}

// BenchmarkRabbitMQWake times a first message until it is pushed, for each way to
// reach each type of queue. The built-in has no push, and polls every 30 s.
func BenchmarkRabbitMQWake(b *testing.B) {
	broker := rabbitmq.Start(b, rabbitmq.Options{})
	client := harness.Dial(b, harness.Serve(b).Addr)
	var figures []figure
	for _, c := range []struct {
		what       string
		kind       amqp.Table
		http, amqp bool
		atMost     float64
	}{
		{"classic, HTTP", rabbitmq.Classic, true, false, 1000},
		{"classic, AMQP", rabbitmq.Classic, false, true, 1000},
		{"quorum, AMQP", rabbitmq.Quorum, false, true, 1000},
		{"quorum, HTTP with amqpHost", rabbitmq.Quorum, true, true, 1000},
		// The broker updates this length only every 5 s, so a second is out of reach.
		{"quorum, HTTP alone", rabbitmq.Quorum, true, false, 0},
	} {
		progress("%s", c.what)
		v := broker.NewVhost(b)
		ctx, cancel := context.WithCancel(b.Context())
		wakes := rabbitWakeTimes(b, v, func(i int) (string, <-chan harness.Activity) {
			name := fmt.Sprint("queue-", i)
			v.Declare(b, name, c.kind)
			metadata := map[string]string{"scalerType": "rabbitmq", "host": v.AMQP, "queueName": name}
			if c.http {
				metadata["host"] = v.HTTP
			}
			if c.http && c.amqp {
				metadata["amqpHost"] = v.AMQP
			}
			return name, client.IdleStream(ctx, b, harness.Ref(name, metadata))
		})
		cancel()
		figures = append(figures,
			figure{what: c.what + ": median", unit: "ms", ours: milliseconds(percentile(wakes, 50)), atMost: c.atMost},
			figure{what: c.what + ": longest", unit: "ms", ours: milliseconds(percentile(wakes, 100))})
	}
	report(b, figures...)
}

// rabbitWakeTimes sends one message to each of some idle queues, and returns how long each took to be pushed.
func rabbitWakeTimes(b *testing.B, v *rabbitmq.Vhost, idle func(i int) (queue string, stream <-chan harness.Activity)) []time.Duration {
	var queues [rabbitWakes]string
	var streams [rabbitWakes]<-chan harness.Activity
	var sent [rabbitWakes]time.Time
	for i := range queues {
		queues[i], streams[i] = idle(i)
	}
	for i, queue := range queues {
		time.Sleep(5 * time.Second / rabbitWakes)
		sent[i] = time.Now()
		v.Publish(b, queue, 1)
	}
	var took []time.Duration
	for i, stream := range streams {
		took = append(took, harness.AwaitWake(b, stream).Sub(sent[i]))
	}
	return took
}
