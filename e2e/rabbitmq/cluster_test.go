package rabbitmq

import (
	"errors"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// A witness reads a backlog that does not change. Each answer must be right or an error.
type witness struct {
	what  string
	probe *scalertest.Probe
	want  float64
}

func (w witness) read(t *testing.T) error {
	answer, err := w.probe.Read()
	if err != nil {
		return fmt.Errorf("%s: %w", w.what, err)
	}
	assert.InDelta(t, w.want, answer.Value, 0, w.what)
	return nil
}

// watch has every witness read side by side, for at least a period, and until done accepts its latest result.
func watch(t *testing.T, witnesses []witness, period time.Duration, done func(error) bool) {
	t.Helper()
	results := make(chan error)
	for _, w := range witnesses {
		go func() {
			began, err := time.Now(), w.read(t)
			for ; time.Since(began) < period || !done(err) && time.Since(began) < harness.Patience; err = w.read(t) {
				time.Sleep(200 * time.Millisecond)
			}
			if done(err) {
				results <- nil
			} else {
				results <- errors.Join(fmt.Errorf("%s did not settle", w.what), err)
			}
		}()
	}
	var errs []error
	for range witnesses {
		errs = append(errs, <-results)
	}
	require.NoError(t, errors.Join(errs...))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, Options{})
	v := c[2].NewVhost(t)
	v.Declare(t, "job.quorum", Quorum)
	v.Declare(t, "job.classic", Classic)
	v.Declare(t, "job.log", amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream})
	v.Publish(t, "job.quorum", 100)
	v.Publish(t, "job.classic", 20)
	other := c[0].Vhost(t, v.Name)
	other.Declare(t, "job.other.quorum", Quorum)
	other.Publish(t, "job.other.quorum", 3)
	require.Same(t, c[2], c.Leader(t, v.Name, "job.quorum"))
	awaitStatistics(t, c[0], v, 123)

	// through gives the witnesses of the quorum queues, and those that need the third node's classic queue.
	through := func(nodes ...*Broker) (quorum, classic []witness) {
		for _, b := range nodes {
			http, amqp := URL("http", b.HTTP, v.Name), URL("amqp", b.AMQP, v.Name)
			of := func(want float64, k keys) witness {
				return witness{fmt.Sprint(b.Name, k), scalertest.NewProbe(t, scaler, k), want}
			}
			quorum = append(quorum,
				of(100, keys{"host": http, "queueName": "job.quorum"}),
				of(100, keys{"host": amqp, "queueName": "job.quorum"}),
				of(100, keys{"host": amqp, "queueName": "job.quorum", "managementHost": "none"}),
				of(103, keys{"host": http, "queueName": "quorum", "useRegex": "true"}))
			classic = append(classic,
				of(20, keys{"host": http, "queueName": "job.classic"}),
				of(123, keys{"host": http, "queueName": "^job", "useRegex": "true"}))
		}
		return quorum, classic
	}
	answers, fails, either := func(err error) bool { return err == nil }, func(err error) bool { return err != nil }, func(error) bool { return true }

	t.Log("every node gives the same answers")
	quorum, classic := through(c[0], c[1])
	all := append(quorum[:len(quorum):len(quorum)], classic...)
	ownQuorum, ownClassic := through(c[2])
	watch(t, append(append(ownQuorum, ownClassic...), all...), 0, answers)
	for _, b := range c {
		awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": URL("http", b.HTTP, v.Name), "queueName": "job.log"}), "is a stream")
	}

	t.Log("the leader moves")
	c[2].Eval(t, fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"job.quorum">>)),
		{Name, _} = Leader = amqqueue:get_pid(Q), timer:apply_after(2000, ra, transfer_leadership, [Leader, {Name, '%s'}]).`, v.Name, c[1].Name))
	watch(t, all, 8*time.Second, answers)
	require.Same(t, c[1], c.Leader(t, v.Name, "job.quorum"))

	t.Log("the node that holds the classic queue and led the quorum queue is lost")
	c[1].Eval(t, fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"job.quorum">>)),
		{migrated, _} = rabbit_quorum_queue:transfer_leadership(Q, '%s').`, v.Name, c[2].Name))
	watch(t, all, 0, answers)
	c[2].Kill()
	watch(t, all, 8*time.Second, either)
	watch(t, quorum, 0, answers)
	watch(t, classic, 0, fails)
	_, newcomers := through(c[0])
	watch(t, newcomers, 0, fails)
}
