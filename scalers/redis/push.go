package redis

import (
	"sync"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A pusher is what the two ways to push share: tracking for lists, and listeners for streams.
type pusher struct {
	*client
	// refusal rules this way out for a while.
	refusal kit.Backoff
	running sync.WaitGroup
	// mu guards its connections' fields too.
	mu sync.Mutex
}

// A subscriber is one call of Push.
type subscriber struct {
	wake func()
	lost func(error)
}

func newPusher(c *client) *pusher {
	return &pusher{client: c, refusal: kit.Backoff{First: kit.LongestPause}}
}

// close ends the client's life under mu, so that nothing starts after the wait has begun.
func (p *pusher) close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.running.Wait()
}
