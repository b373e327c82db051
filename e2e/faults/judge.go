package faults

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	sampleAge     = 5 * time.Second
	longestCall   = 3 * time.Second
	recovery      = 10 * time.Second
	loginRecovery = time.Minute
)

// A subject is a trigger as the judge sees it.
type subject struct {
	name  string
	truth sum
	// disturbed is when injected faults may fail it, their time to recover included.
	disturbed []*periods
	// unwell is the same for a broker that failed the test's own client too.
	unwell []*periods
	// begun is when a server may have met it for the first time.
	begun periods
}

type call string

const (
	getMetricSpec call = "GetMetricSpec"
	getMetrics    call = "GetMetrics"
	isActive      call = "IsActive"
	streamMessage call = "StreamIsActive"
	// streamState is a look at whether a stream has said active since the trigger was last inactive.
	streamState call = "the stream"
)

// An observation is one answer or error.
type observation struct {
	*subject
	call       call
	start, end time.Time
	// since is the earliest moment that the answer may describe.
	since  time.Time
	value  float64
	active bool
	err    error
}

type verdict int

const (
	right verdict = iota
	// The excuses cover errors and lateness, never a wrong answer.
	duringFault
	brokerUnwell
	machineStarved
	zeroDoubted
	violation
	verdicts
)

// judge compares an observation with the truth. starved is when the machine kept
// the test itself from running.
func judge(o observation, starved *periods) (verdict, string) {
	least, most := o.truth.bounds(o.since, o.end)
	backlog := fmt.Sprintf("while the backlog was %d to %d", least, most)
	if o.err == nil {
		switch {
		case o.call == getMetrics && o.truth.missing(o.since, o.end):
			return violation, fmt.Sprintf("said %g for a deleted queue", o.value)
		case o.call == getMetrics && (o.value < float64(least) || o.value > float64(most)):
			return violation, fmt.Sprintf("said %g %s", o.value, backlog)
		case o.call == isActive && !o.active && least > 0:
			return violation, "said inactive " + backlog
		case o.call == streamMessage && !o.active:
			return violation, "pushed inactive, on which some KEDAs stop a workload that another trigger needs"
		}
	}
	switch took := o.end.Sub(o.start); {
	case took > longestCall && starved.overlap(o.start, o.end):
		return machineStarved, ""
	case took > longestCall:
		return violation, fmt.Sprintf("took %s", took)
	case o.err != nil:
		return excuse(o, starved, "failed outside a fault: "+o.err.Error())
	case o.call == streamState && !o.active && least > 0:
		return excuse(o, starved, "had not said active "+backlog)
	}
	return right, ""
}

func excuse(o observation, starved *periods, complaint string) (verdict, string) {
	now := func(p *periods) bool { return p.overlap(o.start, o.end) }
	switch {
	case slices.ContainsFunc(o.disturbed, now):
		return duringFault, ""
	case slices.ContainsFunc(o.unwell, now):
		return brokerUnwell, ""
	case starved.overlap(o.start.Add(-recovery), o.end):
		return machineStarved, ""
	case slices.ContainsFunc(o.truth, func(t term) bool { return o.doubts(t, starved) }):
		return zeroDoubted, ""
	}
	for _, p := range o.unwell {
		if last := p.lastEnd(); !last.IsZero() {
			complaint += fmt.Sprintf(" (the witness's last excuse ran until %.1f s before)", o.start.Sub(last).Seconds())
		}
	}
	return violation, complaint
}

// doubts reports whether the observation is the term's doubt, of a queue that may be empty, and in its time.
func (o observation) doubts(t term, starved *periods) bool {
	if t.lasts == 0 || o.err == nil || !strings.Contains(o.err.Error(), t.words) {
		return false
	}
	// A server may first meet a queue just after it has emptied, or while the statistics still hold
	// a former leader's length. They then disagree with its first zero.
	causedSince := o.start.Add(-t.lasts)
	if o.begun.overlap(causedSince.Add(-t.lag), o.end) {
		t.always, t.lasts, causedSince = true, t.lasts+t.lag, causedSince.Add(-t.echoes)
	}
	from := o.since.Add(-t.lasts - t.lag - sampleAge) // the zero is first read up to a sample's age late
	least, most := t.bounds(from, o.end)
	causes := slices.Concat(o.disturbed, o.unwell, t.nodesDown, []*periods{starved})
	caused := slices.ContainsFunc(causes, func(p *periods) bool { return p.overlap(causedSince, o.end) })
	return least == 0 && (caused || t.always && most > 0)
}
