package rabbitmq

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// suspend stops the processes of a virtual host's classic queues whose names start with "stuck", as a
// very busy queue seems stopped.
func suspend(t *testing.T, b *Broker, v *Vhost) {
	b.Eval(t, fmt.Sprintf(`[sys:suspend(amqqueue:get_pid(Q)) || Q <- rabbit_amqqueue:list(<<"%s">>),
		{resource, _, _, <<"stuck", _/binary>>} <- [amqqueue:get_name(Q)]].`, v.Name))
}

// stuckQueues returns a function that names one more of n queues that never answer. Its first call makes them.
func stuckQueues(b *Broker, v *Vhost, n int) func(*testing.T) string {
	var made sync.Once
	var named atomic.Int64
	return func(t *testing.T) string {
		made.Do(func() {
			for i := range n {
				v.Declare(t, fmt.Sprint("stuck-", i), Classic)
			}
			suspend(t, b, v)
		})
		return fmt.Sprint("stuck-", (named.Add(1)-1)%int64(n))
	}
}

// stuckNeighbour reads beside a queue that holds up every listing of its virtual host.
func stuckNeighbour(t *testing.T, b *Broker) {
	v := b.NewVhost(t)
	v.Declare(t, "stuck", Classic)
	v.Declare(t, "work.quorum", Quorum)
	v.Publish(t, "work.quorum", 100)
	for i := range 20 {
		v.Declare(t, fmt.Sprint("work.", i), Classic)
		v.Publish(t, fmt.Sprint("work.", i), 1)
	}
	v.Publish(t, "stuck", 1000)
	awaitValue(t, keys{"host": v.HTTP, "queueName": ".", "useRegex": "true"}, 1120)
	awaitStatistics(t, b, v, 1120)
	suspend(t, b, v)

	for pattern, want := range map[string]float64{`^work`: 120, `^work\.1`: 11, `quorum`: 100, `stuck`: 1000} {
		probe := scalertest.NewProbe(t, scaler, keys{"host": v.HTTP, "queueName": pattern, "useRegex": "true"})
		assert.InDelta(t, want, await(t, probe, "any answer", func(scalertest.Answer) bool { return true }).Value, 0, pattern)
	}
	awaitValue(t, keys{"host": v.HTTP, "queueName": "work.quorum"}, 100)
}

func awaitStatistics(t *testing.T, b *Broker, v *Vhost, want int) {
	b.Await(t, "the statistics", func() error {
		var queues []struct{ Messages int }
		err, sum := b.Get("queues/"+v.Name, &queues), 0
		for _, q := range queues {
			sum += q.Messages
		}
		if err == nil && sum != want {
			err = fmt.Errorf("they show %d messages", sum)
		}
		return err
	})
}
