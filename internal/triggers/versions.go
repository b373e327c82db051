package triggers

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Triggers of one object that differ only in their FromEnv values are either versions
// of one trigger, before and after a variable changed, or separate triggers. KEDA goes
// on polling separate triggers, and stops polling an old version.

// pollSpread is how far apart the calls of one poll of an object may be.
const pollSpread = 10 * time.Second

// A version is what tells these apart, as it was at one moment.
type version struct {
	*entry
	liveSince, lastPoll time.Time
	// ownStream says that KEDA opened a stream with these very values.
	ownStream bool
}

// versions lists the live triggers whose literal keys have this id.
func (r *Registry) versions(literals refID) []version {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var list []version
	for _, e := range r.byLiterals[literals] {
		e.mu.Lock()
		own := slices.ContainsFunc(e.streams, func(s *stream) bool { return s.origin == e.id })
		list = append(list, version{e, e.liveSince, e.lastPoll, own})
		e.mu.Unlock()
	}
	return list
}

// current returns the newest version of the trigger that a stream was opened with.
// KEDA reopens a stream with the values that it first had, whatever it polls with now.
func (r *Registry) current(origin Ref, id, literals refID) Ref {
	list := r.versions(literals)
	var originPoll, latestPoll time.Time
	for _, v := range list {
		if v.id == id {
			originPoll = v.lastPoll
		}
		if v.lastPoll.After(latestPoll) {
			latestPoll = v.lastPoll
		}
	}
	list = slices.DeleteFunc(list, func(v version) bool {
		return v.id == id || v.ownStream || v.lastPoll.IsZero() || !v.liveSince.After(originPoll) || latestPoll.Sub(v.lastPoll) > pollSpread
	})
	if len(list) == 0 {
		return origin
	}
	// Where two triggers share a changed password, each keeps its own queue.
	return slices.MaxFunc(list, func(a, b version) int {
		return cmp.Or(cmp.Compare(a.ref.valuesShared(origin), b.ref.valuesShared(origin)), a.lastPoll.Compare(b.lastPoll))
	}).ref
}

// Resolve takes a trigger as its manifest has it. If it has FromEnv keys, which
// only KEDA can look up, it returns the live trigger that is otherwise the same.
func (r *Registry) Resolve(ref Ref) (Ref, error) {
	literals := ref.literals()
	if len(literals.Metadata) == len(ref.Metadata) {
		return ref, nil
	}
	list := r.versions(literals.id())
	if len(list) == 0 {
		return Ref{}, newError(Unknown, errors.New("the trigger has FromEnv keys, and KEDA has not asked this server about it: "+
			"apply it first, check the namespace, or explain it without --server"))
	}
	newest := slices.MaxFunc(list, func(a, b version) int { return a.liveSince.Compare(b.liveSince) })
	if slices.ContainsFunc(list, func(v version) bool { return v != newest && v.lastPoll.After(newest.liveSince) }) {
		return Ref{}, newError(Unknown, errors.New("the object has triggers that differ only in their FromEnv keys, "+
			"which this server cannot tell apart: explain it without --server, or see the status page"))
	}
	return newest.ref, nil
}
