package rabbitmq

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	plugin "github.com/backlog-scaler/backlog-scaler/scalers/rabbitmq"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

type keys = map[string]string

var scaler = plugin.Scalers()[0]

// await reads until an answer passes a test.
func await(t *testing.T, p *scalertest.Probe, what string, passes func(scalertest.Answer) bool) (answer scalertest.Answer) {
	t.Helper()
	harness.Eventually(t, what, func() (err error) {
		if answer, err = p.Read(); err == nil && !passes(answer) {
			err = fmt.Errorf("got %+v", answer)
		}
		return err
	})
	return answer
}

func awaitValue(t *testing.T, k keys, want float64) scalertest.Answer {
	t.Helper()
	return await(t, scalertest.NewProbe(t, scaler, k), fmt.Sprint("the value ", want), func(a scalertest.Answer) bool { return a.Value == want })
}

func awaitError(t *testing.T, p *scalertest.Probe, text string) (message string) {
	t.Helper()
	harness.Eventually(t, "an error about "+text, func() error {
		_, err := p.Read()
		if message = fmt.Sprint(err); err == nil || !strings.Contains(message, text) {
			return fmt.Errorf("got the error %q", message)
		}
		return nil
	})
	return message
}

func TestScaler(t *testing.T) {
	t.Parallel()
	// Shorter intervals only make the waits shorter; TestStatisticsOff keeps the real ones.
	broker := Start(t, Options{Interval: time.Second})
	for name, scenario := range map[string]func(*testing.T, *Broker){
		"conformance":            conformance,
		"unacknowledged":         unacknowledged,
		"names":                  awkwardNames,
		"patterns":               patterns,
		"single active":          singleActive,
		"deleted queue":          deletedQueue,
		"rates":                  rates,
		"TLS and certificates":   tlsLogins,
		"least privilege":        leastPrivilege,
		"management beside AMQP": managementBesideAMQP,
		"logins stay put":        loginsStayPut,
		"management outage":      managementOutage,
		"self-deleting queues":   selfDeleting,
		"streams":                streams,
		"distance":               distance,
		"a large virtual host":   largeVhost,
		"a stuck neighbour":      stuckNeighbour,
		"first read, no leader":  firstReadWithoutLeader,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, broker)
		})
	}
}

func conformance(t *testing.T, b *Broker) {
	for _, c := range []struct {
		scheme, listener string
		kind             amqp.Table
	}{{"http", b.HTTP, Classic}, {"amqp", b.AMQP, Classic}, {"amqp", b.AMQP, Quorum}, {"http", b.HTTP, Quorum}} {
		t.Run(fmt.Sprint(c.scheme, " ", c.kind[amqp.QueueTypeArg]), func(t *testing.T) {
			t.Parallel()
			v := b.NewVhost(t)
			host := URL(c.scheme, c.listener, v.Name)
			newQueue := func(t *testing.T, k keys) scalertest.Queue {
				name, own := rand.Text(), b.Vhost(t, v.Name) // a channel takes one call at a time
				own.Declare(t, name, c.kind)
				k["queueName"] = name
				published := 0
				return scalertest.Queue{Keys: k, Add: func(t *testing.T, n int) {
					own.Publish(t, name, n)
					// The suite compares the count of arrivals, which the statistics give later than the length.
					published += n
					awaitPublished(t, b, v, name, published)
				}}
			}
			stuck := stuckQueues(b, v, 300)
			scalertest.Run(t, scalertest.Harness{
				Scaler:   scaler,
				NewQueue: func(t *testing.T) scalertest.Queue { return newQueue(t, keys{"host": host, "timeout": "1m"}) },
				Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
					k := keys{"host": URL("https", relay(b.HTTPS), v.Name), "ca": b.CA.CertPEM}
					if c.scheme == "amqp" {
						k["host"], k["managementHost"] = URL("amqps", relay(b.AMQPS), v.Name), k["host"]
					}
					return newQueue(t, k)
				},
				Slow:    func(t *testing.T) keys { return keys{"host": host, "queueName": stuck(t)} },
				Missing: func(*testing.T) keys { return keys{"host": host, "queueName": "missing"} },
				At: func(address string) keys {
					return keys{"host": URL(c.scheme, address, "/"), "queueName": "q", "managementHost": "none"}
				},
				BadLogin: func(*testing.T) keys {
					return keys{"host": host, "queueName": "q", "username": User, "password": "not-the-password", "timeout": "1m"}
				},
			})
		})
	}
}

