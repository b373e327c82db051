package redis

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"
	"unique"
)

const (
	unackedKey = "unacked"
	// pageTasks is the most payloads in one HMGET.
	pageTasks = 5000
	// maxNameBytes is the longest exchange or routing key that AMQP allows.
	maxNameBytes = 255
	// maxRouteBytes bounds those names for all held tasks together.
	maxRouteBytes = 32 << 20
)

var tagSeed = maphash.MakeSeed()

// unacked mirrors the hash in which Celery keeps, by delivery tag, the tasks that
// workers have taken and not acknowledged. Each payload is fetched once.
type unacked struct {
	celeryApp
	// tasks is keyed by a hash of the tag, which takes a fifth of the memory.
	tasks map[uint64]task
	// taskBytes is the mean size of the payloads that were fetched last.
	taskBytes int
}

type task struct {
	route unique.Handle[route]
	// eta is the Unix time in milliseconds before which it must not run.
	eta int64
}

func (t task) routeBytes() int { return len(t.route.Value().exchange) + len(t.route.Value().key) }

// tally is a number of held tasks: those that can run, and those that are not due yet.
type tally struct{ ready, scheduled float64 }

func (t tally) plus(other tally) tally {
	return tally{t.ready + other.ready, t.scheduled + other.scheduled}
}

// heldTasks counts held tasks by the queue that they came from.
type heldTasks struct {
	byQueue map[string]tally
	// unplaced is the tasks that could be from any queue. denied may say why.
	unplaced float64
	denied   error
}

// count brings the mirror up to date, and counts its tasks.
func (u *unacked) count(r *reader, unread *atomic.Int64) (heldTasks, error) {
	// The exchanges of the last count are asked for with the tags, to save a round trip.
	bindings, listing := bindingTables{celeryApp: u.celeryApp}, on("HKEYS", u.prefix+unackedKey)
	r.ask(append(bindings.request(u.byRoute()), listing)...)
	fresh, err := u.keep(listing)
	if err == nil {
		err = u.fetch(r, fresh, unread)
	}
	if hasCode(err, "NOPERM") {
		length := on("HLEN", listing.key)
		r.ask(length)
		total, lengthErr := replyAs[int64](length)
		return heldTasks{unplaced: float64(total), denied: err}, lengthErr
	} else if err != nil {
		return heldTasks{}, err
	}
	routes := u.byRoute()
	r.ask(bindings.request(routes)...)
	return bindings.place(r.ctx, routes)
}

// keep drops the tasks that are not in a listing of tags, and returns the new tags.
func (u *unacked) keep(listing *command) (fresh []any, err error) {
	tags, err := replyAs[[]any](listing)
	if err != nil {
		return nil, err
	}
	if len(tags) > maxHeld {
		return nil, errTooManyHeld
	}
	tasks := make(map[uint64]task, len(tags))
	for _, tag := range tags {
		if t, known := u.tasks[hashTag(tag)]; known {
			tasks[hashTag(tag)] = t
		} else {
			fresh = append(fresh, tag)
		}
	}
	u.tasks, listing.value = tasks, nil
	return fresh, nil
}

func hashTag(tag any) uint64 {
	text, _ := tag.(string)
	return maphash.String(tagSeed, text)
}

// fetch reads the payloads of tags, a page at a time. What it has read before an
// error is kept.
func (u *unacked) fetch(r *reader, tags []any, unread *atomic.Int64) error {
	routeBytes := 0
	for _, t := range u.tasks {
		routeBytes += t.routeBytes()
	}
	for most := pageTasks; len(tags) > 0; {
		if routeBytes > maxRouteBytes {
			return fmt.Errorf("the routing keys of held tasks are past the limit of %d MiB", maxRouteBytes>>20)
		}
		unread.Store(int64(len(tags)))
		page := tags[:pageSize(u.taskBytes, min(most, len(tags)))]
		fetch := on("HMGET", u.prefix+unackedKey, page...)
		r.ask(fetch)
		payloads, err := replyAs[[]any](fetch)
		switch {
		case tooLarge(err) && len(page) > 1:
			most = len(page) / 2
			continue
		case tooLarge(err):
			// It then has no route, so it keeps every queue awake.
			payloads = []any{""}
		case err != nil:
			return err
		case len(payloads) != len(page):
			return errShape
		}
		for i, payload := range payloads {
			if text, stillHeld := payload.(string); stillHeld {
				t := parseTask(text)
				u.tasks[hashTag(page[i])], routeBytes = t, routeBytes+t.routeBytes()
			}
		}
		tags, most, u.taskBytes = tags[len(page):], min(2*most, pageTasks), weight(payloads)/len(page)
	}
	unread.Store(0)
	return nil
}

func (u *unacked) byRoute() map[unique.Handle[route]]tally {
	routes, now := map[unique.Handle[route]]tally{}, time.Now().UnixMilli()
	for _, t := range u.tasks {
		one := tally{ready: 1}
		if t.eta > now {
			one = tally{scheduled: 1}
		}
		routes[t.route] = routes[t.route].plus(one)
	}
	return routes
}

// parseTask reads [message, exchange, routing key]. What it cannot read has the zero route.
func parseTask(payload string) task {
	var message struct {
		Headers struct {
			ETA string `json:"eta"`
		} `json:"headers"`
	}
	var to route
	// A field of the wrong type is skipped, and the others are still read.
	_ = json.Unmarshal([]byte(payload), &[3]any{&message, &to.exchange, &to.key})
	if len(to.exchange) > maxNameBytes || len(to.key) > maxNameBytes {
		to = route{}
	}
	return task{route: unique.Make(to), eta: parseETA(message.Headers.ETA)}
}

var etaLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

// parseETA reads ISO 8601 as a worker does: a time without a zone is in UTC. A task
// whose time cannot be read counts as due.
func parseETA(text string) (unixMilli int64) {
	if text == "" {
		return 0
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range etaLayouts {
		if eta, err := time.Parse(layout, text); err == nil {
			return eta.UnixMilli()
		}
	}
	return 0
}
