package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

var errLeftOut = errors.New("was left out of the broker's listing, as happens while a node or a leader is unreachable")

// A batch finds the figures of the sources that are read together. No one request has them all:
//
//   - By name, a classic queue's length is current, from RabbitMQ 3.13.1. A quorum
//     queue's is right only if the node that answers happens to lead it.
//   - The listing asks each queue's own node, but one busy queue or silent node holds it
//     up, and it leaves out those whose node is down or whose leader is changing.
//   - The statistics name every queue, but are 5 to 10 s old, and may be off.
type batch struct {
	*client
	began   time.Time
	timeout time.Duration
	// reuse is how old the batch chooses to let its lengths be.
	reuse time.Duration
	// listed says that started has one entry, for the whole virtual host.
	listed  bool
	started map[string]requests
	// listing starts the listing when it is first needed.
	listing func() *kit.Request[*listing]
}

// A requests is the two requests that a read starts with.
type requests struct{ counts, stats *kit.Request[*listing] }

func (b *batch) requestsFor(s *source) requests {
	return cmp.Or(b.started[wholeVhost], b.started[s.name])
}

func (b *batch) sample(ctx context.Context, s *source) (scalers.Sample, error) {
	v, readings, err := b.read(ctx, s)
	if err != nil {
		return scalers.Sample{}, err
	}
	var notes []string
	if b.side != nil {
		var ready map[string]float64
		ready, notes = b.side.peek(ctx, readings)
		for i, r := range readings {
			readings[i].ready = max(r.ready, ready[r.Name])
		}
	}
	sample, err := v.sample(s, readings)
	if sample.Notes = append(sample.Notes, notes...); b.listed && b.isLarge() {
		sample.IdlePoll = largeIdlePoll
	}
	return sample, err
}

// one reads a source that names its queue.
func (b *batch) one(ctx context.Context, s *source) (queueState, error) {
	_, readings, err := b.read(ctx, s)
	if err != nil {
		return queueState{}, err
	}
	return readings[0], nil
}

// read returns a figure for each of the source's queues, or an error.
func (b *batch) read(ctx context.Context, s *source) (view, []queueState, error) {
	v, err := b.view(ctx, s)
	if err != nil {
		s.history.interrupt(wholeVhost)
		return v, nil, err
	}
	find := b.readings
	if v.late != nil {
		find = b.raceListing
	}
	readings, err := find(ctx, s, v)
	if err != nil {
		return v, nil, err
	}
	b.addPolicies(ctx, readings)
	return v, readings, nil
}

// view waits for the lengths, and takes the statistics if they come in time.
func (b *batch) view(ctx context.Context, s *source) (v view, err error) {
	r := b.requestsFor(s)
	v.now, v.reuse = b.began, b.reuse
	needsListing := b.listed
	if !b.listed {
		if v.counts, err = b.byName(ctx, s, s.name, r.counts); err != nil {
			return v, err
		}
		if q := v.counts.queue(s.name); q != nil && !q.counted() && q.check() == nil {
			if stats := b.spareListing(ctx, s); stats != nil {
				return view{now: b.began, counts: stats, stats: stats}, nil
			}
			needsListing = true
		}
	}
	if needsListing {
		if err := b.fromListing(ctx, &v); err != nil {
			return v, err
		}
	}
	limit := hedgeDelay
	if s.needsRates {
		limit = b.timeout + time.Since(r.stats.Began)
	} else if r.stats.Previous == nil && r.stats.PreviousErr == nil {
		limit = 2 * hedgeDelay // a first request also opens its socket
	}
	v.stats, v.statsErr = r.stats.WaitUpTo(ctx, limit)
	if old := r.stats.Previous; v.statsErr != nil && old != nil && time.Since(old.at) < statsKept {
		v.stats = old
	}
	return v, nil
}

// spareListing returns statistics that have a queue's length, where a listing would cost too much.
func (b *batch) spareListing(ctx context.Context, s *source) *listing {
	if !b.listingIsCostly() {
		return nil
	}
	stats, err := b.statistics(b.timeout, s.name, statsReuse).Wait(ctx)
	if err != nil || !stats.hasLength(s.name) || !s.history.settled(stats.queue(s.name)) {
		return nil
	}
	return stats
}

