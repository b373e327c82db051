package kafkatest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// helperID is the client id of a Fake's own clients, which it neither counts nor fails.
const helperID = "kafkatest"

// A Fake is three kfake brokers. Without TLS it counts the requests and sockets
// of the scaler under test, and can fail towards it alone.
type Fake struct {
	Cluster
	Brokers *kfake.Cluster
	// ClientOptions are added to those of each Cluster.Client.
	ClientOptions []kgo.Opt
	// ClientTLS is those clients' TLS settings.
	ClientTLS *tls.Config

	faults  [3]atomic.Int32
	sockets atomic.Int64
	// strandings counts the calls of Strand.
	strandings atomic.Int32

	mu       sync.Mutex
	requests map[kmsg.Key]int
}

// A Fault is how a broker treats requests.
type Fault int32

// The faults.
const (
	Healthy Fault = iota
	Silent
	HangsUp
	// RefusesLogins hangs up on credentials, as kfake does on wrong ones.
	RefusesLogins
)

// StartFake starts the brokers, which stop when the test ends.
func StartFake(t testing.TB, options ...kfake.Opt) *Fake {
	t.Helper()
	return StartFakeBehind(t, nil, options...)
}

// StartFakeBehind is StartFake for brokers that the scaler reaches through the tap. The Fake's own clients pass it by.
func StartFakeBehind(t testing.TB, tap *Tap, options ...kfake.Opt) *Fake {
	t.Helper()
	f := &Fake{requests: map[kmsg.Key]int{}}
	nodes := 0
	listen := kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		advertised := listener.Addr()
		if tap != nil {
			advertised, err = net.ResolveTCPAddr(network, tap.Front(t, advertised.String()))
		}
		nodes++
		return fakeListener{listener, f, nodes - 1, advertised}, err
	})
	var err error
	f.Brokers, err = kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(len(f.faults)), listen,
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "200"}),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(f.Brokers.Close)

	f.Keys = map[string]string{"bootstrapServers": strings.Join(f.Brokers.ListenAddrs(), ",")}
	f.Client = func(t testing.TB, options ...kgo.Opt) *kgo.Client {
		t.Helper()
		options = append(options, kgo.SeedBrokers(f.Brokers.ListenAddrs()...), kgo.ClientID(helperID),
			kgo.MetadataMinAge(20*time.Millisecond), kgo.ProducerLinger(0), kgo.DisableClientMetrics())
		if tap != nil {
			options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				if f.ClientTLS != nil {
					return (&tls.Dialer{Config: f.ClientTLS}).DialContext(ctx, network, tap.brokers[address])
				}
				return new(net.Dialer).DialContext(ctx, network, tap.brokers[address])
			}))
		} else if f.ClientTLS != nil {
			options = append(options, kgo.DialTLSConfig(f.ClientTLS))
		}
		client, err := kgo.NewClient(append(options, f.ClientOptions...)...)
		require.NoError(t, err)
		t.Cleanup(client.Close)
		return client
	}
	return f
}

// SetFault changes how a broker treats the scaler's requests from now on.
func (f *Fake) SetFault(node int32, fault Fault) { f.faults[node].Store(int32(fault)) }

// Strand silences the scaler's open sockets for good and lets new ones work, as when a firewall loses its table.
func (f *Fake) Strand() { f.strandings.Add(1) }

// AcceptTokens has the brokers take OAUTHBEARER logins whose first message passes the check.
func (f *Fake) AcceptTokens(check func(message string) bool) {
	f.Answer(kmsg.SASLHandshake, func(request kmsg.Request) kmsg.Response { return request.ResponseKind() })
	f.Answer(kmsg.SASLAuthenticate, func(request kmsg.Request) kmsg.Response {
		reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !check(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)) {
			reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return reply
	})
}

// Answer replies to one kind of request in the brokers' place, unless reply returns nil.
func (f *Fake) Answer(kind kmsg.Key, reply func(kmsg.Request) kmsg.Response) {
	f.Brokers.ControlKey(kind.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.Brokers.KeepControl()
		response := reply(request)
		return response, nil, response != nil
	})
}

// Sockets returns how many the scaler has open.
func (f *Fake) Sockets() int { return int(f.sockets.Load()) }

// TakeRequests returns the scaler's requests since the last call, by kind and in all.
func (f *Fake) TakeRequests() (byKind map[kmsg.Key]int, total int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	byKind = maps.Clone(f.requests)
	clear(f.requests)
	for _, n := range byKind {
		total += n
	}
	return byKind, total
}

type fakeListener struct {
	net.Listener
	fake       *Fake
	node       int
	advertised net.Addr
}

func (l fakeListener) Addr() net.Addr { return l.advertised }

func (l fakeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &fakeConn{Conn: conn, fakeListener: &l, strandings: l.fake.strandings.Load()}, nil
}

// A fakeConn looks at the header of each request that the broker reads.
type fakeConn struct {
	net.Conn
	fakeListener *fakeListener
	counted      bool
	// strandings is the Fake's count when this was opened.
	strandings int32
}

// The client ids, each after its length, of our scaler and of KEDA's, which benchmarks count beside it.
var scalerID, builtInID = []byte("\x00\x0ebacklog-scaler"), []byte("\x00\x06sarama")

func (c *fakeConn) Read(p []byte) (int, error) {
	f := c.fakeListener.fake
	n, err := c.Conn.Read(p)
	// The broker reads a request's size apart. Then come its key, version, number and client id.
	const idAt = 8
	if n > idAt && (bytes.HasPrefix(p[idAt:n], scalerID) || bytes.HasPrefix(p[idAt:n], builtInID)) {
		if !c.counted {
			c.counted = true
			f.sockets.Add(1)
		}
		kind := kmsg.Key(binary.BigEndian.Uint16(p))
		f.mu.Lock()
		f.requests[kind]++
		f.mu.Unlock()
		fault := Fault(f.faults[c.fakeListener.node].Load())
		if c.strandings < f.strandings.Load() {
			fault = Silent
		}
		switch fault {
		case Silent:
			for err == nil {
				_, err = c.Conn.Read(p)
			}
			n = 0
		case HangsUp:
			n, err = 0, net.ErrClosed
		case RefusesLogins:
			if kind == kmsg.SASLAuthenticate {
				n, err = 0, net.ErrClosed
			}
		}
	}
	if err != nil && c.counted {
		c.counted = false
		f.sockets.Add(-1)
	}
	return n, err
}
