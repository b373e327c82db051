// Package bearer keeps a cloud's access token fresh for many concurrent readers.
package bearer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// FetchTimeout bounds one request for a token. It is longer than a read, so
	// that a slow login which outlasts one read still serves the next.
	FetchTimeout = 15 * time.Second
	// renewEarly is how long before its expiry a token is replaced, at most half its life.
	renewEarly = 3 * time.Minute
	// renewAgain is the wait after a failed renewal, while the old token still serves.
	renewAgain = 15 * time.Second
	// lastUse is how long before its expiry a token is no longer sent, at most a quarter of its life.
	lastUse = 10 * time.Second
)

// A Cache hands out one token until shortly before it expires. It holds no
// socket between requests, and needs no closing.
type Cache[T any] struct {
	fetch   func(context.Context) (token T, expiry time.Time, err error)
	held    atomic.Pointer[lease[T]]
	renewal kit.Shared[T]
}

// A Source is a Cache of tokens that are text.
type Source = Cache[string]

type lease[T any] struct {
	token           T
	renewAt, dropAt time.Time
}

// New returns a Cache that calls fetch for each new token, one call at a time.
func New[T any](fetch func(context.Context) (token T, expiry time.Time, err error)) *Cache[T] {
	return &Cache[T]{fetch: fetch}
}

// Token returns a valid token, or a scalers.ErrLogin if the identity provider refuses. The old one
// serves while the next is fetched, so neither a distant provider nor a short outage fails a read.
func (c *Cache[T]) Token(ctx context.Context) (T, error) {
	if held := c.held.Load(); held != nil && time.Now().Before(held.dropAt) {
		if time.Now().After(held.renewAt) {
			c.renewal.Refresh(0, c.renew)
		}
		return held.token, nil
	}
	request := c.renewal.Refresh(0, c.renew)
	token, err := request.Wait(ctx)
	if err != nil && !request.Finished() {
		return token, fmt.Errorf("waiting for an access token: %w", context.Cause(ctx))
	} else if err != nil {
		return token, fmt.Errorf("getting an access token: %w", err)
	}
	return token, nil
}

func (c *Cache[T]) renew() (T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), FetchTimeout)
	defer cancel()
	token, expiry, err := c.fetch(ctx)
	if life := time.Until(expiry); err == nil && life > 0 {
		c.held.Store(&lease[T]{token, expiry.Add(-min(renewEarly, life/2)), expiry.Add(-min(lastUse, life/4))})
	} else if held := c.held.Load(); held != nil {
		c.held.Store(&lease[T]{held.token, time.Now().Add(renewAgain), held.dropAt})
	}
	return token, err
}