func awaitPublished(t *testing.T, b *Broker, v *Vhost, queue string, want int) {
	b.Await(t, "the count of messages published", func() error {
		var q struct {
			Stats struct{ Publish int } `json:"message_stats"`
		}
		err := b.Get("queues/"+v.Name+"/"+queue, &q)
		if err == nil && q.Stats.Publish != want {
			err = fmt.Errorf("it is %d", q.Stats.Publish)
		}
		return err
	})
}

func unacknowledged(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	for name, kind := range map[string]amqp.Table{"classic": Classic, "quorum": Quorum} {
		v.Declare(t, name, kind)
		v.Publish(t, name, 50)
		v.Take(t, name, 50)
		probe := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": name})
		answer := await(t, probe, "50 in flight", func(a scalertest.Answer) bool { return a.Sample.InFlight.Value == 50 })
		assert.InDelta(t, 50, answer.Value, 0)
		assert.True(t, answer.Active)
		awaitValue(t, keys{"host": v.HTTP, "queueName": name, "excludeUnacknowledged": "true"}, 0)
		assert.False(t, awaitValue(t, keys{"host": v.AMQP, "queueName": name, "managementHost": "none"}, 0).Sample.InFlight.Known)
	}
}

func awkwardNames(t *testing.T, b *Broker) {
	b.Call(t, http.MethodPut, "vhosts/a%20b%2Fc", nil)
	for _, vhost := range []string{"/", "a b/c"} {
		v := b.Vhost(t, vhost)
		for i, name := range []string{"my queue", "my+queue", "a/b?c#d%2F", "größe"} {
			v.Declare(t, name, Classic)
			v.Publish(t, name, i+1)
			for _, k := range []keys{{"host": v.HTTP}, {"host": v.AMQP}, {"host": URL("http", b.HTTP, "other"), "vhostName": vhost}} {
				k["queueName"] = name
				awaitValue(t, k, float64(i+1))
			}
		}
	}
}

func patterns(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	// More than one page of statistics, and of the broker's own matching.
	for i := range 520 {
		v.Declare(t, fmt.Sprintf("job.%03d", i), Classic)
	}
	v.Declare(t, "job.log", amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream})
	v.Publish(t, "job.log", 9)
	v.Publish(t, "job.000", 1)
	v.Publish(t, "job.519", 6)
	matching := func(pattern, operation string) keys {
		return keys{"host": v.HTTP, "queueName": pattern, "useRegex": "true", "operation": operation}
	}
	assert.Len(t, awaitValue(t, matching(`^JOB\.`, "sum"), 7).Sample.Partitions, 520)
	awaitValue(t, matching(`job`, "max"), 6)
	assert.True(t, awaitValue(t, matching(`job\.00[012]`, "avg"), 1.0/3).Active)
	assert.Len(t, awaitValue(t, matching(`^job\.(?!000)`, "sum"), 6).Sample.Partitions, 519)
	awaitError(t, scalertest.NewProbe(t, scaler, matching("nothing", "sum")), "matches no")
	awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": "job.log"}), "is a stream")

	probe := scalertest.NewProbe(t, scaler, matching(`^job\.`, "sum"))
	await(t, probe, "totals", func(a scalertest.Answer) bool { return a.Sample.Finished.Known })
	v.Finish(t, "job.519", 6)
	await(t, probe, "the last page's counters", func(a scalertest.Answer) bool { return a.Sample.Finished.Value == 6 })
}

