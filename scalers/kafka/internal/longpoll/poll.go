package longpoll

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// linger is how long a poll with nothing to watch keeps its connection.
	linger = 30 * time.Second
	// The pause after a failed Fetch doubles between these. From
	// lostPause on, the subscribers are told that push is lost.
	minPause, lostPause, maxPause = 100 * time.Millisecond, 400 * time.Millisecond, 5 * time.Second
	// wakeLead lets a wake's read reach the broker before the next large Fetch
	// does, and the woken source's other partitions drop out of that Fetch.
	wakeLead = 10 * time.Millisecond
)

var errInterrupted = errors.New("interrupted to take more partitions")

// A longPoll repeats one long-poll Fetch on a connection of its own. It uses a fetch
// session, so requests and replies hold only what has changed.
type longPoll struct {
	leader *leaderPoller
	wait   time.Duration
	pace   *rate.Limiter
	kicked chan struct{}

	// The Poller's mutex guards these. size counts the watches that the poll
	// covers, and members those whose home it is.
	size, members int
	// running says that the poll has a goroutine, and busy that it is not waiting for a kick.
	running, busy bool
	cancel        context.CancelCauseFunc
	// session is the offsets that the broker has been given, and changed the
	// partitions for which that may be out of date.
	session map[cluster.Key]int64
	changed map[cluster.Key]bool
	// An epoch of 0 asks for a new session in place of the one with id.
	id, epoch int32
	// heard is when the broker is last known to have had no more news.
	heard time.Time
	// declined says that the broker gave no session when last asked.
	declined bool

	// fetcher belongs to the goroutine.
	fetcher cluster.Fetcher
}

func newLongPoll(w *leaderPoller, wait time.Duration, pace *rate.Limiter) *longPoll {
	return &longPoll{leader: w, wait: wait, pace: pace, kicked: make(chan struct{}, 1), session: map[cluster.Key]int64{}, changed: map[cluster.Key]bool{}}
}

// kick makes sure that the poll looks at its partitions, once any Fetch under way returns.
func (l *longPoll) kick() {
	if !l.running {
		l.running = true
		l.leader.poller.cluster.Background(l.run)
	}
	select {
	case l.kicked <- struct{}{}:
	default:
	}
}

// interrupt abandons the Fetch under way, with its connection.
func (l *longPoll) interrupt() {
	if l.cancel != nil {
		l.cancel(errInterrupted)
	}
}

func (l *longPoll) run(ctx context.Context) {
	defer l.fetcher.HangUp()
	var pause time.Duration
	for l.pace.Wait(ctx) == nil {
		watching, err := scalers.Guarded(func() (bool, error) { return l.poll(ctx) })
		switch {
		case ctx.Err() != nil:
			return
		case err == nil && !watching:
			if !l.rest(ctx) {
				return
			}
		case err == nil || errors.Is(err, errInterrupted):
			pause = 0
		default:
			pause = l.failed(err, pause)
			kit.Sleep(ctx, pause)
		}
	}
}

// failed returns the pause that follows err, given the last one.
func (l *longPoll) failed(err error, last time.Duration) time.Duration {
	p := l.leader.poller
	p.cluster.Log.Debug("waiting for records failed", "broker", l.leader.address, "error", err)
	pause := min(max(2*last, minPause), maxPause)
	if errors.Is(err, scalers.ErrLogin) {
		pause = p.refusal.Refused(err)
	}
	if pause >= lostPause {
		for sub := range l.subscribers() {
			sub.lost(err)
		}
	}
	return pause
}

func (l *longPoll) subscribers() map[*subscription]bool {
	l.leader.poller.mu.Lock()
	defer l.leader.poller.mu.Unlock()
	found := map[*subscription]bool{}
	for _, entry := range l.leader.watches {
		for _, h := range entry.waits {
			if entry.poll == l {
				found[h.subscription] = true
			}
		}
	}
	return found
}

