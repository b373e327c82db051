// Package learned keeps what drain-time mode has learned of each trigger, so that it outlasts the
// server and is shared with its standby. Every call answers from memory, and failures cost only the learning.
package learned

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// Shards is how many parts the state is stored in. A ConfigMap holds 1 MiB, so each takes mostRecords.
	Shards      = 8
	mostRecords = 4000
	// A shard is written within soonest of a change. A large one waits perRecord for each, which
	// keeps all writes under about 30 kB a second. It is read at least each rereadEvery.
	soonest     = 2 * time.Second
	perRecord   = 50 * time.Millisecond
	rereadEvery = time.Minute
	// A record is forgotten after keepFor without use, which is noted once in noteUseEvery.
	keepFor, noteUseEvery = 90 * 24 * time.Hour, 24 * time.Hour
	// A figure is stored again once it has moved by this share.
	worthStoring = 0.02
	timeout      = 3 * time.Second
)

// A Medium holds the shards.
type Medium interface {
	// Update calls change with a shard's bytes, which are empty if it has none, and stores the result unless that is nil.
	Update(ctx context.Context, shard int, change func(stored []byte) []byte) error
}

// A Key names a trigger by what stays the same when its threshold or credentials change.
type Key struct {
	shard int
	hash  string
}

// KeyOf hashes the names, since a source's may be a query.
func KeyOf(namespace, object, scalerType, source string) Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", namespace, object, scalerType, source))
	return Key{int(sum[0]) % Shards, hex.EncodeToString(sum[:12])}
}

// A Store is safe for concurrent use.
type Store struct {
	medium Medium
	log    *slog.Logger
	shards [Shards]shard
}

type shard struct {
	mu      sync.Mutex
	records map[string]record
	// due says that it has a change to store, or a new trigger that the other server may know more of.
	due      bool
	syncedAt time.Time
	problem  string
}

// New returns a Store that has read the medium. With a nil one, it lasts only as long as the process.
func New(ctx context.Context, medium Medium, log *slog.Logger) *Store {
	s := &Store{medium: medium, log: log}
	for i := range s.shards {
		s.shards[i].records = map[string]record{}
	}
	s.syncAll(ctx, func(*shard) bool { return true })
	return s
}

// Expect has a trigger's record read again soon, as its server until now may have learned more.
func (s *Store) Expect(key Key) {
	sh := &s.shards[key.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.due = true
}

// Get returns what is known of a trigger. Its Rate is 0 if nothing is.
func (s *Store) Get(key Key) estimate.State {
	sh := &s.shards[key.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.records[key.hash].state()
}

// Put records what a trigger has learned, if that differs enough from what is known.
func (s *Store) Put(key Key, state estimate.State) {
	if state.Rate == 0 {
		return
	}
	sh, now := &s.shards[key.shard], time.Now()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	old := sh.records[key.hash]
	near := func(a, b float64) bool { return math.Abs(a-b) <= worthStoring*b }
	same := state.Measured == old.Measured && state.Template == old.Template && near(state.Rate, old.Rate) &&
		near(max(state.Tried, state.Rate), max(old.Tried, old.Rate)) && math.Abs(state.Startup-old.Startup) < soonest.Seconds()
	if same && now.Sub(old.Used) < noteUseEvery || old.state().Supersedes(state) {
		return
	}
	if r := recordOf(state, now); r.sound(now) {
		sh.records[key.hash], sh.due = r, true
	}
}

// Failing reports whether some shard could not be read or stored when it was last tried.
func (s *Store) Failing() (failing bool) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		failing = failing || sh.problem != ""
		sh.mu.Unlock()
	}
	return failing
}

// Run keeps the medium in step until ctx ends, and then stores the last changes.
func (s *Store) Run(ctx context.Context) {
	for kit.Sleep(ctx, soonest) {
		s.syncAll(ctx, func(sh *shard) bool {
			since := time.Since(sh.syncedAt)
			return sh.due && since >= time.Duration(len(sh.records))*perRecord || since >= rereadEvery && !sh.due
		})
	}
	s.syncAll(context.WithoutCancel(ctx), func(sh *shard) bool { return sh.due })
}

func (s *Store) syncAll(ctx context.Context, wanted func(*shard) bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var syncs sync.WaitGroup
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		if wanted(sh) {
			sh.due, sh.syncedAt = false, time.Now()
			syncs.Go(func() { s.sync(ctx, i) })
		}
		sh.mu.Unlock()
	}
	syncs.Wait()
}

// sync merges a shard with what is stored. If the other server's write replaces ours, the next sync makes it again.
func (s *Store) sync(ctx context.Context, index int) {
	sh := &s.shards[index]
	var unreadable, err error
	if s.medium == nil {
		sh.merge(nil)
		return
	}
	err = s.medium.Update(ctx, index, func(data []byte) []byte {
		var stored map[string]record
		stored, unreadable = decode(data, time.Now())
		merged := sh.merge(stored)
		if errors.Is(unreadable, errNewer) || unreadable == nil && maps.Equal(merged, stored) {
			return nil
		}
		data, _ = json.Marshal(document{version, merged}) // sound records always encode
		return data
	})

	problem := ""
	if failure := cmp.Or(err, unreadable); err != nil || errors.Is(unreadable, errNewer) {
		problem = failure.Error()
	} else if failure != nil {
		s.log.Warn("a part of the learned state has been replaced, and its rates are learned anew", "shard", index, "error", failure)
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if problem != "" && problem != sh.problem {
		s.log.Warn("cannot keep a part of the learned state, so a restart would lose it", "shard", index, "error", problem)
	}
	sh.problem, sh.due = problem, sh.due || ctx.Err() != nil
}

// merge takes the stored records that know better, forgets the unused, and returns a copy of the result.
func (sh *shard) merge(stored map[string]record) map[string]record {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for hash, theirs := range stored {
		ours, known := sh.records[hash]
		if !known || theirs.state().Supersedes(ours.state()) || !ours.state().Supersedes(theirs.state()) && !ours.Used.After(theirs.Used) {
			sh.records[hash] = theirs
		}
	}
	maps.DeleteFunc(sh.records, func(_ string, r record) bool { return time.Since(r.Used) > keepFor })
	if surplus := len(sh.records) - mostRecords; surplus > 0 {
		stalestFirst := slices.SortedFunc(maps.Keys(sh.records), func(a, b string) int {
			return cmp.Or(sh.records[a].Used.Compare(sh.records[b].Used), cmp.Compare(a, b))
		})
		for _, hash := range stalestFirst[:surplus] {
			delete(sh.records, hash)
		}
	}
	return maps.Clone(sh.records)
}
