package redis

import (
	"cmp"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// lengthCommands says how to measure a key of each type. A missing key measures
// 0 under any of them, as Redis deletes a collection with its last item.
var lengthCommands = map[string]string{"none": "LLEN", "list": "LLEN", "zset": "ZCARD", "set": "SCARD", "hash": "HLEN"}

// A list is one key, counted whole, or up to now if its scores are times.
type list struct {
	name      string
	scoreUnit time.Duration

	mu   sync.Mutex
	kind string // the key's type when it was last looked up
}

func (l *list) String() string { return fmt.Sprintf("key %q", l.name) }

func (l *list) length() *command {
	l.mu.Lock()
	defer l.mu.Unlock()
	return on(lengthCommands[cmp.Or(l.kind, "list")], l.name)
}

func (l *list) probes() []*command {
	if l.scoreUnit > 0 {
		return nil
	}
	return []*command{l.length()}
}

func (l *list) read(r *reader) (scalers.Sample, error) {
	if l.scoreUnit > 0 {
		return l.readDue(r)
	}
	length := l.length()
	r.ask(length)
	if hasCode(length.err, "WRONGTYPE") || hasCode(length.err, "NOPERM") {
		lookup := on("TYPE", l.name)
		r.ask(lookup)
		kind, err := replyAs[string](lookup)
		if err != nil {
			return scalers.Sample{}, fmt.Errorf("%w; then %w", length.err, err)
		}
		if lengthCommands[kind] == "" {
			return scalers.Sample{}, fmt.Errorf("is a %.32s, not a list, set, sorted set or hash", kind)
		}
		if kind == "none" {
			return scalers.Sample{}, nil
		}
		l.mu.Lock()
		l.kind = kind
		l.mu.Unlock()
		length = on(lengthCommands[kind], l.name)
		r.ask(length)
	}
	n, err := counts(length)
	if err != nil {
		return scalers.Sample{}, err
	}
	return scalers.Sample{Waiting: n[0]}, nil
}

func (l *list) readDue(r *reader) (scalers.Sample, error) {
	now := strconv.FormatFloat(float64(time.Now().UnixNano())/float64(l.scoreUnit), 'f', 3, 64)
	due := on("ZCOUNT", l.name, "-inf", now)
	r.ask(due)
	n, err := counts(due)
	if err != nil {
		return scalers.Sample{}, fmt.Errorf("counting the sorted set up to now, as scoreUnit asks: %w", err)
	}
	return scalers.Sample{Waiting: n[0]}, nil
}
