package scalers

import "time"

// Defaults for a Trigger's timing.
const (
	DefaultMaxAge   = 5 * time.Second
	DefaultTimeout  = 4 * time.Second
	DefaultIdlePoll = time.Second
)

// LoginTimeout bounds Connect, and any later dial with its handshakes and login. It
// is 20 round trips to a broker that is 500 ms away.
const LoginTimeout = 10 * time.Second

// DefaultMaxReads is the reads that run at once on a Client that is not Limited.
const DefaultMaxReads = 32

// Limits on what a broker may send. Past one, a read fails and names it.
const (
	// MaxReplyBytes is the largest reply to one request.
	MaxReplyBytes = 64 << 20
	// MaxReplyItems is the most items in all the lists of one reply.
	MaxReplyItems = 100_000
	// MaxMatches is the most queues that one pattern may match.
	MaxMatches = 10_000
)
