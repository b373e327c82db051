package kit

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// LongestPause bounds a Backoff, so that a mended login works again within a minute.
const LongestPause = 50 * time.Second

// A Backoff leaves a server alone after it has refused us, as further logins could
// lock the account. The pause doubles from 2 s to LongestPause. The zero value is ready to use.
type Backoff struct {
	// First replaces the 2 s. LongestPause suits a connection that reads can do without.
	First time.Duration

	mu    sync.Mutex
	pause time.Duration
	until time.Time
	cause error
}

// Refused starts a pause, and returns its length.
func (b *Backoff) Refused(cause error) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pause = min(max(2*b.pause, cmp.Or(b.First, 2*time.Second)), LongestPause)
	b.until, b.cause = time.Now().Add(b.pause), cause
	return b.pause
}

// Accepted forgets the refusals.
func (b *Backoff) Accepted() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pause, b.until, b.cause = 0, time.Time{}, nil
}

// Err returns the refusal while its pause lasts, and nil when the server may be tried.
func (b *Backoff) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.until) {
		return b.cause
	}
	return nil
}

// Confine turns an ErrLogin into an ordinary error with the same words. It is for one
// server's refusal among several, since an ErrLogin stops every read of the client.
func Confine(err error) error {
	if errors.Is(err, scalers.ErrLogin) {
		return errors.New(err.Error())
	}
	return err
}