func singleActive(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	for _, kind := range []string{"classic", "quorum"} {
		v.Declare(t, kind, amqp.Table{amqp.QueueTypeArg: kind, amqp.SingleActiveConsumerArg: true})
		v.Publish(t, kind, 100)
		probe := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": kind, "value": "5"})
		assert.Equal(t, 1, await(t, probe, "the backlog", func(a scalertest.Answer) bool { return a.Sample.Waiting == 100 }).Replicas)
	}
}

func deletedQueue(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	for _, host := range []string{v.HTTP, v.AMQP} {
		probe := scalertest.NewProbe(t, scaler, keys{"host": host, "queueName": "q"})
		for n := range 2 {
			v.Declare(t, "q", Classic)
			v.Publish(t, "q", n+1)
			await(t, probe, "the backlog", func(a scalertest.Answer) bool { return a.Value == float64(n+1) })
			_, err := v.Channel.QueueDelete("q", false, false, false)
			require.NoError(t, err)
			awaitError(t, probe, `queue "q"`)
		}
	}
}

func rates(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Classic)
	inMode := func(mode string) keys { return keys{"host": v.HTTP, "queueName": "q", "mode": mode, "value": "10"} }
	assert.False(t, awaitValue(t, inMode("MessageRate"), 0).Active, "an unused queue has a rate of 0")

	totals := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": "q"})
	await(t, totals, "totals", func(a scalertest.Answer) bool { return a.Sample.Arrived.Known })
	v.Publish(t, "q", 1000)
	assert.True(t, awaitValue(t, inMode("DeliverGetRate"), 0).Active, "waiting messages wake the workload")
	awaitValue(t, inMode("PublishedToDeliveredRatio"), 20)
	awaitValue(t, inMode("ExpectedQueueConsumptionTime"), 20)
	v.Finish(t, "q", 30)
	await(t, totals, "1000 arrived and 30 finished", func(a scalertest.Answer) bool {
		return a.Sample.Arrived.Value == 1000 && a.Sample.Finished.Value == 30
	})

	for _, mode := range []string{"MessageRate", "DeliverGetRate"} {
		await(t, scalertest.NewProbe(t, scaler, inMode(mode)), "a rate", func(a scalertest.Answer) bool {
			v.Publish(t, "q", 2)
			v.Finish(t, "q", 2)
			return a.Value > 0
		})
	}
}

func tlsLogins(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Classic)
	v.Publish(t, "q", 3)
	for _, host := range []string{URL("https", b.HTTPS, v.Name), URL("amqps", b.AMQPS, v.Name)} {
		awaitValue(t, keys{"host": host, "queueName": "q", "ca": b.CA.CertPEM}, 3)
		awaitValue(t, keys{"host": host, "queueName": "q", "tlsSkipVerify": "true"}, 3)
		message := awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": host, "queueName": "q", "tls": "enable"}), "certificate")
		assert.NotContains(t, message, scalers.ErrLogin.Error())
	}

	b.Call(t, http.MethodPut, "users/by-certificate", keys{"password_hash": "", "tags": ""})
	b.Call(t, http.MethodPut, "permissions/"+v.Name+"/by-certificate", keys{"configure": ".*", "write": "", "read": ""})
	withCert := func(name string) keys {
		cert := b.CA.Issue(t, name)
		return keys{"host": "amqps://" + b.AMQPS + "/" + v.Name, "queueName": "q", "ca": b.CA.CertPEM, "cert": cert.CertPEM, "key": cert.KeyPEM}
	}
	awaitValue(t, withCert("by-certificate"), 3)
	awaitError(t, scalertest.NewProbe(t, scaler, withCert("stranger")), scalers.ErrLogin.Error())
}

