package redis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	bullMQPrefix = "bull"
	// A delayed job's score is its time in milliseconds, above 12 bits of order.
	delayShift = 12
	// BullMQ refuses job IDs that start as markers do.
	markerPrefix = "0:"
	// markerDepth is how far into a list a marker is looked for.
	markerDepth = 128
)

// A bullMQ is a BullMQ queue, whose keys are base:wait, base:active and so on.
type bullMQ struct {
	base string

	mu sync.Mutex
	// ready is the jobs ever added, less those that cannot run yet. It falls when
	// a job is put off for a retry, and arrived adds up only its rises.
	ready   scalers.Optional[float64]
	arrived float64
}

func (q *bullMQ) String() string { return fmt.Sprintf("BullMQ queue %q", q.base) }

// probes leaves out the states that a job reaches only from these, or leaves only for these.
func (q *bullMQ) probes() []*command {
	return []*command{on("LLEN", q.base+":wait"), on("LLEN", q.base+":paused"), on("ZCARD", q.base+":prioritized"), on("ZCARD", q.base+":delayed")}
}

func (q *bullMQ) read(r *reader) (scalers.Sample, error) {
	later := strconv.FormatInt((time.Now().UnixMilli()+1)<<delayShift, 10)
	// In the order in which jobs move, so that one on its way is not missed.
	states := []*command{
		on("ZCOUNT", q.base+":delayed", later, "+inf"),
		on("ZCARD", q.base+":waiting-children"),
		on("ZCOUNT", q.base+":delayed", "-inf", "("+later),
		on("LLEN", q.base+":paused"),
		on("ZCARD", q.base+":prioritized"),
		on("LLEN", q.base+":wait"),
		on("LLEN", q.base+":active"),
	}
	lastID, meta := on("GET", q.base+":id"), on("HMGET", q.base+":meta", "paused", "concurrency")
	r.ask(append([]*command{lastID, meta}, states...)...)
	n, err := counts(states...)
	if err != nil {
		return scalers.Sample{}, err
	}
	settings, err := replyAs[[]any](meta)
	if err != nil {
		return scalers.Sample{}, err
	}
	if lastID.err != nil {
		return scalers.Sample{}, fmt.Errorf("GET: %w", lastID.err)
	}
	lists := []float64{n[3], n[5], n[6]}
	unchecked := dropMarkers(r, []string{states[3].key, states[5].key, states[6].key}, lists)
	if unchecked != nil && !hasCode(unchecked, "NOPERM") {
		return scalers.Sample{}, unchecked
	}
	future, parents, due, waiting, prioritized, active := n[0], n[1], n[2], lists[0]+lists[1], n[4], lists[2]

	id, _ := lastID.value.(string)
	added, _ := strconv.ParseUint(id, 10, 64) // absent until the first job
	sample := scalers.Sample{
		Waiting:  waiting + prioritized + due,
		InFlight: scalers.Known(active),
		Arrived:  scalers.Known(q.advance(float64(added) - future - parents)),
		Partitions: []scalers.Partition{
			{Name: "waiting", Backlog: waiting}, {Name: "prioritized", Backlog: prioritized},
			{Name: "delayed", Backlog: due, Note: notCounted(future, "not due yet")}, {Name: "active", Backlog: active},
			{Name: "waiting-children", Note: notCounted(parents, "waiting for other jobs")},
		},
	}
	if future > 0 {
		sample.Outlook = scalers.Unsettled
	}
	concurrency, _ := item[string](settings, 1)
	if _, paused := item[string](settings, 0); paused {
		sample.MaxConsumers, sample.Notes = scalers.Known(1), []string{"The queue is paused, so more replicas would not help."}
	} else if most, err := strconv.Atoi(concurrency); err == nil && most > 0 {
		sample.MaxConsumers, sample.Notes = scalers.Known(most), []string{fmt.Sprintf("The queue's global concurrency is %d.", most)}
	}
	if unchecked != nil {
		sample.Notes = append(sample.Notes, fmt.Sprintf("A marker of BullMQ 3 or 4 would count as a job: %v.", unchecked))
	}
	return sample, nil
}

// dropMarkers corrects the lengths of lists in which BullMQ 3 and 4 keep a marker, to
// wake a worker for delayed or prioritized jobs. A marker goes only into an empty list,
// so it is at the end that workers take from, unless jobs have jumped the queue.
func dropMarkers(r *reader, keys []string, lengths []float64) error {
	if slices.Max(lengths) == 0 {
		return nil
	}
	tails := make([]*command, len(keys))
	for i, key := range keys {
		tails[i] = on("LRANGE", key, -markerDepth, -1)
	}
	r.ask(tails...)
	jobs := slices.Clone(lengths)
	for i, tail := range tails {
		ids, err := replyAs[[]any](tail)
		if err != nil {
			return err
		}
		// A short list was read whole, which is newer than its length.
		if len(ids) < markerDepth || jobs[i] < markerDepth {
			jobs[i] = float64(len(ids))
		}
		for _, id := range ids {
			if id, _ := id.(string); strings.HasPrefix(id, markerPrefix) {
				jobs[i] = max(jobs[i]-1, 0)
			}
		}
	}
	copy(lengths, jobs)
	return nil
}

func (q *bullMQ) advance(ready float64) (arrived float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.Known {
		q.arrived += max(0, ready-q.ready.Value)
	}
	q.ready = scalers.Known(ready)
	return q.arrived
}

func notCounted(jobs float64, why string) string {
	if jobs == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f %s", jobs, why)
}
