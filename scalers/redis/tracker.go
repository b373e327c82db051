package redis

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A tracker is the connection that tracks keys on one server. all.mu guards it.
type tracker struct {
	all     *tracking
	address string
	cancel  context.CancelCauseFunc
	kick    chan struct{}

	keys   map[string]*trackedKey
	usedAt time.Time
	// heard is when the last heartbeat that has been answered began.
	heard time.Time
	// unsent requests become owed ones, which the server answers in order.
	unsent, owed []request
}

type trackedKey struct {
	probe       []any
	subscribers map[*subscriber]struct{}
}

// A request is a key's probe, or else a heartbeat.
type request struct {
	args []any
	key  string
	beat time.Time
}

func (t *tracker) add(s *subscriber, probe *command) {
	k := t.keys[probe.key]
	if k == nil {
		k = &trackedKey{subscribers: map[*subscriber]struct{}{}}
		t.keys[probe.key] = k
	}
	k.probe, k.subscribers[s] = probe.args, struct{}{}
	t.arm(probe.key)
}

func (t *tracker) remove(s *subscriber, key string) {
	if k := t.keys[key]; k != nil {
		if delete(k.subscribers, s); len(k.subscribers) == 0 {
			delete(t.keys, key)
		}
	}
	t.usedAt = time.Now()
}

// arm has the server announce the key's next write. The reply wakes the key's subscribers,
// so the read that follows sees every write that will not be announced.
func (t *tracker) arm(key string) {
	if k := t.keys[key]; k != nil {
		t.send(request{args: k.probe, key: key})
	}
}

func (t *tracker) send(r request) {
	t.unsent = append(t.unsent, r)
	select {
	case t.kick <- struct{}{}:
	default:
	}
}

func (t *tracker) subscribersOf(keys ...string) (subscribers []*subscriber) {
	for _, key := range keys {
		if k := t.keys[key]; k != nil {
			subscribers = slices.AppendSeq(subscribers, maps.Keys(k.subscribers))
		}
	}
	return subscribers
}

func (t *tracker) misplaced() bool {
	for key := range t.keys {
		if t.all.topology.locate(key) != t.address {
			return true
		}
	}
	return false
}

// run returns why the connection ended.
func (t *tracker) run(ctx context.Context) error {
	dialing, cancel := context.WithTimeout(ctx, scalers.LoginTimeout)
	defer cancel()
	conn, err := t.all.data.dial(dialing, "tcp", t.address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // it holds nothing that could be lost
	replies := bufio.NewReaderSize(conn, maxLine)
	if err = t.logIn(conn, replies); err == nil {
		t.all.running.Go(func() { t.write(ctx, conn) })
	}
	for err == nil {
		var reply any
		if err = conn.SetDeadline(time.Now().Add(heartbeat + scalers.DefaultTimeout)); err == nil {
			reply, err = readRESP3(replies)
		}
		if err == nil {
			err = t.take(reply)
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

// logIn takes one command at a time, so that a wrong password is tried once.
func (t *tracker) logIn(conn net.Conn, replies *bufio.Reader) error {
	login, hello := t.all.data.login, []any{"HELLO", 3}
	if login.username != "" || login.password != "" {
		hello = append(hello, "AUTH", cmp.Or(login.username, "default"), login.password.Reveal())
	}
	commands := [][]any{hello, {"CLIENT", "TRACKING", "ON"}}
	if login.database != 0 {
		commands = append(commands, []any{"SELECT", strconv.Itoa(login.database)})
	}
	if err := conn.SetDeadline(time.Now().Add(scalers.LoginTimeout)); err != nil {
		return err
	}
	for _, args := range commands {
		if _, err := conn.Write(appendCommand(nil, args)); err != nil {
			return err
		}
		reply, err := readRESP3(replies)
		if refusal, refused := reply.(errorReply); refused {
			// The server's words could quote the command, with its password.
			return fmt.Errorf("%w: %s is refused with %s", scalers.ErrNoPush, args[0], refusal.code())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tracker) write(ctx context.Context, conn net.Conn) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.kick:
		}
		var text []byte
		t.all.mu.Lock()
		for _, r := range t.unsent {
			text = appendCommand(text, r.args)
		}
		t.owed, t.unsent = append(t.owed, t.unsent...), nil
		t.all.mu.Unlock()
		if _, err := conn.Write(text); err != nil {
			t.cancel(err)
		}
	}
}

// take acts on an announcement, or on the reply to the oldest request.
func (t *tracker) take(reply any) error {
	if push, ok := reply.(pushMessage); ok {
		t.rearm(push)
		return nil
	}
	t.all.mu.Lock()
	if len(t.owed) == 0 {
		t.all.mu.Unlock()
		return errShape
	}
	r := t.owed[0]
	var subscribers []*subscriber
	if t.owed = t.owed[1:]; r.beat.IsZero() {
		subscribers = t.subscribersOf(r.key)
	} else {
		t.heard = r.beat // even a refusal of PING shows that the server is there
	}
	t.all.mu.Unlock()
	for _, s := range subscribers {
		s.wake()
		if refusal, refused := reply.(errorReply); refused {
			s.lost(errors.New(string(refusal)))
		}
	}
	return nil
}

// rearm follows an announcement, as each covers one write. One that names no keys is for a flush of all.
func (t *tracker) rearm(push pushMessage) {
	if kind, _ := item[string]([]any(push), 0); kind != "invalidate" {
		return
	}
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	keys, named := item[[]any]([]any(push), 1)
	for _, key := range keys {
		name, _ := key.(string)
		t.arm(name)
	}
	if !named {
		for name := range t.keys {
			t.arm(name)
		}
	}
}
