package policy

import "github.com/backlog-scaler/backlog-scaler/scalers"

// fewestFinished is the fewest messages from which one step gives a rate.
const fewestFinished = 10

// A quickRate looks at one step alone, which is quicker than a throughputMeter and less sure.
type quickRate struct {
	// rate is what each replica finished in the last step, and finished what all did.
	rate, finished float64
	// tries counts the steps in which messages waited on working replicas.
	tries int

	replicas  int
	steadyFor float64
	queued    bool
}

// add takes a step, and reports whether the replicas were plainly busy throughout.
// They report finished work at least once in silence seconds.
func (g *quickRate) add(st step, s scalers.Sample, replicas int, silence float64) bool {
	before, wasQueued := g.replicas, g.queued
	g.replicas, g.queued = replicas, s.InFlight.Known && s.Waiting > 0
	if g.steadyFor += st.elapsed; replicas != before {
		g.steadyFor = 0
	}
	if !st.counted || st.seconds < shortestBlock/2 || replicas == 0 {
		return false
	}
	g.rate, g.finished = st.finished/st.seconds/float64(max(replicas, before)), st.finished
	if g.queued && st.finished > 0 {
		g.tries++
	}
	busy := wasQueued && g.queued && s.Waiting > st.finished/st.seconds
	steady := g.steadyFor >= st.seconds+s.Delay.Seconds() && !st.late
	return busy && steady && st.finished >= fewestFinished && silence <= 1.5*st.seconds+s.Delay.Seconds()
}

// promising reports whether a step or two more are likely to give a rate.
func (g *quickRate) promising() bool { return g.finished >= fewestFinished && g.tries <= 2 }
