package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// linger is how long a lane with nothing to watch keeps its link.
	linger = 30 * time.Second
	// The pause after a failed Fetch doubles between these, or is loginPause.
	minPause, maxPause = 100 * time.Millisecond, 5 * time.Second
	loginPause         = time.Minute
	// headStart lets a wake's read reach the broker before the next large Fetch
	// does, and the woken source's other partitions drop out of that Fetch.
	headStart = 10 * time.Millisecond
	// pollBytes bounds the records in a reply, which we do not need. Each
	// partition asks for one byte, and the broker sends the first one a whole batch.
	pollBytes = 1 << 20
)

var errInterrupted = errors.New("interrupted to take more partitions")

// A lane repeats one long-poll Fetch on a link of its own. It uses a fetch
// session, so requests and replies hold only what has changed.
type lane struct {
	watcher *watcher
	wait    time.Duration
	pace    *rate.Limiter
	kicked  chan struct{}

	// The pusher's mutex guards these. size counts the watches that the lane
	// covers, and members those whose home it is.
	size, members int
	// running says that the lane has a goroutine, and busy that it is not waiting for a kick.
	running, busy bool
	cancel        context.CancelCauseFunc
	// session is the offsets that the broker has been given, and changed the
	// partitions for which that may be out of date.
	session map[key]int64
	changed map[key]bool
	// An epoch of 0 asks for a new session in place of the one with id.
	id, epoch int32
	// declined says that the broker gave no session when last asked.
	declined bool

	// link belongs to the goroutine.
	link *link
}

func newLane(w *watcher, wait time.Duration, pace *rate.Limiter) *lane {
	return &lane{watcher: w, wait: wait, pace: pace, kicked: make(chan struct{}, 1), session: map[key]int64{}, changed: map[key]bool{}}
}

// kick makes sure that the lane looks at its partitions, once any Fetch under way returns.
func (l *lane) kick() {
	if !l.running {
		l.running = true
		l.watcher.pusher.cluster.background(l.run)
	}
	select {
	case l.kicked <- struct{}{}:
	default:
	}
}

// interrupt abandons the Fetch under way, with its link.
func (l *lane) interrupt() {
	if l.cancel != nil {
		l.cancel(errInterrupted)
	}
}

