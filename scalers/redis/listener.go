package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// blockTime is the longest that one XREAD waits. Its end shows that the link is alive.
	blockTime = 3 * time.Second
	// A stream joins a read under way by cutting its connection, as CLIENT UNBLOCK
	// is an admin's command. After cutBurst cuts there is one a second.
	cutBurst = 20
	// XREADs start at least leastGap apart, plus gapPerStream for each stream, so
	// that registering many keys takes a small share of the server's time.
	leastGap     = 2 * time.Millisecond
	gapPerStream = 10 * time.Microsecond
)

// A listener keeps one XREAD blocked on its streams. XREAD belongs to no group,
// so it takes nothing, and it names entry IDs, so it misses nothing between calls.
type listener struct {
	all     *listeners
	key     string // any key of its slot
	stop    func()
	waiters map[*waiter]struct{} // behind all.mu
	heard   time.Time            // when the last XREAD found nothing more; behind all.mu
	joined  chan struct{}
	cuts    *rate.Limiter

	conn *socket
	// settled closes once conn has been up for as long as its login took. Cutting it
	// sooner could leave a distant server's connections no time for anything but logins.
	settled <-chan struct{}
	retire  func()
}

func (l *listener) run(ctx context.Context) {
	defer l.hangUp()
	for ctx.Err() == nil {
		began, err := time.Now(), l.all.refusal.Err()
		if err == nil {
			if err = scalers.Guard(func() error { return l.listen(ctx) }); err != nil && ctx.Err() == nil {
				err = l.failed(err)
			}
		}
		waiters := l.snapshot()
		gap := leastGap + gapPerStream*time.Duration(len(waiters))
		if err != nil && ctx.Err() == nil {
			for _, w := range waiters {
				w.lost(err)
			}
			gap = scalers.DefaultIdlePoll
		}
		kit.Sleep(ctx, gap-time.Since(began))
	}
}

func (l *listener) failed(err error) error {
	l.all.topology.doubt()
	l.hangUp()
	// A changed password shows here first, as reads go on over older sockets.
	if hasCode(err, "NOPERM") || hasCode(err, "CROSSSLOT") || hasCode(err, "ERR unknown command") || errors.Is(classify(err), scalers.ErrLogin) || tooLarge(err) {
		err = fmt.Errorf("%w: XREAD: %w", scalers.ErrNoPush, err)
		l.all.refusal.Refused(err)
	}
	return err
}

func (l *listener) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close() // it may have been cut already
		l.retire()
		l.conn = nil
	}
}

func (l *listener) snapshot() []*waiter {
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	return slices.Collect(maps.Keys(l.waiters))
}

// listen makes one blocking read, and wakes those that it has news for.
func (l *listener) listen(ctx context.Context) error {
	if err := l.connect(ctx); err != nil {
		return err
	}
	select {
	case <-l.joined:
	default:
	}
	byKey, cursors := map[string][]*waiter{}, map[string]entryID{}
	for _, w := range l.snapshot() {
		key, position := w.stream.name, w.stream.position()
		if byKey[key] == nil || position.before(cursors[key]) {
			cursors[key] = position
		}
		byKey[key] = append(byKey[key], w)
	}
	var keys, ids []any
	for key, id := range cursors {
		keys, ids = append(keys, key), append(ids, id.String())
	}
	if len(keys) == 0 {
		return nil
	}

	var memory scalers.Reply
	defer memory.Release()
	l.conn.memory = &memory
	began, wait := time.Now(), kit.ConfirmingWait(l.heard, blockTime) // only this goroutine changes heard
	streams, err := l.block(ctx, slices.Concat([]any{"XREAD", "COUNT", 1, "BLOCK", wait.Milliseconds(), "STREAMS"}, keys, ids))
	for _, news := range streams {
		key, _ := item[string](news, 0)
		entries, _ := item[[]any](news, 1)
		entry, _ := item[[]any](entries, 0)
		id, ok := parseID(item[string](entry, 0))
		if !ok {
			return errShape
		}
		for _, w := range byKey[key] {
			if w.stream.notice(id) {
				w.wake()
			}
		}
	}
	if err == nil && l.conn != nil { // else it was cut
		if streams == nil {
			began = began.Add(min(time.Since(began), wait))
		}
		l.all.mu.Lock()
		defer l.all.mu.Unlock()
		l.heard = began
	}
	return err
}

func (l *listener) connect(ctx context.Context) error {
	if err := l.all.topology.refresh(ctx); err != nil {
		return err
	}
	address := l.all.topology.locate(l.key)
	if address == "" {
		return errNoMaster
	}
	if l.conn == nil || l.conn.Options().Addr != address {
		l.hangUp()
		l.conn = l.all.data.newSocket(address, blockTime+scalers.DefaultTimeout)
		l.settled, l.retire = settling(l.conn)
	}
	return nil
}

func settling(conn *socket) (settled <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	began := time.Now()
	go func() {
		select {
		case <-conn.loggedIn:
			time.AfterFunc(time.Since(began), cancel)
		case <-ctx.Done():
		}
	}()
	return ctx.Done(), cancel
}

// block runs a command until it is answered, a stream joins, or ctx ends.
func (l *listener) block(ctx context.Context, args []any) ([]any, error) {
	answered, finish := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, finish)()
	var cutter sync.WaitGroup
	cut, conn := false, l.conn
	cutter.Go(func() {
		for _, event := range []<-chan struct{}{l.settled, l.joined} {
			select {
			case <-event:
			case <-answered.Done():
			}
		}
		cut = l.cuts.Wait(answered) == nil
		if cut = cut || ctx.Err() != nil; cut {
			_ = conn.Close()
		}
	})
	defer finish()
	reply, err := conn.Do(ctx, args...).Slice()
	finish()
	cutter.Wait()
	if cut {
		l.hangUp()
	}
	if cut || errors.Is(err, redis.Nil) {
		return reply, nil
	}
	return reply, err
}
