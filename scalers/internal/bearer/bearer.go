// Package bearer keeps a cloud's access token fresh for many concurrent readers.
package bearer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/backlog-scaler/backlog-scaler/scalers"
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

// A Token is an access token and the end of its life.
type Token struct {
	Value  string
	Expiry time.Time
}

// A Source hands out one token until shortly before it expires. It holds no
// socket between requests, and needs no closing.
type Source struct{ cache *Cache[string] }

// New returns a source that calls fetch for each new token, one call at a time.
func New(fetch func(context.Context) (Token, error)) *Source {
	return &Source{NewCache(func(ctx context.Context) (string, time.Time, error) {
		token, err := fetch(ctx)
		return token.Value, token.Expiry, err
	})}
}

// Token returns a valid token, and waits only if it holds none. A refusal by
// the identity provider is a scalers.ErrLogin.
func (s *Source) Token(ctx context.Context) (string, error) { return s.cache.Get(ctx) }

// A Cache is a Source of tokens of any type.
type Cache[T any] struct {
	fetch  func(context.Context) (token T, expiry time.Time, err error)
	held   atomic.Pointer[lease[T]]
	flight singleflight.Group
}

type lease[T any] struct {
	token           T
	renewAt, dropAt time.Time
}

// NewCache is New for tokens of any type.
func NewCache[T any](fetch func(context.Context) (token T, expiry time.Time, err error)) *Cache[T] {
	return &Cache[T]{fetch: fetch}
}

// Get is Source.Token. The old token serves while the next is fetched, so neither a
// distant identity provider nor a short outage of it fails a read.
func (c *Cache[T]) Get(ctx context.Context) (T, error) {
	if held := c.held.Load(); held != nil && time.Now().Before(held.dropAt) {
		if time.Now().After(held.renewAt) {
			c.flight.DoChan("", c.renew)
		}
		return held.token, nil
	}
	var none T
	select {
	case result := <-c.flight.DoChan("", c.renew):
		if result.Err != nil {
			return none, fmt.Errorf("getting an access token: %w", result.Err)
		}
		return result.Val.(T), nil
	case <-ctx.Done():
		return none, fmt.Errorf("waiting for an access token: %w", context.Cause(ctx))
	}
}

func (c *Cache[T]) renew() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), FetchTimeout)
	defer cancel()
	var token T
	var expiry time.Time
	err := scalers.Guard(func() (err error) {
		token, expiry, err = c.fetch(ctx)
		return err
	})
	if life := time.Until(expiry); err == nil && life > 0 {
		c.held.Store(&lease[T]{token, expiry.Add(-min(renewEarly, life/2)), expiry.Add(-min(lastUse, life/4))})
	} else if held := c.held.Load(); held != nil {
		c.held.Store(&lease[T]{held.token, time.Now().Add(renewAgain), held.dropAt})
	}
	return token, err
}
