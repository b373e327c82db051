package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/backlog-scaler/backlog-scaler/e2e/rabbitmq"
)

// A rabbitQueue is a store that counts its writes, so that a repeat goes on where the last try stopped.
type rabbitQueue struct {
	t               *testing.T
	cluster         *rabbitCluster
	name, queueType string
	// home holds a classic queue, and is a quorum queue's first leader.
	home           *rabbitmq.Broker
	sent, finished int
	// unconfirmed says that the last send failed. RabbitMQ may keep a message that it has nacked.
	unconfirmed bool
}

func (q *rabbitQueue) keys() map[string]string {
	return map[string]string{"scalerType": "rabbitmq", "queueName": q.name, "value": threshold}
}

func (c *rabbitCluster) running() []*rabbitmq.Broker {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *rabbitmq.Broker) bool { return !n.Running() })
}

// write uses a channel to the queue's home, or to another node if that can serve.
func (q *rabbitQueue) write(use func(*amqp.Channel) error) error {
	q.cluster.writing.RLock()
	defer q.cluster.writing.RUnlock()
	through := q.home
	if q.queueType == amqp.QueueTypeQuorum && !through.Running() {
		through = q.cluster.running()[0]
	}
	return q.cluster.withChannel(through, func(channel *amqp.Channel) error {
		err := use(channel)
		if err != nil {
			q.t.Logf("a write to %s failed, and may have taken effect: %v", q.name, err)
		}
		return err
	})
}

func (q *rabbitQueue) create(context.Context) error {
	return q.write(func(channel *amqp.Channel) error {
		q.sent, q.finished = 0, 0
		_, err := channel.QueueDeclare(q.name, true, false, false, false, amqp.Table{amqp.QueueTypeArg: q.queueType})
		return err
	})
}

func (q *rabbitQueue) remove(context.Context) error {
	return q.write(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(q.name, false, false, false)
		return err
	})
}

func (q *rabbitQueue) send(_ context.Context, _, end int) error {
	return q.write(func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		if q.unconfirmed {
			length, err := q.length(channel)
			if err != nil {
				return err
			}
			q.sent = max(q.sent, q.finished+length)
		}
		q.unconfirmed = true
		var confirmations []*amqp.DeferredConfirmation
		for range end - q.sent {
			confirmation, err := channel.PublishWithDeferredConfirm("", q.name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
			if err != nil {
				return err
			}
			confirmations = append(confirmations, confirmation)
		}
		for _, confirmation := range confirmations {
			if confirmation.Wait() {
				q.sent++
			}
		}
		if q.sent < end {
			return fmt.Errorf("%d messages were not confirmed", end-q.sent)
		}
		q.unconfirmed = false
		return nil
	})
}

func (q *rabbitQueue) finish(_ context.Context, _, end int) error {
	return q.write(func(channel *amqp.Channel) error {
		for ; q.finished < end; q.finished++ {
			if err := q.take(channel); err != nil {
				return err
			}
		}
		return nil
	})
}

// take needs no acknowledgement, so AMQP's count of ready messages is the whole backlog.
func (q *rabbitQueue) take(channel *amqp.Channel) error {
	_, found, err := channel.Get(q.name, true)
	if err == nil && !found {
		return errors.New("the queue is empty")
	}
	return err
}

func (q *rabbitQueue) length(channel *amqp.Channel) (int, error) {
	state, err := channel.QueueDeclarePassive(q.name, true, false, false, false, nil)
	return state.Messages, err
}

// dropRedelivered takes the finished messages that a crash brought back. Writes must be held back.
func (q *rabbitQueue) dropRedelivered() error {
	return q.cluster.withChannel(q.home, func(channel *amqp.Channel) error {
		length, err := q.length(channel)
		for ; err == nil && length > q.sent-q.finished; length-- {
			err = q.take(channel)
		}
		return err
	})
}

// probe asks any running node, in either protocol. Neither client takes a context.
func (q *rabbitQueue) probe(ctx context.Context) error {
	n, done := pick(q.cluster.running()), make(chan error, 1)
	ask := pick([]func() error{
		func() error { return n.Get("queues/"+vhost+"/"+q.name+"?disable_stats=true&columns=name", nil) },
		func() error {
			return q.cluster.withChannel(n, func(channel *amqp.Channel) error {
				_, err := q.length(channel)
				return err
			})
		},
	})
	go func() { done <- ask() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
