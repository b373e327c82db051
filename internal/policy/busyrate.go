package policy

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// busySettling lets the commits of the old replicas pass after a change.
	busySettling = 4 * time.Second
	// busyEvidence is the seconds of work that a rate must rest on: several commits.
	busyEvidence = 15
	// uncountedAfter is how long work is done by no visible replica before we accept
	// that replicas cannot be counted.
	uncountedAfter = time.Minute
)

// A busyRate measures one replica's rate while a Floor or Cap applies. Every replica has
// work then, and may be slower than it was while it kept up.
type busyRate struct {
	finished counter
	rate     average

	at time.Time
	// running replicas have been at work under a limit from since on.
	running int
	since   time.Time
	// unseenSince is when work was first finished with no replica in sight.
	unseenSince time.Time
	// uncounted says that the replicas cannot be counted, so no rate will be measured.
	uncounted bool
}

// observe returns messages a second, or 0 if that is not known.
func (b *busyRate) observe(at time.Time, s scalers.Sample, workload scalers.Optional[Replicas]) float64 {
	finished, running := b.finished.rise(s.Finished), workload.Value.Ready
	if running > 0 {
		b.unseenSince = time.Time{}
	} else if finished.Value > 0 && b.unseenSince.IsZero() {
		b.unseenSince = at
	}
	b.uncounted = !workload.Known || !b.unseenSince.IsZero() && at.Sub(b.unseenSince) >= uncountedAfter

	if s.Rebalancing || len(s.Floors)+len(s.Caps) == 0 {
		running = 0
	}
	switch {
	case running == 0 || running != b.running:
		b.running, b.since = running, at
	case finished.Known && b.at.Sub(b.since) >= busySettling && at.After(b.at):
		b.rate.add(finished.Value/float64(running), at.Sub(b.at).Seconds(), rateMemory)
	}
	if b.at = at; b.rate.seconds < busyEvidence {
		return 0
	}
	return b.rate.rate().Value
}
