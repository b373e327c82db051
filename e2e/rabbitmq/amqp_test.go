package rabbitmq

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

var kinds = map[string]amqp.Table{"classic": Classic, "quorum": Quorum}

// forward passes the connections to one loopback address on to another.
func forward(t *testing.T, from, to string) {
	listener, err := net.Listen("tcp", from)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either side may hang up
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", to); err == nil {
				go pipe(far, near)
				go pipe(near, far)
			} else {
				_ = near.Close()
			}
		}
	}()
}

// beside returns an address that leads to an AMQP listener, with handler on its management port, without TLS.
func beside(t *testing.T, listener string, handler http.HandlerFunc) string {
	front, management := PairedAddrs(t)
	forward(t, front, listener)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	forward(t, management, server.Listener.Addr().String())
	return front
}

func awaitNote(t *testing.T, k keys, text string) scalertest.Answer {
	t.Helper()
	probe := scalertest.NewProbe(t, scaler, k)
	return await(t, probe, "a note about "+text, func(a scalertest.Answer) bool {
		return strings.Contains(fmt.Sprint(a.Sample.Notes), text)
	})
}

func managementBesideAMQP(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	for name, kind := range kinds {
		v.Declare(t, name, kind)
		v.Publish(t, name, 503)
		v.Take(t, name, 500)
		for _, k := range []keys{
			{"host": v.AMQP},
			{"host": URL("amqps", b.AMQPS, v.Name), "ca": b.CA.CertPEM},
			{"host": v.AMQP, "managementHost": "https://" + b.HTTPS, "ca": b.CA.CertPEM},
		} {
			k["queueName"] = name
			sample := awaitValue(t, k, 503).Sample
			assert.InDelta(t, 3, sample.Waiting, 0)
			assert.Empty(t, sample.Notes)
		}
		awaitValue(t, keys{"host": v.AMQP, "queueName": name, "excludeUnacknowledged": "true"}, 3)
	}

	b.Call(t, http.MethodPut, "users/untagged", keys{"password": "secret", "tags": ""})
	b.Call(t, http.MethodPut, "permissions/"+v.Name+"/untagged", keys{"configure": ".*", "write": "", "read": ""})
	for text, k := range map[string]keys{"managementHost turns it off": {"managementHost": "none"}, "HTTP 401": {"username": "untagged", "password": "secret"}} {
		k["host"], k["queueName"] = v.AMQP, "classic"
		answer := awaitNote(t, k, text)
		assert.InDelta(t, 3, answer.Value, 0)
		assert.False(t, answer.Sample.InFlight.Known)
	}
}

// loginsStayPut puts on the management port what must not be given the AMQP login.
func loginsStayPut(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Classic)
	v.Publish(t, "q", 3)
	for _, c := range []struct {
		scheme, listener, header, value, note string
		status                                int
	}{
		{"amqp", b.AMQP, "WWW-Authenticate", `Basic realm="Another service"`, "another service", http.StatusUnauthorized},
		{"amqp", b.AMQP, "Location", "http://" + b.HTTP + "/api/whoami", "another service", http.StatusFound},
		{"amqps", b.AMQPS, "WWW-Authenticate", `Basic realm="RabbitMQ Management"`, "HTTP response to HTTPS client|first record", http.StatusUnauthorized},
	} {
		front := beside(t, c.listener, func(w http.ResponseWriter, r *http.Request) {
			assert.Empty(t, r.Header.Get("Authorization"))
			w.Header().Set(c.header, c.value)
			w.WriteHeader(c.status)
		})
		k := keys{"host": URL(c.scheme, front, v.Name), "queueName": "q"}
		if c.scheme == "amqps" {
			k["ca"] = b.CA.CertPEM
		}
		answer := await(t, scalertest.NewProbe(t, scaler, k), "the search to end", func(a scalertest.Answer) bool {
			return regexp.MustCompile(c.note).MatchString(fmt.Sprint(a.Sample.Notes))
		})
		assert.InDelta(t, 3, answer.Value, 0)
	}
}

func managementOutage(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Classic)
	v.Publish(t, "q", 5)
	v.Take(t, "q", 5)
	var status atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.HTTP})
	front := beside(t, b.AMQP, func(w http.ResponseWriter, r *http.Request) {
		if failure := status.Load(); failure != 0 {
			w.WriteHeader(int(failure))
			return
		}
		proxy.ServeHTTP(w, r)
	})
	probe := scalertest.NewProbe(t, scaler, keys{"host": URL("amqp", front, v.Name), "queueName": "q"})
	await(t, probe, "the messages in flight", func(a scalertest.Answer) bool { return a.Value == 5 })

	for _, failure := range []int64{http.StatusServiceUnavailable, http.StatusUnauthorized} {
		status.Store(failure)
		harness.Eventually(t, "the outage to show", func() error {
			answer, err := probe.Read()
			require.NotErrorIs(t, err, scalers.ErrLogin, "the AMQP login is still good")
			if err == nil {
				require.InDelta(t, 5, answer.Value, 0)
			} else if strings.Contains(err.Error(), fmt.Sprint("HTTP ", failure)) {
				return nil
			}
			return fmt.Errorf("got %+v and %w", answer, err)
		})
	}
	v.Publish(t, "q", 100)
	await(t, probe, "a growing queue to be reported all the same", func(a scalertest.Answer) bool { return a.Value == 100 })
}

