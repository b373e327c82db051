package watch

import (
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// tick is the grain of a client's schedule.
	tick = 300 * time.Millisecond
	// firstRetry is the wait after a source's first failure. It doubles until the
	// regular poll comes sooner.
	firstRetry = 250 * time.Millisecond
	// CallWait is how long a call can wait for a read to end.
	CallWait = 2 * time.Second
)

// A sharedSource is one source on a client. Its client's mutex guards it.
type sharedSource struct {
	*Target
	subscribers     []*Subscription // only appended to or replaced, as readers hold no lock
	idleSubscribers int
	// ordinal counts the sources that the client had when this one came.
	ordinal int

	last    *Reading
	changed chan struct{} // closed at the next reading; nil if nobody waits

	reads       int // under way
	queued      bool
	lastStart   time.Time
	failures    int
	retryAt     time.Time // zero if the regular poll will do
	quarantined bool      // it panicked, so it is kept out of batches until a good read
	// overruns counts its reads that are past their deadline and have not returned.
	overruns atomic.Int32
	// level is its place among the client's slots.
	level atomic.Int32

	push push
}

// answer returns the last reading if a call may be answered with it. See Target.AnswerAge.
func (src *sharedSource) answer(now time.Time, age time.Duration) *Reading {
	switch r := src.last; {
	case r == nil:
		return nil
	case r.Err == nil && (now.Sub(src.confirmedAt())+r.Sample.HeadStart > src.maxAge || age > 0 && now.Sub(r.Done) > age):
		return nil
	case r.Err != nil && src.onDemand && !now.Before(src.retryAt):
		return nil
	}
	return src.last
}

// dueAt returns when the schedule next calls for a read, if it does. Periods count
// from the client's epoch, so that its sources fall due together and share a batch.
func (src *sharedSource) dueAt(epoch time.Time) (time.Time, bool) {
	if src.onDemand || src.reads > 0 || src.queued || src.last == nil {
		return time.Time{}, false
	}
	if src.last.Err != nil && !src.retryAt.IsZero() {
		return src.retryAt, true
	}
	every := src.maxAge
	if src.last.Err == nil && src.idleSubscribers > 0 && (src.push.failed || src.last.Sample.Outlook == scalers.Unsettled) {
		every = min(every, max(src.idlePoll, src.last.Sample.IdlePoll))
	}
	// A tenth is left for the read itself, so that calls need not wait for it.
	period := max(tick, (every * 9 / 10).Truncate(tick))
	r, turn := src.last, src.nextTurn(epoch, period)
	switch took, confirmed := r.Done.Sub(r.At), src.confirmedAt(); {
	case r.Err != nil:
	case took > CallWait: // a read that is slower than a call starts early enough to end in time
		turn = earlier(turn, r.At.Add(src.maxAge+CallWait-took*5/4))
	case confirmed.After(r.At): // it rests, unless the confirmations stop
		turn = earlier(src.restingTurn(epoch, period), confirmed.Add(src.maxAge))
	}
	return turn, true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// nextTurn returns the first multiple of period, counted from origin, after the source's last read.
func (src *sharedSource) nextTurn(origin time.Time, period time.Duration) time.Time {
	return origin.Add(src.lastStart.Sub(origin).Truncate(period) + period)
}

// record makes r the latest reading, unless a later read has overtaken it.
// pausedUntil is when the client will next let a read through.
func (src *sharedSource) record(r *Reading, pausedUntil time.Time) bool {
	if src.last != nil {
		if r.At.Before(src.last.At) {
			return false
		}
		r.Seq = src.last.Seq
	}
	r.Seq++
	src.last = r
	if src.changed != nil {
		close(src.changed)
		src.changed = nil
	}
	if r.Err == nil {
		src.failures, src.retryAt, src.quarantined = 0, time.Time{}, false
		return true
	}
	src.failures++
	switch wait := backoff(firstRetry, src.maxAge, src.failures); {
	case pausedUntil.After(r.Done):
		src.retryAt = pausedUntil
	case src.onDemand:
		// KEDA retries a failure at once; that retry must not reach the service.
		src.retryAt = r.Done.Add(max(wait, time.Second))
	case wait < src.maxAge/2:
		src.retryAt = r.Done.Add(wait)
	default:
		src.retryAt = time.Time{}
	}
	return true
}

// backoff doubles from first at the first attempt, up to most.
func backoff(first, most time.Duration, attempt int) time.Duration {
	return min(first<<min(attempt-1, 20), most)
}
