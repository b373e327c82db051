package redis

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// An entryID is a place in a stream. The zero value is before every entry.
type entryID struct{ millis, sequence uint64 }

var endOfStream = entryID{math.MaxUint64, math.MaxUint64}

func (id entryID) String() string { return fmt.Sprintf("%d-%d", id.millis, id.sequence) }

func (id entryID) before(other entryID) bool {
	return cmp.Or(cmp.Compare(id.millis, other.millis), cmp.Compare(id.sequence, other.sequence)) < 0
}

// parseID takes the results of item or field.
func parseID(text string, found bool) (entryID, bool) {
	left, right, _ := strings.Cut(text, "-")
	millis, leftErr := strconv.ParseUint(left, 10, 64)
	sequence, rightErr := strconv.ParseUint(right, 10, 64)
	return entryID{millis, sequence}, found && leftErr == nil && rightErr == nil
}

// streamInfo is the reply to XINFO STREAM. A stream that does not exist has the zero value.
type streamInfo struct {
	exists         bool
	length, groups int64
	// first and last are entries that it still holds; newest may have been deleted.
	first, last, newest entryID
	// added, and the newest entry that XDEL has taken, are from Redis 7.
	added   scalers.Optional[float64]
	deleted entryID
	// entryBytes is the mean size of the first and last entries.
	entryBytes int
	// outline says that only length is fresh. first, newest and added are then lower bounds.
	outline bool
}

// outlined returns what is known of a stream from an older summary, its length and a group.
func (info streamInfo) outlined(length int64, group groupInfo) streamInfo {
	info.exists, info.outline, info.length = true, true, length
	if info.newest.before(group.delivered) {
		info.newest = group.delivered
	}
	if info.added.Known = group.read.Known && group.lag.Known; info.added.Known {
		info.added.Value = max(info.added.Value, float64(group.read.Value+group.lag.Value))
	}
	return info
}

// intact reports whether the stream holds every entry that it was ever given.
func (info streamInfo) intact() bool {
	return !info.outline && info.added == scalers.Known(float64(info.length))
}

// groupInfo is one group in the reply to XINFO GROUPS.
type groupInfo struct {
	exists             bool
	pending, consumers int64
	delivered          entryID
	read, lag          scalers.Optional[int64] // from Redis 7, and only where it can tell
}

// memory is about the most that the group adds to its stream's MEMORY USAGE.
func (g groupInfo) memory() int64 { return 256*g.pending + 1024*g.consumers }

func noSuchStream(c *command) bool { return hasCode(c.err, "ERR no such key") }

func parseStream(c *command) (streamInfo, error) {
	if noSuchStream(c) {
		return streamInfo{added: scalers.Known(0.0)}, nil
	}
	reply, err := replyAs[[]any](c)
	if err != nil {
		return streamInfo{}, err
	}
	info := streamInfo{exists: true}
	var hasLength, hasNewest, hasFirst, hasLast bool
	info.length, hasLength = field[int64](reply, "length")
	info.groups, _ = field[int64](reply, "groups")
	info.newest, hasNewest = parseID(field[string](reply, "last-generated-id"))
	first, _ := field[[]any](reply, "first-entry")
	last, _ := field[[]any](reply, "last-entry")
	info.first, hasFirst = parseID(item[string](first, 0))
	info.last, hasLast = parseID(item[string](last, 0))
	info.deleted, _ = parseID(field[string](reply, "max-deleted-entry-id"))
	if info.length > 0 {
		info.entryBytes = (weight(first) + weight(last)) / 2
	}
	if added, ok := field[int64](reply, "entries-added"); ok {
		info.added = scalers.Known(float64(added))
	}
	if !hasLength || !hasNewest || info.length < 0 || info.length > 0 && (!hasFirst || !hasLast) {
		return streamInfo{}, errShape
	}
	return info, nil
}

func parseGroup(c *command, name string) (groupInfo, error) {
	if noSuchStream(c) {
		return groupInfo{}, nil
	}
	groups, err := replyAs[[]any](c)
	if err != nil {
		return groupInfo{}, err
	}
	for _, group := range groups {
		found, named := field[string](group, "name")
		if named && found != name {
			continue
		}
		info := groupInfo{exists: true}
		var hasPending, hasDelivered bool
		info.pending, hasPending = field[int64](group, "pending")
		info.delivered, hasDelivered = parseID(field[string](group, "last-delivered-id"))
		info.consumers, _ = field[int64](group, "consumers")
		info.read.Value, info.read.Known = field[int64](group, "entries-read")
		info.lag.Value, info.lag.Known = field[int64](group, "lag")
		if !named || !hasPending || !hasDelivered || info.pending < 0 {
			return groupInfo{}, errShape
		}
		return info, nil
	}
	return groupInfo{}, nil
}
