package triggers

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A history is HistoryPoints points, each the worst of a HistoryStep.
const (
	HistoryPoints = 60
	HistoryStep   = 15 * time.Second
)

// A Point is the most backlog and replicas in one step of a trigger's history.
type Point struct {
	Backlog, Replicas float32
	// Known is false if the step had no good sample.
	Known bool
}

// A history is indexed by step, modulo HistoryPoints.
type history struct {
	known [HistoryPoints]bool
	// peaks is nil while all are 0, as most triggers' are.
	peaks *[HistoryPoints]peak
	step  int64 // the newest
	// settled says that the newest sample let its source rest.
	settled bool
}

type peak struct{ backlog, replicas float32 }

func stepAt(t time.Time) int64 { return t.UnixNano() / int64(HistoryStep) }

func (h *history) add(o *outcome) {
	step := stepAt(o.reading.At)
	for s := max(h.step+1, step-HistoryPoints+1); s <= step; s++ {
		h.set(s, Point{Known: h.rested(s)})
	}
	h.step, h.settled = step, o.err == nil && o.reading.Sample.Outlook == scalers.Settled
	if p := h.at(step); o.err == nil {
		h.set(step, Point{
			Backlog:  max(p.Backlog, float32(o.reading.Sample.Backlog())),
			Replicas: max(p.Replicas, float32(o.decision.Replicas)),
			Known:    true,
		})
	}
}

func (h *history) at(step int64) Point {
	var p peak
	if h.peaks != nil {
		p = h.peaks[step%HistoryPoints]
	}
	return Point{p.backlog, p.replicas, h.known[step%HistoryPoints]}
}

func (h *history) set(step int64, p Point) {
	if h.peaks == nil && p.Backlog+p.Replicas > 0 {
		h.peaks = new([HistoryPoints]peak)
	}
	if h.known[step%HistoryPoints] = p.Known; h.peaks != nil {
		h.peaks[step%HistoryPoints] = peak{p.Backlog, p.Replicas}
	}
}

// until returns the points that end at now, oldest first.
func (h *history) until(now time.Time) []Point {
	points := make([]Point, HistoryPoints)
	for i := range points {
		if step := stepAt(now) - HistoryPoints + 1 + int64(i); step > h.step {
			points[i].Known = h.rested(step)
		} else if step > h.step-HistoryPoints {
			points[i] = h.at(step)
		}
	}
	return points
}

// rested reports whether the source rested through a step after its newest sample, and so was empty.
func (h *history) rested(step int64) bool {
	return h.settled && step-h.step <= int64(watch.RestPoll/HistoryStep)+1
}
