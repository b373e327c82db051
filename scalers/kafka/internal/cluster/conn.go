package cluster

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const clientID = "backlog-scaler"

// maxThrottle bounds the pause that a broker can ask for.
const maxThrottle = 10 * time.Minute

// A brokerConn is one logged-in socket to a broker, used by one caller at a time.
//
// Sarama logs in. Every other request goes through exchange, which can pipeline
// them, bounds what their replies decode to, and sees their throttle times.
type brokerConn struct {
	socket   net.Conn
	address  string
	versions map[kmsg.Key]int16
	sent     int32
	// roundTrip is how long the first request took.
	roundTrip time.Duration
	// readyAt is when the login ended. It must be repeated at renewAt, unless that is zero.
	readyAt, renewAt time.Time
	idleSince        time.Time
	// The broker reads nothing from the socket before mutedUntil, because of a reply to mutedBy.
	mutedUntil time.Time
	mutedBy    kmsg.Key
}

// A dialer makes the connections of one Connection.
type dialer struct {
	tls    *tls.Config
	sasl   SASL
	tokens TokenFunc
}

// dial takes up to scalers.LoginTimeout.
func (d dialer) dial(ctx context.Context, address string) (*brokerConn, error) {
	ctx, cancel := context.WithTimeout(ctx, scalers.LoginTimeout)
	defer cancel()
	dial := scalers.Dial
	if d.tls != nil {
		dial = (&tls.Dialer{NetDialer: scalers.Dialer(), Config: d.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, classify(err)
	}
	l := &brokerConn{socket: socket, address: address}
	if err := l.use(ctx, l.agreeVersions); err != nil {
		return nil, err
	}
	if err := d.logIn(ctx, l); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *brokerConn) agreeVersions() error {
	began := time.Now()
	reply, err := send[*kmsg.ApiVersionsResponse](l, &kmsg.ApiVersionsRequest{})
	if err != nil {
		return fmt.Errorf("opening the connection (check tls and sasl): %w", err)
	}
	l.roundTrip, l.versions = time.Since(began), make(map[kmsg.Key]int16)
	for _, key := range reply.ApiKeys {
		l.versions[kmsg.Key(key.ApiKey)] = key.MaxVersion
	}
	// Before this version, asking about a topic can create it.
	if !l.supports(kmsg.Metadata, 4) {
		return errors.New("the broker is older than Kafka 1.0")
	}
	return nil
}

func (l *brokerConn) supports(key kmsg.Key, version int16) bool {
	newest, ok := l.versions[key]
	return ok && newest >= version
}

// use runs f, and closes the connection if f fails or ctx ends first.
func (l *brokerConn) use(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, l.close)
	err := scalers.Guard(f)
	if !stop() {
		return NoAnswer(ctx)
	}
	if err != nil {
		l.close()
	}
	return classify(err)
}

func (l *brokerConn) close() { _ = l.socket.Close() }

// send makes one request, whose reply is a T.
func send[T kmsg.Response](l *brokerConn, request kmsg.Request) (reply T, err error) {
	replies, err := l.exchange(request)
	if err != nil {
		return reply, err
	}
	return replies[0].(T), nil
}

// frameBuffers spares each large request the many copies of a growing slice.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// exchange makes requests in one round trip, each at the newest version that both
// sides have. The broker handles them in order. It returns the replies that came
// before an error too.
func (l *brokerConn) exchange(requests ...kmsg.Request) ([]kmsg.Response, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	frames, firstID := frameBuffers.Get().(*[]byte), l.sent+1
	for _, request := range requests {
		key := kmsg.Key(request.Key())
		request.SetVersion(min(layouts[key].newest, l.versions[key]))
		l.sent++
		// The formatter takes a frame to start its slice, so it is given only the spare room.
		*frames = append(*frames, formatter.AppendRequest((*frames)[len(*frames):], request, l.sent)...)
	}
	// A broker reads no more while its reply waits to be taken, so we read as we write.
	// A write fails only with the socket, which the read then reports.
	go func() {
		_, _ = l.socket.Write(*frames)
		*frames = (*frames)[:0]
		frameBuffers.Put(frames)
	}()

	var memory scalers.Reply
	defer memory.Release()
	replies := make([]kmsg.Response, 0, len(requests))
	for i, request := range requests {
		reply := request.ResponseKind()
		if err := l.receive(reply, firstID+int32(i), &memory); err != nil {
			return replies, err
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

func (l *brokerConn) receive(reply kmsg.Response, id int32, memory *scalers.Reply) error {
	var header struct{ Size, ID int32 }
	if err := binary.Read(l.socket, binary.BigEndian, &header); err != nil {
		return err
	}
	if header.ID != id || header.Size < 5 {
		return errors.New("the reply does not match the request")
	}
	if err := memory.Grow(int(header.Size)); err != nil {
		return err
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(l.socket, body); err != nil {
		return err
	}
	if reply.IsFlexible() {
		if body[0] != 0 {
			return errors.New("the reply's header has tagged fields, and the protocol defines none")
		}
		body = body[1:]
	}
	size, err := decodedSize(reply, body)
	if err != nil {
		return err
	}
	if err := memory.Grow(size); err != nil {
		return err
	}
	if err := reply.ReadFrom(body); err != nil {
		return err
	}
	if throttled, ok := reply.(kmsg.ThrottleResponse); ok {
		// Before Kafka 2.0 the broker has waited already.
		if millis, ahead := throttled.Throttle(); ahead && millis > 0 {
			l.mutedUntil = time.Now().Add(min(time.Duration(millis)*time.Millisecond, maxThrottle))
			l.mutedBy = kmsg.Key(reply.Key())
		}
	}
	return nil
}

// NoAnswer is the error for a request whose context has ended.
func NoAnswer(ctx context.Context) error { return fmt.Errorf("no answer: %w", context.Cause(ctx)) }

func classify(err error) error {
	if refusesLogin(err) {
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	}
	return err
}

// errorOf returns nil for the code that means none.
func errorOf(code int16) error {
	if code == 0 {
		return nil
	}
	return sarama.KError(code)
}
