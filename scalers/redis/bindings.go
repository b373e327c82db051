package redis

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"unique"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	bindingsPrefix = "_kombu.binding."
	// maxExchanges is the most exchanges whose bindings are read. The tasks of others are not placed.
	maxExchanges = 1000
)

// A route is where a Celery task was sent. Without an exchange, key is its queue.
type route struct{ exchange, key string }

// bindingTables holds the replies that say which queues each exchange leads to. Each
// member of an exchange's set is a routing key, a pattern and a queue.
type bindingTables struct {
	celeryApp
	byExchange map[string]*command
}

// request returns the commands for the exchanges that have not been asked for yet.
func (b *bindingTables) request(routes map[unique.Handle[route]]tally) (commands []*command) {
	if b.byExchange == nil {
		b.byExchange = map[string]*command{}
	}
	for to := range routes {
		if exchange := to.Value().exchange; exchange != "" && b.byExchange[exchange] == nil && len(b.byExchange) < maxExchanges {
			b.byExchange[exchange] = on("SMEMBERS", b.prefix+bindingsPrefix+exchange)
			commands = append(commands, b.byExchange[exchange])
		}
	}
	return commands
}

// place counts tasks for each queue that their route leads to, as a worker that
// restores them would. A task that reached several queues is held under one tag,
// so it counts for all of them.
func (b *bindingTables) place(ctx context.Context, routes map[unique.Handle[route]]tally) (heldTasks, error) {
	byExchange := map[string]map[string]tally{}
	for to, tasks := range routes {
		if byExchange[to.Value().exchange] == nil {
			byExchange[to.Value().exchange] = map[string]tally{}
		}
		byExchange[to.Value().exchange][to.Value().key] = tasks
	}
	held := heldTasks{byQueue: map[string]tally{}}
	for exchange, byKey := range byExchange {
		bindings, err := b.bindings(exchange)
		if hasCode(err, "NOPERM") {
			held.denied = err
		} else if err != nil {
			return heldTasks{}, err
		}
		placed := map[string]bool{}
		for queue, bindings := range bindings {
			if err := ctx.Err(); err != nil {
				return heldTasks{}, err
			}
			for key := range matchingKeys(bindings, byKey) {
				held.byQueue[queue], placed[key] = held.byQueue[queue].plus(byKey[key]), true
			}
		}
		for key, tasks := range byKey {
			if placed[key] {
				continue
			}
			// Where no binding is left to go by, the queue of that name is still the likeliest.
			held.byQueue[key] = held.byQueue[key].plus(tasks)
			if exchange != "" || key == "" {
				held.unplaced += tasks.ready + tasks.scheduled
			}
		}
	}
	return held, nil
}

// A binding of a topic exchange has a pattern: the regular expression that Celery
// made of its key.
type binding struct{ key, pattern string }

// bindings returns an exchange's bindings by queue.
func (b *bindingTables) bindings(exchange string) (map[string][]binding, error) {
	reply := b.byExchange[exchange]
	if reply == nil {
		return nil, nil
	}
	members, err := replyAs[[]any](reply)
	if err != nil {
		return nil, err
	}
	if len(members) > scalers.MaxReplyItems {
		return nil, fmt.Errorf("an exchange has over %d bindings", scalers.MaxReplyItems)
	}
	byQueue := map[string][]binding{}
	for _, member := range members {
		member, _ := member.(string)
		if parts := strings.SplitN(member, b.separator, 3); len(parts) == 3 {
			byQueue[parts[2]] = append(byQueue[parts[2]], binding{key: parts[0], pattern: parts[1]})
		}
	}
	return byQueue, nil
}

// matchingKeys returns the keys that any of the bindings takes.
func matchingKeys(bindings []binding, keys map[string]tally) map[string]struct{} {
	matches := map[string]struct{}{}
	for _, b := range bindings {
		if _, sent := keys[b.key]; sent {
			matches[b.key] = struct{}{}
		}
		// Without a wildcard a pattern takes only its own key. A wildcard grows at most tenfold.
		if b.pattern == "" || !strings.ContainsAny(b.key, "*#") || len(b.pattern) > 10*maxNameBytes {
			continue
		}
		pattern, err := regexp.Compile(b.pattern)
		for key := range keys {
			if err == nil && pattern.MatchString(key) {
				matches[key] = struct{}{}
			}
		}
	}
	return matches
}