// leastPrivilege holds the README's Permissions to their word.
func leastPrivilege(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "q", Classic)
	b.Call(t, http.MethodPut, "users/watcher", keys{"password": "ends in a space ", "tags": "management"})
	as := func(host, mode string) keys {
		return keys{"host": host, "queueName": "q", "mode": mode, "value": "1", "username": "watcher", "password": "ends in a space "}
	}
	_, err := scalertest.NewProbe(t, scaler, as(v.HTTP, "QueueLength")).Read()
	require.Error(t, err, "the user has no access to the virtual host yet")

	b.Call(t, http.MethodPut, "permissions/"+v.Name+"/watcher", keys{"configure": "", "write": "", "read": ""})
	awaitValue(t, as(v.HTTP, "MessageRate"), 0)
	v.Publish(t, "q", 2)
	awaitValue(t, as(v.HTTP, "QueueLength"), 2)
	pattern := as(v.HTTP, "QueueLength")
	pattern["useRegex"] = "true"
	awaitValue(t, pattern, 2)
	b.Call(t, http.MethodPut, "permissions/"+v.Name+"/watcher", keys{"configure": "^q$", "write": "", "read": ""})
	awaitValue(t, as(v.AMQP, "QueueLength"), 2)
}

// TestStatisticsOff also has the broker's default intervals, and ends with a crash.
func TestStatisticsOff(t *testing.T) {
	t.Parallel()
	b := Start(t, Options{Config: "management_agent.disable_metrics_collector = true"})
	v := b.NewVhost(t)
	v.Declare(t, "classic", Classic)
	v.Declare(t, "quorum", Quorum)

	// The management API alone would show the message at the quorum queue's next tick.
	linked := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "amqpHost": "amqp://" + b.AMQP, "queueName": "quorum"})
	await(t, linked, "the AMQP link", func(a scalertest.Answer) bool { return !strings.Contains(fmt.Sprint(a.Sample.Notes), "amqpHost") })
	v.Publish(t, "quorum", 5)
	first := await(t, linked, "an answer by AMQP", func(a scalertest.Answer) bool { return !strings.Contains(fmt.Sprint(a.Sample.Notes), "amqpHost") })
	assert.InDelta(t, 5, first.Value, 0)

	v.Publish(t, "classic", 5)
	assert.False(t, awaitValue(t, keys{"host": v.HTTP, "queueName": "classic"}, 5).Sample.Arrived.Known)
	awaitValue(t, keys{"host": v.HTTP, "queueName": "classic|quorum", "useRegex": "true"}, 10)
	awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": "classic", "mode": "MessageRate", "value": "1"}), "statistics are turned off")

	client := harness.Dial(t, harness.Serve(t).Addr)
	selfDeleting(t, b)

	direct := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": "quorum"})
	// Through a crash and a restart, each answer is the whole backlog or an error.
	check := func() error {
		answer, err := direct.Read() // the server's back-off would pass over the first moments
		errs := []error{err}
		if err == nil {
			require.InDelta(t, 5, answer.Value, 0, "read directly")
		}
		for _, host := range []string{v.HTTP, v.AMQP} {
			for _, queue := range []string{"classic", "quorum"} {
				ref := harness.Ref(queue, keys{"scalerType": "rabbitmq", "host": host, "queueName": queue, "sampleInterval": "1s"})
				answer, err := client.Evaluate(t.Context(), ref)
				if errs = append(errs, err); err == nil {
					require.InDelta(t, 5, answer.Value, 0, "%s at %.4s", queue, host)
				}
			}
		}
		return errors.Join(errs...)
	}
	harness.Eventually(t, "answers", check)
	b.Restart(t)
	harness.Eventually(t, "the outage to show", func() error {
		if check() == nil {
			return errors.New("still answering")
		}
		return nil
	})
	harness.Eventually(t, "answers again", check)
	harness.Holds(t, 2*time.Second, "the right answers", func() error {
		_ = check() // a busy machine may time out; a wrong value fails the test
		return nil
	})
}
