package redis

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// silentAfter is how long a socket may owe a reply before it counts as dead. It is
// longer than a read waits, so a read that began late does not cost a healthy socket.
const silentAfter = scalers.DefaultTimeout + time.Second

// The library has one logger for the process, which prints errors that it also returns.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// A login is how to reach any server of one kind: data nodes, or sentinels.
type login struct {
	tls *tls.Config
	// seeds are the addresses that the user gave.
	seeds    []string
	username string
	password scalers.Secret
	database int
}

// A socket is one connection, which opens at its first use and serves one caller at a time.
type socket struct {
	*redis.Client
	// memory pays for the replies being read. The caller sets it before each request.
	memory *scalers.Reply
	// loggedIn closes after the first login.
	loggedIn chan struct{}
	lastUsed time.Time
	took     time.Duration // by its last exchange
}

// newSocket returns a socket that does not retry, and gives each round trip timeout.
func (l login) newSocket(address string, timeout time.Duration) *socket {
	silenceLibrary()
	s := &socket{loggedIn: make(chan struct{})}
	announce := sync.OnceFunc(func() { close(s.loggedIn) })
	options := &redis.Options{
		Addr: address, Username: l.username, Password: l.password.Reveal(), DB: l.database,
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		PoolSize: 1, MaxActiveConns: 1, MaxRetries: -1, DialerRetries: 1,
		DialTimeout: scalers.LoginTimeout, ReadTimeout: timeout,
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := l.dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &replyGuard{Conn: conn, grow: func(n int) error { return s.memory.Grow(n) }}, nil
		},
	}
	// Without a password the library would skip the login, and act as the default user.
	byHand := l.username != "" && l.password == ""
	if byHand {
		options.DB = 0
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) (err error) {
		defer announce()
		if byHand {
			err = conn.AuthACL(ctx, l.username, "").Err()
		}
		if byHand && err == nil && l.database != 0 {
			err = conn.Select(ctx, l.database).Err()
		}
		return err
	}
	s.Client = redis.NewClient(options)
	return s
}

func (l login) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if l.tls == nil {
		return scalers.Dial(ctx, network, address)
	}
	return (&tls.Dialer{NetDialer: scalers.Dialer(), Config: tlsFor(l.tls, address, l.seeds)}).DialContext(ctx, network, address)
}

// An outcome is the reply to one command, or why there is none.
type outcome struct {
	value any
	err   error
}

// exchange runs requests in one round trip. No read's context bounds it, so a login
// or a late reply leaves a socket that the next read can use.
func (s *socket) exchange(requests [][]any, memory *scalers.Reply) ([]outcome, error) {
	s.memory = memory
	ctx, pipeline := context.Background(), s.Pipeline()
	results := make([]*redis.Cmd, len(requests))
	for i, args := range requests {
		results[i] = pipeline.Do(ctx, args...)
	}
	err := scalers.Guard(func() error {
		_, err := pipeline.Exec(ctx)
		return err
	})
	outcomes := make([]outcome, len(requests))
	for i, result := range results {
		// When the handshake fails, commands get neither a value nor an error.
		if outcomes[i].err = err; result.Val() != nil || result.Err() != nil {
			outcomes[i].value, outcomes[i].err = result.Result()
		}
	}
	if isReply(err) {
		err = nil
	}
	return outcomes, err
}
