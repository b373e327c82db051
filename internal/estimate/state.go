package estimate

import "time"

// State is what is worth keeping of an Estimator: what took a backlog or a scale-out to learn.
type State struct {
	// Rate is one replica's, and Tried is as in a Rate. Measured is false for a guess.
	// Spread is the relative error of the last measurement, or 0 if there has been none.
	Rate, Tried, Spread float64
	Measured            bool
	// Startup is the seconds that a pod takes to begin work.
	Startup float64
	// Template is the hash of the pod template that they were learned on.
	Template string
	// At is when Rate or Template last changed.
	At time.Time
}

// Supersedes reports whether s knows better than other. A server that has just started
// guesses, and that must not replace what another has measured.
func (s State) Supersedes(other State) bool {
	if s.Template == other.Template && s.Measured != other.Measured {
		return s.Measured
	}
	return s.Rate > 0 && (other.Rate == 0 || s.At.Unix() > other.At.Unix())
}

// State returns what has been learned. Its Rate is 0 if nothing has.
func (e *Estimator) State() State {
	l := e.learner
	if l == nil {
		return State{}
	}
	c := l.capacity
	s := State{Rate: c.rate, Tried: c.tried, Measured: c.basis == Measured, Startup: l.fleet.Startup, Template: c.template, At: l.learnedAt}
	if c.measured.count > 0 {
		s.Spread = c.measured.spread()
	}
	return s
}

// Restore takes what was learned elsewhere or earlier, if that supersedes its own.
func (e *Estimator) Restore(s State) {
	l := e.learner
	if l == nil || !s.Supersedes(e.State()) {
		return
	}
	l.capacity = capacity{basis: Guessed, rate: s.Rate, template: s.Template, tried: s.Tried}
	if s.Spread > 0 {
		l.capacity.measured = measurementOf(s.Rate, s.Spread)
	}
	if s.Measured && s.Spread > 0 {
		l.capacity.basis = Measured
	}
	l.fleet.Startup, l.learnedAt = s.Startup, s.At
}
