package servicebus

import (
	"errors"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// firstHold is how long a source waits after a first reply without CountDetails.
const firstHold = 10 * time.Second

var errNoDetails = errors.New("CountDetails is left out, as happens while Service Bus throttles the namespace")

// hold takes a read's outcome, and returns the error to report. It keeps the source from asking
// while Service Bus answers without counts. Only the first such reply pauses the whole
// connection, so that an entity which never has any cannot starve the others.
func hold(b *kit.Backoff, err error) error {
	switch {
	case err == nil:
		b.Accepted()
	case !errors.Is(err, errNoDetails):
	case b.Refused(fmt.Errorf("throttled: %w; waiting before asking again", err)) == firstHold:
		return &scalers.ThrottledError{RetryAfter: firstHold, Err: err}
	default:
		return b.Err()
	}
	return err
}
