package policy

import (
	"math"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// shortestBlock is the fewest seconds that make a block.
	shortestBlock = 4
	mostBlocks    = 16
	// longestBaselineLag is the most seconds of work that slow commits can explain.
	longestBaselineLag = 60
)

// A throughputMeter measures what a steady number of replicas finishes.
//
// It cuts time into blocks that begin and end as work is reported finished, so
// that commits which come in lumps fall whole into one block.
type throughputMeter struct {
	replicas int
	// settle is the seconds until the broker's figures are about these replicas.
	// That includes jobTime, which a new replica takes over its first message.
	settle, jobTime float64
	started         bool
	open            block
	blocks          []block

	// silence is the seconds for which there has been work and none was finished,
	// and longestSilence the longest that has lately ended well.
	silence, longestSilence float64
	hadWork                 bool
	// swings is the share by which finished work differs from block to block, beyond arrivals.
	swings average
	// baselineLagSeconds is the backlog, in seconds of work, that is there even while the
	// replicas keep up: jobs in hand, and commits not yet made.
	baselineLagSeconds float64
	// grew says that replicas last went up, and youngest is the least backlog since, in seconds.
	grew     bool
	youngest float64
	// level says that the last measurement had a level backlog, retried that replicas were
	// added to one, and immovable that it stayed all the same.
	level, retried, immovable bool
}

type block struct {
	seconds, arrived, finished float64
	// low is the least backlog in the block.
	low float64
	// behind says that more than the baseline lag was there throughout.
	behind bool
}

// A throughput is what some replicas finished.
type throughput struct {
	replicas int
	// rate is messages a second in all, and stdErr is its standard error.
	rate, stdErr float64
}

func (p throughput) each() float64 { return p.rate / float64(p.replicas) }

// A measurement is what a throughputMeter knows when a block ends.
type measurement struct {
	// block is the one that ended.
	block block
	// enough says that there were enough blocks for the figures below.
	enough bool
	// atLeast is a rate that one replica has shown it can reach.
	atLeast float64
	// offered is the recent arrivals a second for each replica. carried is the same while
	// the replicas keep up, and what each finished while they do not.
	offered, carried float64
	// full is the throughput of replicas that had no time to spare.
	full scalers.Optional[throughput]
	// commitBias is the share by which the timing of commits may have flattered it.
	commitBias float64
	// lagging says that the replicas have been behind for some blocks.
	lagging bool
	// draining says that those outran the arrivals, and partial that some may have run
	// out of work, as happens when partitions drain one by one.
	draining, partial bool
}

// add takes a step, and returns a measurement if that ended a block.
func (g *throughputMeter) add(st step, s scalers.Sample, replicas int) (measurement, bool) {
	if replicas != g.replicas || replicas == 0 || !st.counted || st.late || s.Rebalancing {
		if replicas != g.replicas {
			g.grew, g.youngest = replicas > g.replicas, math.Inf(1)
			g.level = g.level && g.grew
			g.retried = g.level
		}
		g.replicas, g.settle = replicas, s.Delay.Seconds()+g.jobTime
		g.restart()
		return measurement{}, false
	}
	if !g.started {
		g.settle -= st.elapsed
		g.started, g.open = g.settle <= 0 && st.finished > 0, block{low: s.Backlog()}
		return measurement{}, false
	}

	b := &g.open
	b.seconds, b.arrived, b.finished = b.seconds+st.seconds, b.arrived+st.arrived, b.finished+st.finished
	b.low = min(b.low, s.Backlog())
	if st.finished <= 0 || b.finished <= 0 || b.seconds < max(shortestBlock, 0.8*g.longestSilence) {
		return measurement{}, false
	}
	r := g.close(s, st.seconds)
	g.open = block{low: s.Backlog()}
	return r, true
}

// restart forgets the blocks so far.
func (g *throughputMeter) restart() { g.started, g.blocks = false, g.blocks[:0] }

// listen times the silences between reports of finished work, while there are replicas
// to make them. One of more than stallSeconds seconds is a stall.
func (g *throughputMeter) listen(st step, s scalers.Sample, staffed bool, stallSeconds float64) {
	waited := g.hadWork && staffed && !s.Rebalancing
	g.hadWork = s.Backlog() > 0
	if waited && st.counted && !st.late {
		g.silence += st.seconds
	}
	if st.finished > 0 {
		heard := min(g.silence, stallSeconds) // an outage is not a gap between commits
		g.longestSilence = max(heard, ease(g.longestSilence, 0, max(g.silence, st.seconds), 600+10*g.longestSilence))
	}
	if st.finished > 0 || !waited {
		g.silence = 0
	}
}

