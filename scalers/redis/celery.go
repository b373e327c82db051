package redis

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Celery's defaults for the transport options sep and priority_steps.
const celerySeparator = "\x06\x16"

var celerySteps = []int{0, 3, 6, 9}

const (
	// largeHash is the held tasks whose tags take about half a megabyte to list.
	largeHash     = 10_000
	idleCensusAge = 4 * time.Second
)

// A celery is a Celery queue: a list for each priority, and a share of the hash
// in which all queues keep the tasks that workers hold.
type celery struct {
	name, prefix, separator string
	steps                   []int

	// ledger is shared with the other queues of the same Celery app. It is held here,
	// so that it lasts between polls that are further apart than a client's life.
	ledger atomic.Pointer[ledger]
	// idle says that the last read found no task of this queue.
	idle atomic.Bool
}

func (q *celery) key() string { return q.prefix + q.name }

func (q *celery) String() string { return fmt.Sprintf("Celery queue %q", q.key()) }

// probes leaves out the held tasks, as each of them came through a list.
func (q *celery) probes() (lists []*command) {
	for _, step := range q.steps {
		key := q.key()
		if step > 0 {
			key += q.separator + strconv.Itoa(step)
		}
		lists = append(lists, on("LLEN", key))
	}
	return lists
}

func (q *celery) read(r *reader) (scalers.Sample, error) {
	lists, unacked := q.probes(), on("HLEN", q.prefix+unackedKey)
	r.ask(append(lists, unacked)...)
	lengths, err := counts(lists...)
	if err != nil {
		return scalers.Sample{}, err
	}
	var sample scalers.Sample
	for i, length := range lengths {
		sample.Waiting += length
		sample.Partitions = append(sample.Partitions, scalers.Partition{Name: fmt.Sprint("priority ", q.steps[i]), Backlog: length})
	}

	total, err := counts(unacked)
	if hasCode(err, "NOPERM") {
		sample.Notes = append(sample.Notes, fmt.Sprintf("Tasks that workers hold are not counted: %v.", err))
		return sample, nil
	} else if err != nil {
		return scalers.Sample{}, err
	}
	// A queue that stays empty may be read each second, for its lists alone, as a task that is
	// held already has a worker. So it does not make a large hash be listed that often.
	since := unacked.at
	if q.idle.Swap(false) && sample.Waiting == 0 && total[0] > largeHash {
		since = since.Add(-idleCensusAge)
	}
	held, err := r.client.ledgers.of(q).held(r, int(total[0]), since)
	if err != nil {
		return scalers.Sample{}, err
	}
	if held.unplaced > 0 {
		sample.KeepAwake = fmt.Sprintf("workers hold %.0f tasks whose queue is not known", held.unplaced)
		if held.denied != nil {
			sample.Notes = append(sample.Notes, fmt.Sprintf("To tell the queue of each held task, the login needs more: %v.", held.denied))
		}
	}
	own := held.byQueue[q.name]
	q.idle.Store(sample.Waiting == 0 && own == tally{})
	sample.InFlight, sample.Stuck = scalers.Known(own.ready), own.scheduled
	sample.Partitions = append(sample.Partitions, scalers.Partition{Name: "held by workers", Backlog: own.ready, Note: notCounted(own.scheduled, "not due yet")})
	return sample, nil
}
