package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// A link is given up after missedPings pings in a row get no answer.
	pingInterval = time.Second
	missedPings  = 3
)

// Connect implements scalers.Connection.
func (c connection) Connect(ctx context.Context, _ *slog.Logger) (scalers.Client, error) {
	servers := strings.Split(c.Servers, ",")
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	l, err := kit.FirstAddress(ctx, servers, c.open, (*link).close)
	if err != nil {
		return nil, err
	}
	notes, err := c.checkAccount(ctx, l)
	if err != nil {
		l.close()
		return nil, err
	}
	return &client{link: l, notes: notes, background: make(window, batchWindow)}, nil
}

// open logs in to one server. The library does not reconnect: the server does,
// with its own back-off.
func (c connection) open(ctx context.Context, server string) (*link, error) {
	options, err := c.login()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	dialer := &dialer{ctx: ctx, tls: tlsConfig, tlsFirst: c.TLSFirst, release: func() bool { return true }}
	l := newLink(c.InboxPrefix)
	// The dialer sees to TLS, so the library gets the address without its scheme.
	_, address, _ := strings.Cut(server, "://")
	l.conn, err = nats.Connect(address, append(options,
		nats.Name("backlog-scaler"), nats.NoReconnect(), nats.IgnoreDiscoveredServers(),
		nats.SetCustomDialer(dialer), nats.SkipHostLookup(),
		nats.Timeout(scalers.LoginTimeout), nats.FlusherTimeout(scalers.DefaultTimeout),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(missedPings),
		nats.ErrorHandler(l.onError), nats.ClosedHandler(l.onClosed))...)
	if l.socket = dialer.socket; err == nil {
		err = l.listen()
	}
	if !dialer.release() {
		err = fmt.Errorf("no answer: %w", context.Cause(ctx))
	}
	if err != nil {
		l.close()
		return nil, loginError(cmp.Or(dialer.err, err))
	}
	return l, nil
}

// loginError marks err as a refused login, if it is one.
func loginError(err error) error {
	refusals := []error{nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	}
	return err
}