// byName waits for a request for one queue. If a busy queue stays silent, the
// statistics may show that there is work, but are too old to show that there is none.
func (b *batch) byName(ctx context.Context, s *source, name string, asked *kit.Request[*listing]) (*listing, error) {
	if _, err := asked.WaitUpTo(ctx, hedgeDelay); errors.Is(err, context.DeadlineExceeded) && b.showsWork(s, name) {
		// A queue whose node is down or silent has no length in statistics that are asked for now.
		stats, err := b.statistics(b.timeout, name, min(asked.Age()-hedgeDelay/2, statsReuse)).WaitUpTo(ctx, hedgeDelay)
		if q := stats.queue(name); err == nil && s.backlog(q) > 0 && q.Type != quorumType && (!asked.Finished() || asked.Err != nil) {
			if again := b.askAgain(ctx, name); again != nil {
				return again, nil
			}
			if b.scope(name).silence.lasts(ctx, asked) {
				return stats, nil
			}
		}
	}
	return asked.Wait(ctx)
}

// showsWork reports whether the statistics at hand have messages for one of a source's queues.
func (b *batch) showsWork(s *source, name string) bool {
	stats := b.requestsFor(s).stats
	l := stats.Previous
	if stats.Finished() {
		l = stats.Value
	}
	return s.backlog(l.queue(name)) > 0
}

// fromListing waits for the listing. If that is late, the view has it as leaving out every queue.
func (b *batch) fromListing(ctx context.Context, v *view) (err error) {
	asked, limit := b.listing(), max(hedgeDelay, 2*time.Duration(b.listingTook.Load()))
	if asked.PreviousErr != nil {
		limit = hedgeDelay / 4
	}
	if v.counts, err = asked.WaitUpTo(ctx, limit); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		v.counts, v.late = &listing{at: asked.Began, whole: true}, asked
		return nil
	}
	return err
}

// raceListing reads a source without the late listing, unless that comes first after all.
func (b *batch) raceListing(ctx context.Context, s *source, v view) ([]queueState, error) {
	without, cancel := context.WithCancel(ctx)
	defer cancel()
	late := v.late
	go func() {
		if _, err := late.Wait(without); err == nil {
			cancel()
		}
	}()
	readings, err := b.readings(without, s, v)
	// The classic queue that holds up the listing has stopped reporting too, and its last report may have been 0.
	unproven := !slices.ContainsFunc(readings, func(r queueState) bool { return s.backlog(r.queue) > 0 }) &&
		slices.ContainsFunc(readings, func(r queueState) bool { return r.fromStats && r.Type != quorumType })
	if err == nil && !unproven || errors.Is(err, errNotFound) || errors.Is(err, errStream) {
		return readings, err
	}
	limit := b.timeout
	if errors.Is(err, errNewLeader) { // that doubt may end before a long timeout does
		limit = scalers.DefaultTimeout
	}
	counts, lateErr := late.WaitUpTo(ctx, late.Age()+limit)
	if lateErr != nil {
		partial, _ := errors.AsType[*scalers.PartialError](err)
		return nil, &scalers.PartialError{Backlog: cmp.Or(partial, &scalers.PartialError{}).Backlog, Err: fmt.Errorf("listing the queues: %w", lateErr)}
	}
	v.counts, v.late = counts, nil
	return b.readings(ctx, s, v)
}

func (b *batch) readings(ctx context.Context, s *source, v view) ([]queueState, error) {
	names, err := b.names(ctx, s, v)
	if err != nil {
		return nil, err
	}
	read := b.withLeftOut(ctx, s, v, names)
	readings := make([]queueState, 0, len(names))
	var failure error
	for _, name := range names {
		r, err := read(name)
		switch {
		case s.pattern != nil && (errors.Is(err, errStream) || errors.Is(err, errNotFound)):
			s.history.forget(name)
			continue
		case err != nil && (errors.Is(ctx.Err(), context.Canceled) || v.overtaken()):
		case err != nil:
			s.history.interrupt(name)
		default:
			err = s.history.admit(r)
		}
		if err != nil {
			r, failure = queueState{}, cmp.Or(failure, fmt.Errorf("queue %q %w", name, err))
		}
		readings = append(readings, r)
	}
	if len(readings) == 0 {
		return nil, fmt.Errorf("the pattern %q matches no classic or quorum queue", s.name)
	}
	if failure != nil {
		return nil, &scalers.PartialError{Backlog: kit.Combine(s.operation, readings, s.counted), Err: failure}
	}
	return readings, nil
}