// close ends the open block, whose last step took so many seconds.
func (g *throughputMeter) close(s scalers.Sample, lastStep float64) measurement {
	b := g.open
	rate := max(b.arrived, b.finished) / b.seconds
	age, stale := b.low/rate, 0.0
	if n := len(g.blocks); n > 0 && !s.InFlight.Known {
		before := g.blocks[n-1]
		swing := math.Abs(b.finished/b.seconds-before.finished/before.seconds) - math.Abs(b.arrived/b.seconds-before.arrived/before.seconds)
		g.swings.add(max(swing, 0)/rate*b.seconds, b.seconds, 300)
	}
	lumpy := g.longestSilence > 1.5*lastStep || g.swings.rate().Value > 0.05
	if !s.InFlight.Known || lumpy {
		stale = lastStep // a commit may be a whole step old by the time it is read
	}
	b.behind = age > 2*g.baselineLagSeconds+stale+1
	if len(g.blocks) == mostBlocks {
		g.blocks = slices.Delete(g.blocks, 0, 1)
	}
	g.blocks = append(g.blocks, b)

	r := measurement{block: b}
	// Messages that wait are real, unless they await a commit or a consumer that polls.
	deepest := s.InFlight.Value / rate
	if !s.InFlight.Known || g.retried || g.immovable {
		deepest += longestBaselineLag
	}
	var w window
	behind := true
	for _, b := range slices.Backward(g.blocks) {
		w.add(b)
		behind = behind && b.behind
		if !w.enough() {
			continue
		}
		r.offered, r.carried = w.arrived/w.seconds/float64(g.replicas), w.carried()/float64(g.replicas)
		r.atLeast = max(r.atLeast, w.lowerBound(stale+2)/float64(g.replicas))
		r.lagging = r.lagging || behind
		// Slow commits can look like a level backlog, or like a throughput that is still rising.
		if behind && (!w.level() && (w.even() || age > deepest) || age > 2*deepest) {
			if lumpy {
				r.commitBias = stale / 2 / (w.seconds + stale)
			}
			r.full, r.draining = scalers.Known(w.throughput(g.replicas, r.commitBias)), w.finished > w.arrived && !w.level()
			r.partial = r.draining && !s.InFlight.Known
		}
		if w.ample() {
			break
		}
	}

	if r.enough = w.enough(); r.enough {
		// Much in flight for each replica is prefetched, and takes no time to begin.
		inHand := min(max(s.InFlight.Value, min(s.Backlog(), float64(g.replicas))), 8*float64(g.replicas))
		g.jobTime = inHand * w.seconds / w.finished
		g.level = w.level() && age > 1
		g.immovable = g.immovable || g.retried && g.level
	}
	// A backlog is baseline lag if adding replicas did not shift it.
	if g.youngest = min(g.youngest, age); age < g.baselineLagSeconds {
		g.baselineLagSeconds = (g.baselineLagSeconds + age) / 2
	} else if g.grew && r.enough && w.level() {
		g.baselineLagSeconds = max(g.baselineLagSeconds, min(g.youngest, deepest))
	}
	return r
}

// A window sums the latest blocks.
type window struct {
	block
	count float64
	// These sums give the spread of the blocks' rates.
	finishedSquared, finishedBySeconds, secondsSquared float64
}

func (w *window) add(b block) {
	w.count++
	w.seconds, w.arrived, w.finished = w.seconds+b.seconds, w.arrived+b.arrived, w.finished+b.finished
	w.finishedSquared += b.finished * b.finished
	w.finishedBySeconds += b.finished * b.seconds
	w.secondsSquared += b.seconds * b.seconds
}

// enough reports whether the window says anything.
func (w *window) enough() bool {
	return w.finished >= 5 && (w.count >= 3 || w.count == 2 && w.seconds >= 55)
}

// ample reports whether more blocks would add little.
func (w *window) ample() bool { return w.finished >= 200 && w.count >= 4 && w.seconds >= 55 }

// spread is the standard error of finished, as the blocks' differences suggest it.
func (w *window) spread() float64 {
	rate := w.finished / w.seconds
	squares := w.finishedSquared - 2*rate*w.finishedBySeconds + rate*rate*w.secondsSquared
	return math.Sqrt(max(squares, 0) * w.count / max(w.count-1, 1))
}

// level reports whether the backlog ended about where it began.
func (w *window) level() bool {
	return math.Abs(w.arrived-w.finished) <= max(0.02*w.finished, w.spread())
}

func (w *window) throughput(replicas int, commitBias float64) throughput {
	return throughput{replicas, w.finished / w.seconds, max(w.spread(), math.Sqrt(w.finished), commitBias*w.finished) / w.seconds}
}

// even reports whether the blocks differ by little, or by no more than chance.
func (w *window) even() bool { return w.spread() <= max(0.08*w.finished, 2*math.Sqrt(w.finished)) }

// carried is the rate of the load while the replicas keep up, and theirs while they do not.
func (w *window) carried() float64 {
	if w.level() || w.finished > w.arrived {
		return w.arrived / w.seconds // which is free of lumps
	}
	return w.finished / w.seconds
}

// lowerBound is a rate that was surely reached. It takes off the standard error of the
// count, and adds slack seconds for work that was reported late.
func (w *window) lowerBound(slack float64) float64 {
	count := max(min(w.arrived, w.finished), w.finished-2*w.spread()) - math.Sqrt(w.finished)
	return count / (w.seconds + slack)
}
