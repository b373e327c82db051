package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// A channel takes one request at a time. quickChannels serve a nearby broker. A request
	// that outlasts quickAnswer gives up its turn, so that distance and queues that do not
	// answer open more channels, up to mostChannels, and hold up no other queue.
	quickChannels = 16
	quickAnswer   = 20 * time.Millisecond
	mostChannels  = 1024
	// leaderWait is how long the broker waits for a quorum queue's leader before it
	// makes up an answer of no messages and no consumers.
	leaderWait = 250 * time.Millisecond
	// asks is how often such an answer is asked for again.
	asks = 3
)

// An amqpLink asks for queues' lengths with passive declares, which create nothing.
type amqpLink struct {
	conn   *amqp.Connection
	socket net.Conn
	closed <-chan *amqp.Error
	// turns holds a token for each quick request under way, and busy for each of any kind.
	turns, busy chan struct{}
	idle        chan *amqp.Channel
	// asking has a *kit.Shared[declared] for each queue being asked, so that one that
	// does not answer takes only one channel.
	asking sync.Map
}

// declared is the answer to a passive declare.
type declared struct {
	ready     float64
	consumers int
}

// blank reports whether the answer is the one that the broker makes up for a quorum queue without a leader.
func (d declared) blank() bool { return d == declared{} }

func dialAMQP(ctx context.Context, at address, secured *tls.Config) (*amqpLink, error) {
	var conn *amqp.Connection
	socket, err := openSocket(ctx, at, secured, func(link net.Conn) (err error) {
		conn, err = handshake(link, at.vhost, authentication(at, secured))
		return err
	})
	if err != nil {
		return nil, err
	}
	channels := int(conn.Config.ChannelMax)
	return &amqpLink{
		conn: conn, socket: socket, closed: conn.NotifyClose(make(chan *amqp.Error, 1)),
		turns: make(chan struct{}, quickChannels), busy: make(chan struct{}, channels), idle: make(chan *amqp.Channel, channels),
	}, nil
}

func (l *amqpLink) Close() error {
	cut := time.AfterFunc(hedgeDelay, func() { _ = l.socket.Close() })
	defer cut.Stop()
	if err := l.conn.Close(); !errors.Is(err, amqp.ErrClosed) {
		return err
	}
	return nil
}

// inspect asks about a queue, or joins the request under way.
func (l *amqpLink) inspect(name string) *kit.Request[declared] {
	shared, _ := l.asking.LoadOrStore(name, &kit.Shared[declared]{})
	return shared.(*kit.Shared[declared]).Refresh(0, func() (declared, error) {
		defer l.asking.CompareAndDelete(name, shared)
		q, err := l.onChannel(name)
		refusal, refused := errors.AsType[*amqp.Error](err)
		switch {
		case err == nil:
			return q, nil
		case l.conn.IsClosed():
			err = fmt.Errorf("%w: %w", scalers.ErrDisconnected, err)
		case refused:
			err = fmt.Errorf("queue %q: %.300s", name, refusal.Reason)
		}
		return declared{}, err
	})
}

func (l *amqpLink) onChannel(name string) (q declared, err error) {
	l.turns <- struct{}{}
	yield := sync.OnceFunc(func() { <-l.turns })
	defer yield()
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	defer time.AfterFunc(quickAnswer, yield).Stop()

	var channel *amqp.Channel
	select {
	case channel = <-l.idle:
	default:
	}
	if channel == nil || channel.IsClosed() {
		if channel, err = l.conn.Channel(); err != nil {
			return q, err
		}
	}
	if q, err = declare(channel, name); channel.IsClosed() {
		_ = channel.Close() // the broker closes it after any refusal; this frees its number
	} else {
		l.idle <- channel
	}
	return q, err
}

// declare tells an empty queue from a made-up answer by the time that it took. A request
// that the channel answers by itself shows how much of that was the way there and back.
func declare(channel *amqp.Channel, name string) (declared, error) {
	for range asks {
		began := time.Now()
		reply, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
		q, took := declared{float64(reply.Messages), reply.Consumers}, time.Since(began)
		if err != nil || !q.blank() || took < leaderWait {
			return q, err
		}
		began = time.Now()
		if err := channel.Qos(0, 0, false); err != nil || took-time.Since(began) < leaderWait/2 {
			return q, err
		}
	}
	return declared{}, fmt.Errorf("queue %q reads as empty, but so slowly that the broker may not have reached it", name)
}