func (l *lane) run(ctx context.Context) {
	defer l.hangUp()
	var pause time.Duration
	for l.pace.Wait(ctx) == nil {
		var watching bool
		err := scalers.Guard(func() (err error) {
			watching, err = l.poll(ctx)
			return err
		})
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
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

// failed returns the pause that follows err, given the last one.
func (l *lane) failed(err error, last time.Duration) time.Duration {
	p := l.watcher.pusher
	p.cluster.log.Debug("waiting for records failed", "broker", l.watcher.address, "error", err)
	if !errors.Is(err, scalers.ErrLogin) {
		return min(max(2*last, minPause), maxPause)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusedUntil = time.Now().Add(loginPause)
	return loginPause
}

// rest waits for a kick, and reports whether the goroutine should go on.
func (l *lane) rest(ctx context.Context) bool {
	select {
	case <-l.kicked:
		return true
	case <-ctx.Done():
		return false
	case <-time.After(linger):
	}
	l.hangUp()
	w := l.watcher
	w.pusher.mu.Lock()
	defer w.pusher.mu.Unlock()
	if len(l.kicked) > 0 {
		return true
	}
	l.running, l.epoch = false, 0
	l.session, l.changed = map[key]int64{}, map[key]bool{}
	if w.unused() {
		delete(w.pusher.watchers, w.address)
	}
	return false
}

func (l *lane) hangUp() {
	if l.link != nil {
		l.link.close()
		l.link = nil
	}
}

// poll makes one Fetch and wakes those that it has news for, unless the lane has nothing to watch.
func (l *lane) poll(ctx context.Context) (watching bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	b := l.watcher.pusher.cluster.brokerAt(l.watcher.address)
	if fetchAt, _ := b.throttle(); !sleepUntil(ctx, fetchAt) {
		return false, noAnswer(ctx)
	}
	request := l.nextRequest(cancel)
	if request == nil {
		return false, nil
	}
	began := time.Now()
	reply, err := l.send(ctx, b, request)
	if err == nil && reply.ErrorCode != 0 {
		err = sarama.KError(reply.ErrorCode)
	}
	woken, news := l.takeReply(reply, err)
	for sub := range woken {
		sub.wake()
	}
	if len(woken) > 0 && len(l.session) > crowd { // only this goroutine changes the session
		time.Sleep(headStart)
	}
	if err == nil && !news && reply.ThrottleMillis == 0 && time.Since(began).Milliseconds() < int64(request.MaxWaitMillis/2) {
		err = errors.New("the broker did not wait for records")
	}
	return true, err
}

func (l *lane) send(ctx context.Context, b *broker, request *kmsg.FetchRequest) (reply *kmsg.FetchResponse, err error) {
	// An interruption is for the Fetch alone: the next one needs the login too.
	c := b.cluster
	if l.link != nil && l.link.needsLogin() && c.dialer.logIn(c.life, l.link) != nil {
		l.link = nil
	}
	if l.link == nil {
		if l.link, err = c.dialer.dial(c.life, b.address); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, noAnswer(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, l.wait+scalers.DefaultTimeout)
	defer cancel()
	err = l.link.use(ctx, func() (err error) {
		reply, err = send[*kmsg.FetchResponse](l.link, request)
		return err
	})
	if b.noteThrottle(l.link); err != nil {
		l.link = nil
	}
	return reply, err
}

// nextRequest returns the Fetch that brings the session up to date, or nil if there is nothing to watch.
func (l *lane) nextRequest(cancel context.CancelCauseFunc) *kmsg.FetchRequest {
	w := l.watcher
	w.pusher.mu.Lock()
	defer w.pusher.mu.Unlock()
	w.rebalance(l)
	if l.busy = l.size > 0; !l.busy {
		return nil
	}
	from, dropped := l.takeChanges()
	request := newFetch(from, pollBytes, func(key) int32 { return 1 })
	request.MinBytes, request.SessionID, request.SessionEpoch = 1, l.id, l.epoch
	// A large session is opened without waiting. Its long first reply then delays
	// no wake, and we have the id that lets the broker drop it after an interruption.
	if l.epoch != 0 || l.size <= crowd || l.declined {
		request.MaxWaitMillis, l.cancel = int32(l.wait.Milliseconds()), cancel
	}
	slices.SortFunc(dropped, key.compare)
	for _, k := range dropped {
		if n := len(request.ForgottenTopics); n == 0 || request.ForgottenTopics[n-1].Topic != k.topic {
			request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: k.topic})
		}
		t := &request.ForgottenTopics[len(request.ForgottenTopics)-1]
		t.Partitions = append(t.Partitions, k.partition)
	}
	return request
}

// takeChanges updates the session, and returns what the broker must be told.
func (l *lane) takeChanges() (from []position, dropped []key) {
	watches := l.watcher.watches
	if l.epoch == 0 {
		l.session = make(map[key]int64, l.size)
		for k, entry := range watches {
			if entry.lane == l {
				l.changed[k] = true
			}
		}
	}
	for k := range l.changed {
		offset, known := l.session[k]
		if entry := watches[k]; entry != nil && entry.lane == l {
			if next := entry.offset(); !known || next != offset {
				l.session[k] = next
				from = append(from, position{k, next})
			}
		} else if known {
			delete(l.session, k)
			dropped = append(dropped, k)
		}
	}
	l.changed = map[key]bool{}
	return from, dropped
}

func (l *lane) takeReply(reply *kmsg.FetchResponse, err error) (woken map[*subscription]bool, news bool) {
	l.watcher.pusher.mu.Lock()
	defer l.watcher.pusher.mu.Unlock()
	l.cancel = nil
	switch {
	case err != nil:
		l.epoch = 0
		return nil, false
	case reply.SessionID == 0: // the broker has no room for a session, or was throttling us
		l.epoch, l.declined = 0, true
	default:
		l.id, l.epoch, l.declined = reply.SessionID, l.epoch%math.MaxInt32+1, false
	}
	return l.watcher.fire(l, reply)
}
