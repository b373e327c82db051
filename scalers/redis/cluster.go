package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	slotCount = 16384
	// slotsAge can be long, as a node redirects what is not its own.
	slotsAge = time.Minute
	// slotsWait bounds the wait for a new map while there is an old one to go by.
	slotsWait = 100 * time.Millisecond
)

// cluster is the topology of Redis Cluster. The library's own cluster client
// holds a whole pipeline back for one silent node.
type cluster struct {
	directory[[]slotRange]
	seeds []string
}

type slotRange struct {
	first, last int64
	master      string
}

func newCluster(data *nodes, seeds []string) *cluster {
	return &cluster{seeds: seeds, directory: directory[[]slotRange]{
		asking:  kit.Shared[*listing[[]slotRange]]{StuckAfter: scalers.DefaultTimeout},
		servers: data, args: []any{"CLUSTER", "SLOTS"}, parse: parseSlots,
	}}
}

func (c *cluster) refresh(ctx context.Context) error { return c.refreshWithin(ctx, slotsWait) }
func (c *cluster) recheck(ctx context.Context) error { return c.refreshWithin(ctx, silentNode) }

// refreshWithin goes by the old map, if there is one, when the new one takes longer than wait.
func (c *cluster) refreshWithin(ctx context.Context, wait time.Duration) error {
	if !c.due(slotsAge) {
		return nil
	}
	hasMap := c.latest.Load() != nil
	if hasMap {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	// In any order, so that one node's refusal of the login does not end every search.
	members := c.members()
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	if err := c.update(ctx, members); err != nil && (!hasMap || errors.Is(err, scalers.ErrLogin)) {
		return fmt.Errorf("asking for the cluster's slots: %w", err)
	}
	members = c.members()
	c.servers.drop(func(address string) bool { return !slices.Contains(members, address) })
	return nil
}

// members lists the seeds, and the masters last heard of.
func (c *cluster) members() []string {
	members := slices.Clone(c.seeds)
	if latest := c.latest.Load(); latest != nil {
		for _, r := range latest.value {
			members = append(members, r.master)
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)
	return members[:min(len(members), maxNodes)]
}

func (c *cluster) locate(key string) string {
	latest, slot := c.latest.Load(), slotOf(key)
	if latest == nil {
		return ""
	}
	i, _ := slices.BinarySearchFunc(latest.value, slot, func(r slotRange, slot int64) int { return cmp.Compare(r.last, slot) })
	if i == len(latest.value) || latest.value[i].first > slot {
		return ""
	}
	return latest.value[i].master
}

func (*cluster) close() {}

func parseSlots(reply *command, from string) ([]slotRange, error) {
	rows, err := replyAs[[]any](reply)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 || len(rows) > slotCount {
		return nil, errors.New("the node knows of no slots, so it has not joined a cluster")
	}
	var ranges []slotRange
	for _, row := range rows {
		first, hasFirst := item[int64](row, 0)
		last, hasLast := item[int64](row, 1)
		master, _ := item[[]any](row, 2)
		host, _ := item[string](master, 0)
		port, hasPort := item[int64](master, 1)
		if !hasFirst || !hasLast || !hasPort {
			return nil, errShape
		}
		ranges = append(ranges, slotRange{first, last, nodeAddress(host, strconv.FormatInt(port, 10), from)})
	}
	slices.SortFunc(ranges, func(a, b slotRange) int { return cmp.Compare(a.last, b.last) })
	return ranges, nil
}

// redirection returns the server that a MOVED or ASK reply from a node points to.
func redirection(err error, from string) (address string, ask, ok bool) {
	if ask = hasCode(err, "ASK "); !ask && !hasCode(err, "MOVED ") {
		return "", false, false
	}
	target := err.Error()[strings.LastIndexByte(err.Error(), ' ')+1:]
	colon := strings.LastIndexByte(target, ':') // an IPv6 address comes without brackets
	if colon < 0 {
		return "", false, false
	}
	return nodeAddress(strings.Trim(target[:colon], "[]"), target[colon+1:], from), ask, true
}

// nodeAddress reads an empty host as that of the node that spoke.
func nodeAddress(host, port, from string) string {
	return net.JoinHostPort(cmp.Or(host, hostOf(from)), port)
}

// slotOf is the CRC-16/XMODEM of the key, or of its {hash tag}, modulo slotCount.
func slotOf(key string) int64 {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
	}
	return int64(crc % slotCount)
}
