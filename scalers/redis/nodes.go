package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// maxNodes is the size that Redis gives as the most for a cluster.
const maxNodes = 1000

var errPoolClosed = errors.New("the server is no longer in use")

// nodes keeps a pool for each server in use.
type nodes struct {
	login

	mu     sync.Mutex
	pools  map[string]*pool
	closed bool
}

// send runs commands on one server in one round trip, sets each one's reply, and
// passes them to replied. The replies count towards the server's memory budget until
// that returns. Replies that are too large cost the whole pipeline, which is then
// halved until the reader to blame stands alone.
func (n *nodes) send(ctx context.Context, address string, commands []*command, replied func([]*command)) {
	p, err := n.pool(address)
	if err != nil {
		replied(fail(commands, err))
		return
	}
	requests, places := make([][]any, 0, len(commands)), make([]int, len(commands))
	for i, c := range commands {
		if c.asking {
			requests = append(requests, []any{"ASKING"})
		}
		places[i], requests = len(requests), append(requests, c.args)
	}
	outcomes, release, err := p.exchange(ctx, requests)
	if half := middle(commands); half > 0 && tooLarge(err) {
		release()
		n.send(ctx, address, commands[:half], replied)
		n.send(ctx, address, commands[half:], replied)
		return
	}
	defer release()
	if outcomes == nil {
		replied(fail(commands, err))
		return
	}
	now := time.Now()
	for i, c := range commands {
		o := outcomes[places[i]]
		if c.value, c.err, c.at = o.value, classify(o.err), now; errors.Is(c.err, redis.Nil) {
			c.err = nil
		}
	}
	replied(commands)
}

// middle returns where to halve a pipeline, or 0 if all of it is one reader's. Those
// stay together, or the reader would gather replies that the budget no longer covers.
func middle(commands []*command) int {
	var starts []int
	for i, c := range commands {
		if i == 0 || c.reader != commands[i-1].reader {
			starts = append(starts, i)
		}
	}
	return starts[len(starts)/2]
}

func (n *nodes) pool(address string) (*pool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.closed:
		return nil, scalers.ErrDisconnected
	case n.pools[address] != nil:
	case len(n.pools) >= maxNodes:
		return nil, fmt.Errorf("the cluster has more than %d nodes", maxNodes)
	case n.pools == nil:
		n.pools = map[string]*pool{address: newPool(n.login, address)}
	default:
		n.pools[address] = newPool(n.login, address)
	}
	return n.pools[address], nil
}

func (n *nodes) drop(unwanted func(address string) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for address, p := range n.pools {
		if unwanted(address) {
			delete(n.pools, address)
			p.close()
		}
	}
}

func (n *nodes) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	n.drop(func(string) bool { return true })
}

// answered reports whether the server replied to c, even with an error or with too much.
func answered(c *command) bool {
	return c.err == nil || isReply(c.err) || tooLarge(c.err)
}

// isReply reports whether err came from Redis, and not from the network.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// hasCode reports whether err is a reply that starts with code.
func hasCode(err error, code string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && strings.HasPrefix(reply.Error(), code)
}

func classify(err error) error {
	if hasCode(err, "WRONGPASS") || hasCode(err, "NOAUTH") || hasCode(err, "ERR invalid password") || hasCode(err, "ERR AUTH") {
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	}
	return err
}