func selfDeleting(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	const hour = 3_600_000
	policy := func(kind, name string, definition amqp.Table) {
		b.Call(t, http.MethodPut, kind+"/"+v.Name+"/"+name, amqp.Table{"pattern": "^" + name, "apply-to": "queues", "definition": definition})
	}
	policy("policies", "policy", amqp.Table{"expires": hour})
	policy("policies", "lasting", amqp.Table{"max-length": 10})
	policy("operator-policies", "operator", amqp.Table{"expires": hour})
	_, err := v.Channel.QueueDeclare("auto-delete", true, true, false, false, nil)
	require.NoError(t, err)
	queues := map[string]string{"auto-delete": "auto_delete"}
	for name, kind := range kinds {
		v.Declare(t, "argument-"+name, amqp.Table{amqp.QueueTypeArg: name, "x-expires": hour})
		v.Declare(t, "policy-"+name, kind)
		v.Declare(t, "lasting-"+name, kind)
		queues["argument-"+name], queues["policy-"+name], queues["lasting-"+name] = "x-expires", "policy's expires", ""
	}
	var overview struct {
		StatsOff bool `json:"disable_stats"`
	}
	require.NoError(t, b.Get("overview", &overview))
	if !overview.StatsOff {
		v.Declare(t, "operator", Classic)
		await(t, scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": "operator"}), "the operator's policy", func(a scalertest.Answer) bool { return a.Active })
	}

	for name, reason := range queues {
		routes := []keys{{"host": v.HTTP}, {"host": v.HTTP, "useRegex": "true"}, {"host": v.AMQP}}
		if !harness.Oldest() && reason != "policy's expires" {
			routes = append(routes, keys{"host": v.AMQP, "managementHost": "none"})
		}
		for _, k := range routes {
			k["queueName"] = name
			answer := await(t, scalertest.NewProbe(t, scaler, k), fmt.Sprint("the activity of ", k), func(a scalertest.Answer) bool { return a.Active == (reason != "") })
			assert.Contains(t, answer.Sample.KeepAwake, reason)
			assert.Equal(t, min(len(reason), 1), answer.Replicas)
		}
	}
}

func streams(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "a log/1", amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream})
	v.Publish(t, "a log/1", 9)
	for _, host := range []string{v.HTTP, v.AMQP} {
		awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": host, "queueName": "a log/1"}), "is a stream")
	}
	alone := keys{"host": v.AMQP, "queueName": "a log/1", "managementHost": "none"}
	if harness.Oldest() {
		awaitNote(t, alone, "a stream")
	} else {
		awaitError(t, scalertest.NewProbe(t, scaler, alone), "is a stream")
	}
}

// firstReadWithoutLeader starts a trigger while the broker makes up an answer of no messages.
func firstReadWithoutLeader(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Quorum)
	v.Publish(t, "q", 60)
	shows := func(want int) func() bool {
		return func() bool {
			q, err := v.Channel.QueueDeclarePassive("q", false, false, false, false, nil)
			return err == nil && q.Messages == want
		}
	}
	// A busy machine may stretch the outage past what a read waits for, or hide it from the test.
	harness.Eventually(t, "a first read that outwaits the outage", func() error {
		require.Eventually(t, shows(60), harness.Patience, 10*time.Millisecond)
		b.Eval(t, fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"q">>)), Server = amqqueue:get_pid(Q),
			timer:apply_after(1000, ra, stop_server, [quorum_queues, Server]), timer:apply_after(1400, ra, restart_server, [quorum_queues, Server]).`, v.Name))
		for began := time.Now(); !shows(0)(); time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > 3*time.Second {
				return errors.New("the queue never read as empty")
			}
		}
		answer, err := scalertest.NewProbe(t, scaler, keys{"host": v.AMQP, "queueName": "q", "managementHost": "none"}).Read()
		if err == nil && answer.Value != 60 {
			err = fmt.Errorf("the first read gave %v", answer.Value)
		}
		return err
	})
}

// distance reads empty queues through a proxy that is near, with the broker far beyond it.
func distance(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	for name, kind := range kinds {
		v.Declare(t, name, kind)
	}
	v.Declare(t, "held", Classic)
	v.Publish(t, "held", 7)
	v.Take(t, "held", 7)
	for _, roundTrip := range []time.Duration{300 * time.Millisecond, 500 * time.Millisecond} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			t.Parallel()
			front, management := PairedAddrs(t)
			forward(t, front, scalertest.Relay(t, b.AMQP, roundTrip))
			forward(t, management, scalertest.Relay(t, b.HTTP, roundTrip))
			host := URL("amqp", front, v.Name)
			for name := range kinds {
				awaitValue(t, keys{"host": host, "queueName": name, "managementHost": "none"}, 0)
			}
			awaitValue(t, keys{"host": host, "queueName": "held"}, 7)
		})
	}
}
