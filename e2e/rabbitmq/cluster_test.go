package rabbitmq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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

// moveLeader has a quorum queue's leader hand over in a second, by when the witnesses are reading.
func moveLeader(t *testing.T, v *Vhost, queue string, from, to *Broker) {
	from.Eval(t, fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"%s">>)), {Name, _} = amqqueue:get_pid(Q),
		timer:apply_after(1000, ra, transfer_leadership, [{Name, node()}, {Name, '%s'}]).`, v.Name, queue, to.Name))
}

func ledBy(b *Broker, v *Vhost, queue string) error {
	var q struct{ Leader string }
	err := b.Get("queues/"+v.Name+"/"+queue+"?disable_stats=true", &q)
	if err == nil && q.Leader != b.Name {
		err = fmt.Errorf("the leader is %q", q.Leader)
	}
	return err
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
	all := slices.Concat(quorum, classic)
	ownQuorum, ownClassic := through(c[2])
	watch(t, slices.Concat(all, ownQuorum, ownClassic), 0, answers)
	for _, b := range c {
		awaitError(t, scalertest.NewProbe(t, scaler, keys{"host": URL("http", b.HTTP, v.Name), "queueName": "job.log"}), "is a stream")
	}

	t.Log("the leader moves")
	moveLeader(t, v, "job.quorum", c[2], c[1])
	watch(t, all, 8*time.Second, answers)
	c[1].Await(t, "the leader's move", func() error { return ledBy(c[1], v, "job.quorum") })

	t.Log("the node that holds the classic queue and led the quorum queue is lost")
	moveLeader(t, v, "job.quorum", c[1], c[2])
	watch(t, all, 4*time.Second, answers)
	c[2].Await(t, "the leader's return", func() error { return ledBy(c[2], v, "job.quorum") })
	c[2].Kill()
	watch(t, all, 8*time.Second, either)
	watch(t, quorum, 0, answers)
	watch(t, classic, 0, fails)
	_, newcomers := through(c[0])
	watch(t, newcomers, 0, fails)

	t.Log("the quorum queues lose their majority")
	c[1].Kill()
	survivors := slices.DeleteFunc(quorum, func(w witness) bool {
		// Over AMQP alone, the broker reports such a queue as empty.
		return !strings.HasPrefix(w.what, c[0].Name) || strings.Contains(w.what, "managementHost")
	})
	watch(t, survivors, 5*time.Second, either) // a member that is left may still give the true count over AMQP
	watch(t, survivors[:1], 0, fails)
}