// rest waits for a kick, and reports whether the goroutine should go on.
func (l *longPoll) rest(ctx context.Context) bool {
	select {
	case <-l.kicked:
		return true
	case <-ctx.Done():
		return false
	case <-time.After(linger):
	}
	l.fetcher.HangUp()
	w := l.leader
	w.poller.mu.Lock()
	defer w.poller.mu.Unlock()
	if len(l.kicked) > 0 {
		return true
	}
	l.running, l.epoch = false, 0
	l.session, l.changed = map[cluster.Key]int64{}, map[cluster.Key]bool{}
	if w.unused() {
		delete(w.poller.leaders, w.address)
	}
	return false
}

// poll makes one Fetch and wakes those that it has news for, unless the poll has nothing to watch.
func (l *longPoll) poll(ctx context.Context) (watching bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	b := l.leader.poller.cluster.BrokerAt(l.leader.address)
	if !b.AwaitQuota(ctx) {
		return false, cluster.NoAnswer(ctx)
	}
	request := l.nextRequest(cancel)
	if request == nil {
		return false, nil
	}
	began := time.Now()
	reply, err := l.fetcher.Poll(ctx, b, *request)
	woken, news := l.takeReply(reply, err)
	for sub, denied := range woken {
		if sub.wake(); denied {
			sub.lost(errors.Join(scalers.ErrNoPush, cluster.ErrReadDenied))
		}
	}
	if err == nil && !reply.Throttled { // a throttled reply is empty, whatever has arrived
		l.hear(began, request.Wait, news)
	}
	if len(woken) > 0 && len(l.session) > crowd { // only this goroutine changes the session
		time.Sleep(wakeLead)
	}
	if err == nil && !news && !reply.Throttled && time.Since(began) < request.Wait/2 {
		err = errors.New("the broker did not wait for records")
	}
	return true, err
}

// hear follows the wakes of a Fetch. One that had no news shows that there was none until its wait ended.
func (l *longPoll) hear(began time.Time, wait time.Duration, news bool) {
	l.leader.poller.mu.Lock()
	defer l.leader.poller.mu.Unlock()
	if l.heard = began; !news {
		l.heard = began.Add(min(time.Since(began), wait))
	}
}

// nextRequest returns the Fetch that brings the session up to date, or nil if there is nothing to watch.
func (l *longPoll) nextRequest(cancel context.CancelCauseFunc) *cluster.Poll {
	w := l.leader
	w.poller.mu.Lock()
	defer w.poller.mu.Unlock()
	w.rebalance(l)
	if l.busy = l.size > 0; !l.busy {
		return nil
	}
	request := &cluster.Poll{Session: l.id, Epoch: l.epoch}
	request.From, request.Forget = l.takeChanges()
	// A large session is opened without waiting. Its long first reply then delays
	// no wake, and we have the id that lets the broker drop it after an interruption.
	if l.epoch != 0 || l.size <= crowd || l.declined {
		request.Wait, l.cancel = kit.ConfirmingWait(l.heard, l.wait), cancel
	}
	return request
}

// takeChanges updates the session, and returns what the broker must be told.
func (l *longPoll) takeChanges() (from []cluster.Position, dropped []cluster.Key) {
	watches := l.leader.watches
	if l.epoch == 0 {
		l.session = make(map[cluster.Key]int64, l.size)
		for k, entry := range watches {
			if entry.poll == l {
				l.changed[k] = true
			}
		}
	}
	for k := range l.changed {
		offset, known := l.session[k]
		if entry := watches[k]; entry != nil && entry.poll == l {
			if next := entry.offset(); !known || next != offset {
				l.session[k] = next
				from = append(from, cluster.Position{Key: k, Offset: next})
			}
		} else if known {
			delete(l.session, k)
			dropped = append(dropped, k)
		}
	}
	l.changed = map[cluster.Key]bool{}
	return from, dropped
}

func (l *longPoll) takeReply(reply cluster.PollReply, err error) (woken map[*subscription]bool, news bool) {
	l.leader.poller.mu.Lock()
	defer l.leader.poller.mu.Unlock()
	l.cancel = nil
	switch {
	case err != nil:
		l.epoch = 0
		return nil, false
	case reply.Session == 0:
		l.epoch, l.declined = 0, true
	default:
		l.id, l.epoch, l.declined = reply.Session, l.epoch%math.MaxInt32+1, false
	}
	return l.leader.fire(l, reply)
}
