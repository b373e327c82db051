package longpoll

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	steadyWait = kit.ConfirmEvery
	freshWait  = 500 * time.Millisecond
	// restless is how long after a wake a source stays out of the steady polls.
	// A trickle that never activates it then cannot keep restarting a large Fetch.
	restless = 30 * time.Second
	// crowd is the fewest partitions in the fresh poll that justify cutting a steady one short.
	crowd = 512
	// A steady poll takes pollSize partitions before the next one opens. Once all
	// steadyPolls have that many, they grow evenly.
	pollSize, steadyPolls = 4096, 3
)

// A leaderPoller covers the idle partitions that one broker leads.
//
// A Fetch that is waiting can be neither changed nor cancelled, and costs the
// broker a pass over all its partitions each time. So the steady polls hold
// nearly all of them and wait long, while the fresh poll covers newcomers with
// short waits until their steady one next returns and takes them over. Several
// steady polls keep that pass, which every wake causes, short.
//
// The Poller's mutex guards it.
type leaderPoller struct {
	poller  *Poller
	address string
	watches map[cluster.Key]*watch
	steady  [steadyPolls]*longPoll
	fresh   *longPoll
	// newcomers is the watches in the fresh poll.
	newcomers map[cluster.Key]*watch
	// lastTopic is the topic of the last watch that was given a home, and lastHome that home.
	lastTopic string
	lastHome  *longPoll
}

// A watch is the waits on one partition.
type watch struct {
	waits []*partitionWait
	// poll covers it now, and home is the steady poll that does or will.
	poll, home *longPoll
}

// offset is the earliest that a wait waits at.
func (w *watch) offset() int64 {
	offset := w.waits[0].Offset
	for _, h := range w.waits[1:] {
		offset = min(offset, h.Offset)
	}
	return offset
}

func (w *watch) calm(now time.Time) bool {
	return !slices.ContainsFunc(w.waits, func(h *partitionWait) bool {
		return now.UnixNano()-h.subscription.waiter.wokeAt.Load() < int64(restless)
	})
}

func newLeaderPoller(p *Poller, address string) *leaderPoller {
	w := &leaderPoller{poller: p, address: address, watches: map[cluster.Key]*watch{}, newcomers: map[cluster.Key]*watch{}}
	for i := range w.steady {
		w.steady[i] = newLongPoll(w, steadyWait, rate.NewLimiter(20, 20))
	}
	w.fresh = newLongPoll(w, freshWait, rate.NewLimiter(2.5, 5))
	return w
}

func (w *leaderPoller) add(h *partitionWait) {
	h.leader = w
	entry := w.watches[h.Key]
	if entry == nil {
		entry = &watch{home: w.homeFor(h.Key)}
		entry.home.members++
		w.watches[h.Key] = entry
	}
	entry.waits = append(entry.waits, h)
	if offset, ok := entry.home.session[h.Key]; ok && offset == entry.offset() {
		w.move(h.Key, entry, entry.home)
		entry.home.kick()
		return
	}
	w.move(h.Key, entry, w.fresh)
	if !entry.home.busy && entry.calm(time.Now()) {
		entry.home.kick()
	} else {
		w.fresh.kick()
	}
}

// homeFor keeps a topic's partitions together, so that a burst on it ends one Fetch.
func (w *leaderPoller) homeFor(k cluster.Key) *longPoll {
	for _, l := range w.steady {
		if _, ok := l.session[k]; ok {
			return l
		}
	}
	if k.Topic != w.lastTopic {
		w.lastTopic = k.Topic
		// Lanes with room tie, and then the first wins.
		w.lastHome = slices.MinFunc(w.steady[:], func(a, b *longPoll) int {
			return cmp.Compare(max(a.members, pollSize-1), max(b.members, pollSize-1))
		})
	}
	return w.lastHome
}

// unused reports whether nothing is watched, and no poll has a goroutine.
func (w *leaderPoller) unused() bool {
	return len(w.watches) == 0 && !w.fresh.running && !slices.ContainsFunc(w.steady[:], func(l *longPoll) bool { return l.running })
}

func (w *leaderPoller) remove(h *partitionWait) {
	h.leader = nil
	entry := w.watches[h.Key]
	entry.waits = slices.DeleteFunc(entry.waits, func(other *partitionWait) bool { return other == h })
	entry.poll.changed[h.Key] = true
	if len(entry.waits) == 0 {
		w.move(h.Key, entry, nil)
		entry.home.members--
		delete(w.watches, h.Key)
	}
}

func (w *leaderPoller) move(k cluster.Key, entry *watch, to *longPoll) {
	if entry.poll != nil {
		entry.poll.changed[k] = true
		entry.poll.size--
	}
	if entry.poll = to; to != nil {
		to.changed[k] = true
		if to.size++; to.size == 1 && !to.busy {
			to.heard = time.Now()
		}
	}
	if to == w.fresh {
		w.newcomers[k] = entry
	} else {
		delete(w.newcomers, k)
	}
}

// rebalance runs before each Fetch of l. A steady poll takes over its calm
// newcomers, and the fresh poll makes it do so if they are many.
func (w *leaderPoller) rebalance(l *longPoll) {
	now, calm := time.Now(), map[*longPoll]int{}
	for k, entry := range w.newcomers {
		if entry.home == l && entry.calm(now) {
			w.move(k, entry, l)
		} else if l == w.fresh && entry.calm(now) {
			calm[entry.home]++
		}
	}
	if len(w.newcomers) == 0 {
		w.newcomers = map[cluster.Key]*watch{} // a map keeps its room, and after a restart it held them all
	} else if l != w.fresh {
		w.fresh.kick()
	}
	for home, waiting := range calm {
		if !home.busy {
			home.kick()
		} else if waiting > max(crowd, home.size/8) {
			home.interrupt()
		}
	}
}

// fire releases the waits that a reply to l has news for, and returns whom to
// wake, each with whether it was denied. news says whether the reply had any, even for a wait that is gone.
func (w *leaderPoller) fire(l *longPoll, reply cluster.PollReply) (woken map[*subscription]bool, news bool) {
	woken = map[*subscription]bool{}
	for k, got := range reply.Partitions {
		if got.Err == nil && got.High <= l.session[k] {
			continue
		}
		if news = true; w.watches[k] == nil {
			continue
		}
		for _, h := range slices.Clone(w.watches[k].waits) {
			if got.Err != nil || got.High > h.Offset {
				h.subscription.waiter.wokeAt.Store(time.Now().UnixNano())
				woken[h.subscription] = woken[h.subscription] || errors.Is(got.Err, cluster.ErrReadDenied)
				w.remove(h)
			}
		}
	}
	return woken, news
}
