package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// statsInterval is how often, by default, a quorum queue publishes its length
	// and the broker gathers its statistics.
	statsInterval = 5 * time.Second
	// A length in the statistics has waited for both in turn.
	statsDelay = 2 * statsInterval
)

var errNoRates = errors.New("the broker has no statistics for it yet")

// A view is what is known of the broker at one read.
type view struct {
	// now is when the read began.
	now time.Time
	// reuse is how old the read chose to let its lengths be.
	reuse time.Duration
	// counts has the queues' lengths. It is empty while late is the listing that has not come.
	counts *listing
	late   *kit.Request[*listing]
	// stats is nil when statsErr says why.
	stats    *listing
	statsErr error
}

func (v view) age(l *listing) time.Duration { return max(v.now.Sub(l.at), 0) }

// overtaken reports whether the late listing has come after all, so that the read starts again from it.
func (v view) overtaken() bool { return v.late != nil && v.late.Finished() && v.late.Err == nil }

// provesMissing reports whether a queue that counts lacks does not exist.
func (v view) provesMissing(name string) bool {
	return !v.counts.whole || v.late == nil && v.stats != nil && !v.stats.mayOmit() && v.stats.queue(name) == nil
}

// A queueState is one queue's figures.
type queueState struct {
	*queue
	ready, unacked float64
	// at is when the figures were asked for, and delay how old they were at the read.
	at        time.Time
	delay     time.Duration
	fromStats bool
	// headStart is as in scalers.Sample.
	headStart time.Duration
	// suspect says that the queue shows signs of a recent change of leader.
	suspect bool
	// anyUpset says that its own reply or the statistics show it upset.
	anyUpset bool
	// excess is how many more messages the statistics have than a listing.
	excess scalers.Optional[float64]
	// expiresByPolicy is known unless policy names one to look up.
	expiresByPolicy bool
	policy          string
	consumers       *int
	// stats is nil when the rates are unknown.
	stats *messageStats
}

// read takes a queue's length from l, and the rest from the statistics.
func (v view) read(l *listing, name string) (queueState, error) {
	q, inStats := l.queue(name), v.stats.queue(name)
	if q == nil {
		return queueState{}, errNotFound
	}
	if err := q.check(); err != nil {
		return queueState{}, err
	}
	if !q.counted() {
		return queueState{}, errors.New("has no message count in the broker's reply")
	}
	r := queueState{
		queue: q, ready: *q.Ready.value, unacked: *q.Unacked.value, at: l.at, delay: v.age(l), fromStats: l.isStats,
		suspect: len(q.Online.value) < len(q.Members.value), anyUpset: q.upset() || inStats.upset(),
	}
	if l.isStats {
		r.delay += statsDelay
	} else {
		r.headStart = v.age(l) - v.reuse
		if q.Type == quorumType {
			r.delay += statsInterval
		}
	}
	if !l.isStats && inStats.counted() {
		r.excess = scalers.Known(inStats.total() - q.total())
	}
	// A new leader lists its queue as empty, while the statistics still have the old one's length.
	r.suspect = r.suspect || r.excess.Value > 0 || v.stats == nil
	effective := q.Effective.value
	if inStats != nil {
		r.consumers, r.suspect = inStats.Consumers.value, r.suspect || inStats.leader() != "" && inStats.leader() != q.home()
		if inStats.Policy == q.Policy {
			effective = cmp.Or(effective, inStats.Effective.value)
		}
		if v.stats.noRates == nil {
			r.stats = cmp.Or(inStats.Stats.value, &messageStats{}) // an unused queue has none
		}
	}
	if effective != nil {
		r.expiresByPolicy = bool(effective.Expires)
	} else {
		r.policy = q.Policy.value
	}
	return r, nil
}

// deletedWhen says when the broker deletes the queue by itself, if it does.
func (r queueState) deletedWhen() string {
	switch {
	case r.AutoDelete:
		return "when its last consumer leaves (auto_delete)"
	case r.Exclusive:
		return "when the connection that declared it closes (exclusive)"
	case bool(r.Arguments.value.Expires):
		return "once it has gone unused for a time (x-expires)"
	case r.expiresByPolicy:
		return "once it has gone unused for a time (a policy's expires)"
	}
	return ""
}

// sample combines the readings of the source's queue, or of its matches.
func (v view) sample(s *source, readings []queueState) (scalers.Sample, error) {
	sample := count(s, readings)
	if err := v.addRates(&sample, s, readings); err != nil && s.needsRates {
		return scalers.Sample{}, fmt.Errorf("the rates of %v are unknown: %w", s, err)
	} else if err != nil {
		sample.Notes = append(sample.Notes, fmt.Sprintf("The rates are unknown: %v.", err))
	}
	return sample, nil
}

// counted is the part of a queue that the source scales on.
func (s *source) counted(r queueState) float64 {
	if s.readyOnly {
		return r.ready
	}
	return r.ready + r.unacked
}

func count(s *source, readings []queueState) scalers.Sample {
	sample := scalers.Sample{Waiting: kit.Combine(s.operation, readings, func(r queueState) float64 { return r.ready })}
	if !s.readyOnly {
		sample.InFlight = scalers.Known(max(kit.Combine(s.operation, readings, s.counted)-sample.Waiting, 0))
	}
	allSingle := true
	for _, r := range readings {
		sample.Delay, allSingle = max(sample.Delay, r.delay), allSingle && r.Arguments.value.SingleActive
		sample.HeadStart = max(sample.HeadStart, r.headStart)
		if when := r.deletedWhen(); when != "" && sample.KeepAwake == "" {
			sample.KeepAwake = fmt.Sprintf("RabbitMQ deletes the queue %q %s, and then drops what is sent to it", r.Name, when)
		}
		if r.consumers != nil {
			// A replica that serves several queues is a consumer of each.
			sample.Consumers = scalers.Known(max(sample.Consumers.Value, *r.consumers))
		}
		if s.pattern != nil {
			sample.Partitions = append(sample.Partitions, scalers.Partition{Name: r.Name, Backlog: s.counted(r)})
		}
	}
	if allSingle {
		sample.MaxConsumers = scalers.Known(len(readings))
		sample.Notes = append(sample.Notes, "A single-active-consumer queue delivers to one replica at a time.")
	}
	return sample
}

func (v view) addRates(sample *scalers.Sample, s *source, readings []queueState) error {
	if v.stats == nil {
		return v.statsErr
	}
	var rated []queueState
	for _, r := range readings {
		if r.stats != nil {
			rated = append(rated, r)
		}
	}
	if len(rated) == 0 {
		return cmp.Or(v.stats.noRates, errNoRates)
	}
	// A counter that is reset gives a negative rate for one interval.
	sample.Figures = map[string]float64{
		publishRate: kit.Combine(s.operation, rated, func(r queueState) float64 { return max(r.stats.Publish.Rate, 0) }),
		deliverRate: kit.Combine(s.operation, rated, func(r queueState) float64 { return max(r.stats.Deliver.Rate, 0) }),
	}
	if s.needsRates || s.operation != "sum" {
		sample.Delay = max(sample.Delay, v.age(v.stats)+statsInterval)
		return nil
	}
	t := s.totals.advance(v.stats.at, rated)
	sample.Arrived, sample.Finished = t.arrived, t.finished
	// The policy times the totals by Delay, so it moves exactly with their age.
	sample.Delay = sample.Delay.Truncate(time.Second) + max(v.now.Sub(t.since), 0)
	return nil
}