// withLeftOut returns a function that reads any of the names, even if the listing left it out.
// A few such queues are asked by name. More of them, and quorum queues, are read from the statistics.
func (b *batch) withLeftOut(ctx context.Context, s *source, v view, names []string) func(string) (queueState, error) {
	leftOut := map[string]*kit.Request[*listing]{}
	for _, name := range names {
		if v.counts.queue(name) == nil && (s.pattern != nil || !v.provesMissing(name)) {
			leftOut[name] = nil
		}
	}
	for name := range leftOut {
		if q := v.stats.queue(name); len(leftOut) <= someQueues && (q == nil || q.Type != quorumType || v.late == nil) {
			leftOut[name] = b.countApart(name, v.counts.at)
		}
	}
	return func(name string) (queueState, error) {
		switch asked, isLeftOut := leftOut[name]; {
		case !isLeftOut:
			return v.read(v.counts, name)
		case asked == nil:
			return b.fromStatistics(ctx, v, name)
		default:
			return b.readApart(ctx, s, v, name, asked)
		}
	}
}

// readApart reads a queue that should be in the listing and is not.
func (b *batch) readApart(ctx context.Context, s *source, v view, name string, asked *kit.Request[*listing]) (queueState, error) {
	named, err := b.byName(ctx, s, name, asked)
	if err != nil {
		return queueState{}, fmt.Errorf("%w; asked by name: %s", errLeftOut, err.Error())
	}
	switch q := named.queue(name); {
	case q == nil && s.history.heldMessages(name):
		// Before RabbitMQ 3.13 a queue whose node has just failed is not found, but a later listing has it as down.
		if named, err = b.list(b.timeout, time.Since(named.at)).Wait(ctx); err != nil {
			return queueState{}, fmt.Errorf("%w; listed again: %s", errLeftOut, err.Error())
		}
	case q != nil && !q.counted() && q.check() == nil:
		return b.fromStatistics(ctx, v, name)
	}
	return v.read(named, name)
}

// fromStatistics reads a queue from statistics that are newer than the listing which left it
// out, and so know of a node that has failed.
func (b *batch) fromStatistics(ctx context.Context, v view, name string) (queueState, error) {
	if v.late != nil && !b.scope(wholeVhost).silence.lasts(ctx, v.late) {
		return queueState{}, errLeftOut
	}
	scope := name
	if b.listed {
		scope = wholeVhost
	}
	stats, err := b.statistics(b.timeout, scope, min(time.Since(v.counts.at), statsReuse)).Wait(ctx)
	if err != nil || stats.mayOmit() {
		return queueState{}, errLeftOut
	}
	// A listing that did come leaves out a quorum queue only while it is between leaders.
	if q := stats.queue(name); q != nil && q.Type == quorumType && v.late == nil {
		return queueState{}, cmp.Or(q.check(), errLeftOut)
	}
	return v.read(stats, name)
}

// names returns the source's queue, or all that match it, whether or not the listing has them.
func (b *batch) names(ctx context.Context, s *source, v view) ([]string, error) {
	if s.pattern == nil {
		return []string{s.name}, nil
	}
	roster := v.stats
	if roster == nil || roster.mayOmit() {
		var err error
		roster, err = b.roster.Refresh(statsReuse, func() (*listing, error) { return b.api.roster(b.life, b.timeout) }).Wait(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing the queues' names: %w", err)
		}
	}
	names, err := s.pattern.match(v.counts, roster, func() (*listing, error) { return b.api.matching(ctx, s.timeout, s.pattern) })
	if unlisted := s.history.unlisted(v.counts, roster); len(unlisted) > 0 {
		names = slices.Concat(names, unlisted)
		slices.Sort(names)
	}
	return names, err
}

// addPolicies looks up the policies of queues that came with only a policy's name, as
// they do without statistics.
func (b *batch) addPolicies(ctx context.Context, readings []queueState) {
	var asked *kit.Request[map[string]bool]
	for i, r := range readings {
		if r.policy == "" {
			continue
		}
		if asked == nil {
			asked = b.expiring.Renew(func(last *kit.Request[map[string]bool]) bool {
				_, known := last.Value[r.policy]
				return last.Age() < statsKept || known && last.Age() < settingsReuse
			}, func() (map[string]bool, error) { return b.api.expiring(b.life, b.timeout) })
		}
		expiring, err := asked.WaitUpTo(ctx, 2*hedgeDelay)
		if err != nil {
			expiring = asked.Previous
		}
		readings[i].expiresByPolicy = expiring[r.policy]
	}
}
