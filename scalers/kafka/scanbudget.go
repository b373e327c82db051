package kafka

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// A scan that finds work has read records that consumers will read again, and a
// broker sends whole batches. So scans wait for signs that the lag is not work.
const (
	// markerLag is a lag that a few transactions' markers could make up.
	markerLag = 16
	// firstScanLag is the largest lag that is searched at once, with no earlier sample
	// and no consumer, so that a restart does not wake an idle workload.
	firstScanLag = 1000
	// maxScanLag is the largest lag that is ever searched.
	maxScanLag = 10_000
	// scanLagPerSecond is how much more is searched for each second that a partition's lag has stood.
	scanLagPerSecond = 10
	// scanCost is the records that consumers must finish to pay for each one that a scan read in vain.
	scanCost = 200
	// A group that has lag and commits nothing for a while has stalled, and is scanned
	// unpaid. That while doubles between these each time that it was only slow.
	minStall, maxStall = 10 * time.Second, 5 * time.Minute
	// sampleGap is how old a sample must be to say nothing of whether lag is moving now.
	sampleGap = 30 * time.Second
)

// A scanBudget is what a source's scans have cost and shown.
type scanBudget struct {
	// paidAt is the source's total of finished records that pays for them.
	paidAt int64
	// waitingSince is when the group last committed, or had no lag.
	waitingSince time.Time
	stall        time.Duration
	// transactional says that a scan has met a transaction.
	transactional bool
}

// A scanAllowance is which lags one read may search.
type scanAllowance struct {
	paid, transactional bool
	// stall is above 0 if the group has stalled for that long.
	stall time.Duration
	// first says that no recent sample shows whether lag is moving, and attended that there are consumers.
	first, attended bool
}

// covers reports whether to search a lag that has stood for so many seconds.
func (a scanAllowance) covers(lag, stood int64) bool {
	switch {
	case lag > maxScanLag:
		return false
	case a.stall > 0, a.transactional && lag == 1: // a finished transaction's last offset is its marker
		return true
	case a.first && !a.attended && lag <= firstScanLag:
		return a.paid
	}
	return a.paid && lag <= markerLag+stood*scanLagPerSecond
}

// allowScans is given whether any commit has moved since the last sample.
func (s *source) allowScans(committed bool, group cluster.Members, now time.Time) scanAllowance {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := scanAllowance{
		paid: s.finished >= s.scans.paidAt, transactional: s.scans.transactional,
		first: now.Sub(s.observedAt) > sampleGap, attended: group.Count.Value > 0,
	}
	if stall := max(s.scans.stall, minStall); !committed && s.states.lagging() && now.Sub(s.scans.waitingSince) >= stall {
		a.stall = stall
	}
	return a
}

// chargeScan records what a scan under the allowance read.
func (s *source) chargeScan(a scanAllowance, got yield) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scans.transactional = s.scans.transactional || got.transactional
	if got.work {
		s.scans.paidAt = max(s.scans.paidAt, s.finished) + scanCost*got.records
	}
	if a.stall > 0 && got.work {
		s.scans.stall = min(2*a.stall, maxStall)
	} else if a.stall > 0 && s.scans.stall <= a.stall {
		s.scans.stall = 0
	}
}
