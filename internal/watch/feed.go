package watch

import (
	"sync/atomic"
	"time"
)

const (
	// tick is the grain of a link's schedule.
	tick = 300 * time.Millisecond
	// firstRetry is the wait after a source's first failure. It doubles until the
	// regular poll comes sooner.
	firstRetry = 250 * time.Millisecond
	// CallWait is how long a call can wait for a read to end.
	CallWait = 2 * time.Second
)

// A feed is one source on a link. Its link's mutex guards it.
type feed struct {
	*Target
	subscribers []*Subscription // only appended to or replaced, as readers hold no lock
	idlers      int

	last    *Reading
	changed chan struct{} // closed at the next reading; nil if nobody waits

	reads     int // under way
	queued    bool
	lastStart time.Time
	failures  int
	retryAt   time.Time // zero if the regular poll will do
	solo      bool      // it panicked, so it is kept out of batches until a good read
	// overruns counts its reads that are past their deadline and have not returned.
	overruns atomic.Int32
	// level is its place among the client's slots.
	level atomic.Int32

	push push
}

// answer returns the last reading if a call may be answered with it. See Target.AnswerAge.
func (f *feed) answer(now time.Time, age time.Duration) *Reading {
	switch r := f.last; {
	case r == nil:
		return nil
	case r.Err == nil && (now.Sub(r.At) > f.maxAge || age > 0 && now.Sub(r.Done) > age):
		return nil
	case r.Err != nil && f.onDemand && !now.Before(f.retryAt):
		return nil
	}
	return f.last
}

// dueAt returns when the schedule next calls for a read, if it does. Periods count
// from the link's epoch, so that its feeds fall due together and share a batch.
func (f *feed) dueAt(epoch time.Time) (time.Time, bool) {
	if f.onDemand || f.reads > 0 || f.queued || f.last == nil {
		return time.Time{}, false
	}
	if f.last.Err != nil && !f.retryAt.IsZero() {
		return f.retryAt, true
	}
	every := f.maxAge
	if f.last.Err == nil && f.idlers > 0 && f.push.failed {
		every = min(every, f.idlePoll)
	}
	// A tenth is left for the read itself, so that calls need not wait for it.
	period := max(tick, (every * 9 / 10).Truncate(tick))
	// A read that is slower than a call starts early enough to end in time.
	if took := f.last.Done.Sub(f.last.At); f.last.Err == nil && took > CallWait {
		return f.last.At.Add(min(period, f.maxAge+CallWait-took*5/4)), true
	}
	return epoch.Add(f.lastStart.Sub(epoch).Truncate(period) + period), true
}

// record makes r the latest reading, unless a later read has overtaken it.
// pausedUntil is when the link will next let a read through.
func (f *feed) record(r *Reading, pausedUntil time.Time) bool {
	if f.last != nil {
		if r.At.Before(f.last.At) {
			return false
		}
		r.Seq = f.last.Seq
	}
	r.Seq++
	f.last = r
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
	if r.Err == nil {
		f.failures, f.retryAt, f.solo = 0, time.Time{}, false
		return true
	}
	f.failures++
	switch wait := backoff(firstRetry, f.maxAge, f.failures); {
	case pausedUntil.After(r.Done):
		f.retryAt = pausedUntil
	case f.onDemand:
		// KEDA retries a failure at once; that retry must not reach the service.
		f.retryAt = r.Done.Add(max(wait, time.Second))
	case wait < f.maxAge/2:
		f.retryAt = r.Done.Add(wait)
	default:
		f.retryAt = time.Time{}
	}
	return true
}

// backoff doubles from first at the first attempt, up to most.
func backoff(first, most time.Duration, attempt int) time.Duration {
	return min(first<<min(attempt-1, 20), most)
}
