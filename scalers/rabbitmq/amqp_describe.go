package rabbitmq

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// describeEvery is how long a queue's description serves, and the wait after a failed login.
	describeEvery = 5 * time.Minute
	// describerIdle is how long the connection is kept after a question.
	describerIdle = 5 * time.Second
	// largestDescription bounds what the broker may send for one question.
	largestDescription = 64 << 10
	managementNode     = "/management"
)

// A describer asks how queues were declared, which AMQP 0-9-1 does not tell. RabbitMQ 4
// does over AMQP 1.0, on the same port and to the same login.
type describer struct {
	life    context.Context
	address address
	tls     *tls.Config

	mu sync.Mutex
	// pair is nil while there is no connection, and failure then says why none is tried before retryAt.
	pair    *linkPair
	failure error
	retryAt time.Time
}

// A linkPair is a connection with a link to the broker's management node, and one back.
type linkPair struct {
	socket   *meteredConn
	conn     *amqp10.Conn
	sender   *amqp10.Sender
	receiver *amqp10.Receiver
	idle     *time.Timer
}

// A meteredConn ends once the broker has sent largestDescription since the last reset.
type meteredConn struct {
	net.Conn
	mu       sync.Mutex
	received int
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.received += n; c.received > largestDescription {
		return 0, io.ErrShortBuffer
	}
	return n, err
}

func (c *meteredConn) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = 0
}

// describes reports whether the broker at the other end of a link has the management node.
func describes(l *amqpLink) bool {
	var major int
	_, err := fmt.Sscanf(fmt.Sprint(l.conn.Properties["version"]), "%d.", &major)
	return err == nil && major >= 4 && strings.Contains(fmt.Sprint(l.conn.Properties["product"]), "RabbitMQ")
}

func (d *describer) describe(name string) (*queue, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, cancel := context.WithTimeout(d.life, scalers.LoginTimeout)
	defer cancel()
	if d.pair == nil && time.Now().After(d.retryAt) {
		if d.pair, d.failure = d.connect(ctx); d.failure != nil {
			d.retryAt = time.Now().Add(describeEvery)
		}
	}
	if d.pair == nil {
		return nil, d.failure
	}
	d.pair.idle.Reset(describerIdle)
	reply, err := d.pair.get(ctx, "/queues/"+url.PathEscape(name))
	if err != nil {
		d.pair.close() // a late reply would pass for the next question's
		d.pair = nil
		return nil, err
	}
	fields, ok := reply.Value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("the broker answered %.300q", fmt.Sprint(reply.Value))
	}
	q := &queue{Name: name, AutoDelete: fields["auto_delete"] == true}
	q.Type, _ = fields["type"].(string)
	given, _ := fields["arguments"].(map[string]any)
	q.Arguments.value = arguments{SingleActive: given["x-single-active-consumer"] == true, Expires: given["x-expires"] != nil}
	return q, nil
}

func (d *describer) connect(ctx context.Context) (*linkPair, error) {
	options := &amqp10.ConnOptions{ContainerID: connectionName, HostName: "vhost:" + d.address.vhost, SASLType: amqp10.SASLTypeExternal("")}
	if user, password, ok := amqpPassword(d.address, d.tls); ok {
		options.SASLType = amqp10.SASLTypePlain(user, password)
	}
	p := &linkPair{}
	_, err := openSocket(ctx, d.address, d.tls, func(link net.Conn) (err error) {
		p.socket = &meteredConn{Conn: link}
		if p.conn, err = amqp10.NewConn(ctx, p.socket, options); err != nil {
			return err
		}
		return p.attach(ctx)
	})
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(d.life, p.close)
	p.idle = time.AfterFunc(describerIdle, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if stop() {
			p.close()
		}
		if d.pair == p {
			d.pair = nil
		}
	})
	return p, nil
}

func (p *linkPair) attach(ctx context.Context) error {
	session, err := p.conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	paired, settled := map[string]any{"paired": true}, amqp10.SenderSettleModeSettled.Ptr()
	// The broker ends the session if a request comes before the receiver's credit, so the receiver goes first.
	p.receiver, err = session.NewReceiver(ctx, managementNode, &amqp10.ReceiverOptions{
		Name: connectionName, Properties: paired, TargetAddress: managementNode, RequestedSenderSettleMode: settled, Credit: 64,
	})
	if err != nil {
		return err
	}
	p.sender, err = session.NewSender(ctx, managementNode, &amqp10.SenderOptions{
		Name: connectionName, Properties: paired, SourceAddress: managementNode, SettlementMode: settled,
	})
	return err
}

func (p *linkPair) get(ctx context.Context, path string) (*amqp10.Message, error) {
	p.socket.reset()
	method, replyTo := "GET", "$me"
	request := &amqp10.Message{
		Properties: &amqp10.MessageProperties{MessageID: path, To: &path, Subject: &method, ReplyTo: &replyTo},
		Value:      amqp10.Null{},
	}
	if err := p.sender.Send(ctx, request, nil); err != nil {
		return nil, err
	}
	reply, err := p.receiver.Receive(ctx, nil)
	if err != nil {
		return nil, err
	}
	return reply, p.receiver.AcceptMessage(ctx, reply)
}

func (p *linkPair) close() {
	cut := time.AfterFunc(hedgeDelay, func() { _ = p.socket.Close() })
	defer cut.Stop()
	_ = p.conn.Close() // nobody is left to tell
}
