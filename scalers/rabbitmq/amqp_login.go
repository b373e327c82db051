package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// heartbeat finds a silent broker in one and a half times as long.
const heartbeat = 5 * time.Second

// openSocket connects to an AMQP URL, with TLS where it asks for that, and calls login.
// The libraries do not all take a context, so the socket is closed under them if ctx ends.
func openSocket(ctx context.Context, at address, secured *tls.Config, login func(net.Conn) error) (net.Conn, error) {
	socket, err := scalers.Dial(ctx, "tcp", net.JoinHostPort(at.base.Hostname(), at.amqpPort()))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	link := socket
	if at.isTLS() {
		encrypted := tls.Client(socket, at.named(secured))
		link, err = encrypted, encrypted.HandshakeContext(ctx)
	}
	if err == nil {
		err = login(link)
	}
	if !stop() {
		return nil, fmt.Errorf("the broker has not answered: %w", ctx.Err())
	}
	if err != nil {
		_ = socket.Close() // the broker may have closed it first
		return nil, err
	}
	return socket, nil
}

func handshake(socket net.Conn, vhost string, login amqp.Authentication) (*amqp.Connection, error) {
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(connectionName)
	conn, err := amqp.Open(newCheckedConn(socket), amqp.Config{
		SASL:  []amqp.Authentication{promptRefusal{login, properties}},
		Vhost: vhost, Heartbeat: heartbeat, ChannelMax: mostChannels, Locale: "en_US", Properties: properties,
	})
	switch {
	case errors.Is(err, amqp.ErrCredentials), errors.Is(err, amqp.ErrSASL):
		return nil, fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	case errors.Is(err, amqp.ErrVhost):
		return nil, fmt.Errorf("the virtual host %q is missing, down or closed to this user", vhost)
	case err != nil:
		return nil, fmt.Errorf("opening an AMQP connection: %w", err)
	}
	return conn, nil
}

// connectionName is what the broker lists our connections as.
const connectionName = "backlog-scaler"

// amqpPassword returns an AMQP URL's login, which is guest where it gives none. ok is
// false for a login by certificate, which is used where there is one and no password.
func amqpPassword(at address, secured *tls.Config) (user, password string, ok bool) {
	password, hasPassword := at.user.Password()
	if !hasPassword {
		password = "guest"
	}
	hasCert := at.isTLS() && len(secured.Certificates) > 0
	byCert := at.mechanism() == "external" || at.mechanism() == "" && hasCert && !hasPassword
	return cmp.Or(at.user.Username(), "guest"), password, !byCert
}

func (a address) mechanism() string { return strings.ToLower(a.params.Get("auth_mechanism")) }

func authentication(at address, secured *tls.Config) amqp.Authentication {
	switch user, password, ok := amqpPassword(at, secured); {
	case !ok:
		return &amqp.ExternalAuth{}
	case at.mechanism() == "amqplain":
		return &amqp.AMQPlainAuth{Username: user, Password: password}
	default:
		return &amqp.PlainAuth{Username: user, Password: password}
	}
}

// promptRefusal asks the broker to refuse a bad login at once; otherwise it stays
// silent for 3 s, which reads as an outage. The library sets its own capabilities
// just before it calls Response, so that is the only place to add one.
type promptRefusal struct {
	amqp.Authentication
	properties amqp.Table
}

func (p promptRefusal) Response() string {
	if capabilities, ok := p.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return p.Authentication.Response()
}
