package servicebus

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// After a reply without CountDetails, a source waits from firstHold to longestHold.
const (
	firstHold   = 10 * time.Second
	longestHold = time.Minute
)

var errNoDetails = errors.New("CountDetails is left out, as happens while Service Bus throttles the namespace")

// A hold keeps one source from asking while Service Bus answers it without counts.
type hold struct {
	mu     sync.Mutex
	length time.Duration
	until  time.Time
	cause  error
}

// check returns an error while the source must not ask.
func (h *hold) check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.until) {
		return h.cause
	}
	return nil
}

// record takes a read's outcome, and returns the error to report. Only the first reply without
// counts pauses the whole connection, so that an entity which never has any cannot starve the others.
func (h *hold) record(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.length = 0
	}
	if !errors.Is(err, errNoDetails) {
		return err
	}
	first := h.length == 0
	h.length = min(max(2*h.length, firstHold), longestHold)
	err = fmt.Errorf("%w; waiting %v before asking again", err, h.length)
	h.until, h.cause = time.Now().Add(h.length), fmt.Errorf("throttled: %w", err)
	if first {
		return &scalers.ThrottledError{RetryAfter: firstHold, Err: err}
	}
	return h.cause
}
