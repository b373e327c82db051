package policy

import "github.com/backlog-scaler/backlog-scaler/scalers"

// rebalanceGrace is the seconds for which lag from a rebalance asks for no replicas.
const rebalanceGrace = 300

// An effectiveBacklog is the part of a backlog that calls for more replicas. It leaves out
// work that is done but not yet committed, the usual work in hand, and the lag
// that a rebalance caused.
type effectiveBacklog struct {
	// expected is the backlog that there would be if every commit came at once.
	expected float64
	// troughs holds the least backlog of the last period and of this one. What has
	// stayed that long is real, whatever was expected.
	troughs [2]float64
	period  float64
	// begun is set by the first step, and known once the troughs can be trusted.
	begun, known bool

	inHand average

	rebalanceLag, rebalanceLagAge float64
}

// add takes a step in which the replicas could finish capacity messages a second.
// They report finished work at least once in stallSeconds seconds.
func (b *effectiveBacklog) add(st step, s scalers.Sample, capacity, stallSeconds float64) {
	backlog := s.Backlog()
	if !b.begun {
		b.begun, b.troughs = true, [2]float64{0, backlog}
		if s.InFlight.Known {
			b.troughs[0], b.known = backlog, true
		}
	}
	if b.period += min(st.elapsed, stallSeconds/2); b.period > stallSeconds {
		b.period, b.troughs, b.known = 0, [2]float64{b.troughs[1], backlog}, true
	}
	b.troughs[1] = min(b.troughs[1], backlog)
	if st.counted {
		b.expected += st.arrived - capacity*st.seconds
	}
	if capacity == 0 {
		b.expected = backlog
	}
	b.expected = min(max(b.expected, min(b.troughs[0], b.troughs[1])), backlog)

	if s.Rebalancing {
		b.rebalanceLag += max(min(st.arrived, capacity*st.seconds)-st.finished, 0)
	}
	b.rebalanceLag = min(b.rebalanceLag, backlog)
	if b.rebalanceLagAge += st.elapsed; b.rebalanceLag == 0 || b.rebalanceLagAge > rebalanceGrace {
		b.rebalanceLag, b.rebalanceLagAge = 0, 0
	}

	b.inHand.add(s.InFlight.Value*st.elapsed, st.elapsed, rateMemory)
}

// effective returns it. finishing says that the work in hand is moving.
func (b *effectiveBacklog) effective(s scalers.Sample, finishing bool) float64 {
	work := min(b.expected, s.Backlog()-b.rebalanceLag)
	if finishing {
		work -= min(s.InFlight.Value, b.inHand.rate().Value)
	}
	return max(work, 0)
}
